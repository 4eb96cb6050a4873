//! Commit versions that are never issued twice.
//!
//! A power cut can take back relaxed commits whose versions callers have already seen. So versions
//! are reserved in blocks, a batch that reserves one is always synced, and each run starts above
//! the last reservation. It also starts no lower than the clock, in microseconds, which keeps a
//! folder that was put back from a copy from repeating its later history.
//!
//! Each run records the gap that it skipped. A version in a gap belongs to no surviving commit.
//!
//! Each batch also names the last version before it, which [chains](check_chain) the batches.
//!
//! | Key | Value |
//! |---|---|
//! | `0xFF, "version"` | the last version issued, the last reserved, the last before this batch |
//! | `0xFF, "gap", first version of a run` | the last version before it |

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::trees::View;
use crate::engine::Snapshot;
use crate::limits::system_key as key;
use crate::tuple::{self, Unpack};
use crate::{Bytes, Error, ErrorKind, KeyRange, Result};

const BLOCK: u64 = 1 << 20;

type State = (u64, u64, u64);

pub(super) struct Versions {
    last: u64,
    /// The last version of the last batch.
    persisted: u64,
    next: u64,
    reserved: u64,
    /// The ends of the gap before this run, until its first batch records them.
    gap: Option<(u64, u64)>,
}

impl Versions {
    pub(super) fn recover(view: &View) -> Result<Self> {
        let clock = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as u64);
        Self::resume(view.get(&state_key())?.as_deref().unwrap_or_default(), clock)
    }

    fn resume(state: &[u8], clock: u64) -> Result<Self> {
        let (last, reserved, _): State = decode(state)?;
        let next = clock.max(reserved + 1);
        Ok(Self { last, persisted: last, next, reserved, gap: Some((last, next)) })
    }

    pub(super) fn last(&self) -> u64 {
        self.last
    }

    pub(super) fn next(&self) -> u64 {
        self.next
    }

    pub(super) fn issue_next(&mut self) {
        self.last = self.next;
        self.next += 1;
    }

    /// Adds our own keys to a batch, and returns whether it must be synced.
    pub(super) fn persist(&mut self, batch: &mut BTreeMap<Bytes, Option<Bytes>>) -> bool {
        let reserves = self.last > self.reserved;
        if reserves {
            self.reserved = self.last + BLOCK;
        }
        if let Some((before, first)) = self.gap.take() {
            batch.insert(key(("gap", first)), Some(tuple::pack(before).into()));
        }
        let state: State = (self.last, self.reserved, self.persisted);
        batch.insert(state_key(), Some(tuple::pack(state).into()));
        self.persisted = self.last;
        reserves
    }
}

pub(super) fn state_key() -> Bytes {
    key("version")
}

/// The batch that a database is created with.
pub(super) fn first_batch() -> BTreeMap<Bytes, Option<Bytes>> {
    BTreeMap::from([(state_key(), Some(tuple::pack(State::default()).into()))])
}

/// Fails unless the values of [`state_key`], newest first, come from consecutive batches.
///
/// fjall's checksums don't cover the sequence numbers that order its batches, and it goes on to the
/// next journal file after dropping the damaged end of one. Either can leave a state that never was.
pub(super) fn check_chain(states: &[Bytes]) -> Result<()> {
    let states: Vec<State> = states.iter().map(|state| decode(state)).collect::<Result<_>>()?;
    if states.is_sorted_by(|(_, _, before), (last, _, _)| before == last) {
        return Ok(());
    }
    let message = "the journal is damaged: commits are missing from it or out of order; \
                   restore the database from a backup";
    Err(Error::new(ErrorKind::Corrupt, message))
}

pub(super) fn gaps(snapshot: &impl Snapshot) -> Result<Vec<std::ops::Range<u64>>> {
    let mut unread = KeyRange { start: key("gap"), end: Bytes::after(&key(("gap", u64::MAX))) };
    let mut gaps = Vec::new();
    while let rows = snapshot.scan(&unread, false, 1024)?.rows
        && let Some((last, _)) = rows.last()
    {
        unread.start = Bytes::after(last);
        for (name, before) in &rows {
            let (_, first): (String, u64) = decode(&name[crate::limits::SYSTEM.len()..])?;
            gaps.push(decode::<u64>(before)?.saturating_add(1)..first);
        }
    }
    Ok(gaps)
}

pub(super) fn is_in_gap(snapshot: &impl Snapshot, version: u64) -> Result<bool> {
    let later_runs = KeyRange {
        start: Bytes::after(&key(("gap", version))),
        end: Bytes::after(&key(("gap", u64::MAX))),
    };
    match snapshot.scan(&later_runs, false, 1)?.rows.first() {
        Some((_, before)) => Ok(version > decode(before)?),
        None => Ok(false),
    }
}

fn decode<'a, T: Unpack<'a>>(value: &'a [u8]) -> Result<T> {
    tuple::unpack(value).map_err(|error| {
        Error::caused_by(ErrorKind::Corrupt, "the stored version is missing or damaged", error)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_a_stopped_clock_losing_every_unsynced_batch_repeats_no_version() {
        let mut on_disk = first_batch()[&state_key()].clone().unwrap();
        let mut highest = 0;
        for batches in [1, 1, 3, 40, 2] {
            let mut versions = Versions::resume(&on_disk, 0).unwrap();
            assert!(versions.next() > highest);
            for _ in 0..batches {
                (0..BLOCK / 16).for_each(|_| versions.issue_next());
                let mut batch = BTreeMap::new();
                if versions.persist(&mut batch) {
                    on_disk = batch[&state_key()].clone().unwrap();
                }
            }
            highest = versions.last();
        }
    }
}
