//! The head of a partition: its last version, and the versions below that may have been lost.
//!
//! When the tables go back in time, the commits that are lost had versions above the head. None of
//! those may be given out again, or be taken for a commit that is still here. No clock is trusted
//! for that.
//!
//! A commit *seals* a head: it stores in the row the start time of the server plus the id of its own
//! transaction, which PostgreSQL also keeps beside the row. A row that has been reloaded from a dump
//! has another transaction's id, and one on a restored or promoted server meets another start time.
//! So the seal is broken, and the next commit *leaps* ahead by a random amount. It records the
//! versions that it skips as a gap. Those lost above its own would take years of commits to reach.
//!
//! A restart breaks seals too. That costs a gap, in which no token lies.

use std::ops::Range;

use tokio_postgres::Row;

use super::link::column;
use crate::{Bytes, Result};

/// Far more than the commits of one partition, yet small enough for a million restarts.
const LEAP: Range<u64> = 1 << 33..1 << 43;

/// Past this many, the oldest two gaps are joined, which disowns the commits between them.
const MOST_GAPS: usize = 1000;

/// One that has no row yet has version 0.
#[derive(Clone)]
pub(super) struct Head {
    /// Of its last commit.
    pub(super) version: u64,
    /// What the row holds in place of a valid seal.
    pub(super) broken_seal: Option<i64>,
    /// Pairs of big-endian versions, between which there is no commit.
    gaps: Vec<u8>,
}

impl Default for Head {
    fn default() -> Self {
        Self { version: 0, broken_seal: Some(0), gaps: Vec::new() }
    }
}

impl Head {
    /// Also returns the partition.
    pub(super) fn decode(row: &Row) -> Result<(Bytes, Self)> {
        let version = column::<i64>(row, 1)?.cast_unsigned();
        let head = Self { version, broken_seal: column(row, 2)?, gaps: column(row, 3)? };
        Ok((column::<&[u8]>(row, 0)?.into(), head))
    }

    pub(super) fn includes(&self, version: u64) -> bool {
        version <= self.version && !self.gaps().any(|gap| gap.contains(&version))
    }

    pub(super) fn gaps(&self) -> impl Iterator<Item = Range<u64>> {
        let (versions, _) = self.gaps.as_chunks::<8>();
        let (pairs, _) = versions.as_chunks::<2>();
        pairs.iter().map(|pair| u64::from_be_bytes(pair[0])..u64::from_be_bytes(pair[1]))
    }

    /// Returns the gaps after a commit of `version`, or `None` if they stay as they are.
    ///
    /// Following another partition's leap skips lost versions as well as a leap of its own would.
    pub(super) fn gaps_after(&self, version: u64) -> Option<Vec<u8>> {
        if self.broken_seal.is_none() && !self.is_a_leap_below(version) {
            return None;
        }
        let mut gaps = Vec::from_iter(self.gaps());
        gaps.push(self.version + 1..version);
        let excess = gaps.len().saturating_sub(MOST_GAPS);
        gaps[excess].start = gaps[0].start;
        let ends = gaps[excess..].iter().flat_map(|gap| [gap.start, gap.end]);
        Some(ends.flat_map(u64::to_be_bytes).collect())
    }

    fn is_a_leap_below(&self, version: u64) -> bool {
        version - self.version >= LEAP.start
    }
}

/// Returns the version for a commit that touches these heads.
///
/// A partition that is new, or far behind, can share the leap that the highest has made. Otherwise
/// one that many commits touch would leap once for each of the others.
pub(super) fn next_version<'h>(mut heads: impl Iterator<Item = &'h Head> + Clone) -> u64 {
    let highest = heads.clone().map(|head| head.version).max().unwrap_or(0);
    let must_leap = |head: &Head| {
        let can_follow = head.version == 0 || head.is_a_leap_below(highest);
        head.broken_seal.is_some() && (head.version == highest || !can_follow)
    };
    highest + if heads.any(must_leap) { fastrand::Rng::new().u64(LEAP) } else { 1 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn commit(heads: &mut [Head], touched: &[usize]) -> u64 {
        let version = next_version(touched.iter().map(|&place| &heads[place]));
        for &place in touched {
            let head = &mut heads[place];
            let gaps = head.gaps_after(version).unwrap_or_else(|| head.gaps.clone());
            *head = Head { version, broken_seal: None, gaps };
        }
        version
    }

    #[test]
    fn a_head_owns_the_commits_that_it_kept_through_any_restores_and_no_others() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut heads = vec![Head::default(); 4];
        let mut kept = Vec::new();
        let mut dump = (heads.clone(), 0);
        let mut lost = Vec::new();
        for _ in 0..300 {
            match rng.u8(..30) {
                0 => dump = (heads.clone(), kept.len()),
                1 => {
                    heads.clone_from(&dump.0);
                    heads.iter_mut().for_each(|head| head.broken_seal = Some(1));
                    lost.extend(kept.drain(dump.1..));
                }
                _ => {
                    let count = rng.usize(1..3);
                    let touched = rng.choose_multiple(0..heads.len(), count);
                    let version = commit(&mut heads, &touched);
                    kept.extend(touched.into_iter().map(|place| (place, version)));
                }
            }
            let owns = |&(place, version): &(usize, u64)| heads[place].includes(version);
            assert!(kept.iter().all(owns) && !lost.iter().any(owns));
        }
        assert!(lost.len() > 50);
    }

    #[test]
    fn a_shared_partition_does_not_leap_for_each_tenant_after_a_restart() {
        let mut heads = vec![Head::default(); 1000];
        for restart in 1..=3 {
            (1..heads.len()).for_each(|tenant| _ = commit(&mut heads, &[0, tenant]));
            assert!(heads[0].version < restart * 2 * LEAP.end && heads[0].gaps().count() < 20);
            heads.iter_mut().for_each(|head| head.broken_seal = Some(1));
        }
    }
}
