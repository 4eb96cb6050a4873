//! Commit versions that are never issued twice.
//!
//! A power cut can take back relaxed commits whose versions callers have already seen. So versions
//! are reserved in blocks, a batch that reserves one is always synced, and each run starts above
//! the last reservation. It also starts no lower than the clock, in microseconds, which keeps a
//! folder that was put back from a copy from repeating its later history.
//!
//! Each run records the gap that it skipped. A version in a gap belongs to no surviving commit.
//!
//! | Key | Value |
//! |---|---|
//! | `0xFF, "version"` | the [`State`] |
//! | `0xFF, "gap", first version of a run` | the last version before it |

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;
use std::time::SystemTime;

use super::state::{self, State};
use super::trees::View;
use crate::engine::Snapshot;
use crate::limits::system_key as key;
use crate::tuple::{self, Unpack};
use crate::{Bytes, Error, ErrorKind, KeyRange, Result};

const BLOCK: u64 = 1 << 20;

pub(super) struct Versions {
    last: u64,
    /// The last version of the last batch.
    persisted: u64,
    /// The last version that is on disk.
    synced: u64,
    next: u64,
    reserved: u64,
    salt: u64,
    /// The ends of the gap before this run, until its first batch records them.
    gap: Option<(u64, u64)>,
}

/// The versions that belong to no commit. They are the same throughout a run.
pub(super) struct Gaps {
    before_this_run: Range<u64>,
    /// Read when they are first needed.
    earlier: OnceLock<Vec<Range<u64>>>,
}

/// What a batch says of the versions.
pub(super) struct Persisted {
    pub(super) state: State,
    /// Whether it reserves a new block, and so must be synced.
    pub(super) reserves: bool,
}

impl Versions {
    /// fjall has synced whatever it has recovered.
    pub(super) fn recover(view: &View) -> Result<Self> {
        let clock = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as u64);
        let state = view.finder().get(state::KEY)?.as_deref().and_then(State::decode);
        let damaged = || Error::new(ErrorKind::Corrupt, "the stored version is missing or damaged");
        Ok(Self::resume(state.ok_or_else(damaged)?, clock))
    }

    fn resume(State { last, reserved, salt, .. }: State, clock: u64) -> Self {
        let next = clock.max(reserved + 1);
        let salt = if salt == state::NO_SALT { State::new_salt() } else { salt };
        Self { last, persisted: last, synced: last, next, reserved, salt, gap: Some((last, next)) }
    }

    /// Must be called before a version is issued.
    pub(super) fn gaps(&self) -> Gaps {
        Gaps { before_this_run: self.last + 1..self.next, earlier: OnceLock::new() }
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

    /// Adds our own keys to a batch.
    pub(super) fn persist(&mut self, batch: &mut BTreeMap<Bytes, Option<Bytes>>) -> Persisted {
        let reserves = self.last > self.reserved;
        if reserves {
            self.reserved = self.last + BLOCK;
        }
        if let Some((before, first)) = self.gap.take() {
            batch.insert(key(("gap", first)), Some(tuple::pack(before).into()));
        }
        let Self { last, reserved, synced, salt, .. } = *self;
        let state = State { last, reserved, before: self.persisted, synced, salt };
        batch.insert(state::KEY.into(), Some(state.encode()));
        self.persisted = last;
        Persisted { state, reserves }
    }

    /// Notes that every batch so far is on disk.
    pub(super) fn note_sync(&mut self) {
        self.synced = self.persisted;
    }

    pub(super) fn is_synced(&self) -> bool {
        self.synced == self.persisted
    }
}

/// The batch that a database is created with.
pub(super) fn first_batch() -> BTreeMap<Bytes, Option<Bytes>> {
    let state = State { salt: State::new_salt(), ..State::default() };
    BTreeMap::from([(state::KEY.into(), Some(state.encode()))])
}

/// The keys that record the gaps.
pub(super) fn gap_keys() -> KeyRange {
    KeyRange { start: key("gap"), end: Bytes::after(&key(("gap", u64::MAX))) }
}

pub(super) fn gaps(snapshot: &impl Snapshot) -> Result<Vec<Range<u64>>> {
    let mut unread = gap_keys();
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

impl Gaps {
    /// `version` must not be later than `snapshot`.
    pub(super) fn contain(&self, snapshot: &impl Snapshot, version: u64) -> Result<bool> {
        if version >= self.before_this_run.start {
            return Ok(self.before_this_run.contains(&version));
        }
        let earlier = match self.earlier.get() {
            Some(earlier) => earlier,
            None => gaps(snapshot).map(|gaps| self.earlier.get_or_init(|| gaps))?,
        };
        let next = earlier.get(earlier.partition_point(|gap| gap.end <= version));
        Ok(next.is_some_and(|gap| gap.contains(&version)))
    }
}

fn decode<'a, T: Unpack<'a>>(value: &'a [u8]) -> Result<T> {
    tuple::unpack(value).map_err(|error| {
        Error::caused_by(ErrorKind::Corrupt, "a gap between versions is damaged", error)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_a_stopped_clock_losing_every_unsynced_batch_repeats_no_version() {
        let mut on_disk = State::default();
        let mut highest = 0;
        for batches in [1, 1, 3, 40, 2] {
            let mut versions = Versions::resume(on_disk, 0);
            assert!(versions.next() > highest);
            for _ in 0..batches {
                (0..BLOCK / 16).for_each(|_| versions.issue_next());
                if let Persisted { state, reserves: true } = versions.persist(&mut BTreeMap::new())
                {
                    on_disk = state;
                }
            }
            highest = versions.last();
        }
    }
}
