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
//! | `0xFF, "version"` | the last version issued, the last reserved |
//! | `0xFF, "gap", first version of a run` | the last version before it |

use std::collections::BTreeMap;
use std::time::SystemTime;

use crate::engine::Snapshot;
use crate::limits::system_key as key;
use crate::tuple::{self, Unpack};
use crate::{Bytes, Error, ErrorKind, KeyRange, Result};

const BLOCK: u64 = 1 << 20;

pub(super) struct Versions {
    last: u64,
    next: u64,
    reserved: u64,
    /// The ends of the gap before this run, until its first batch records them.
    gap: Option<(u64, u64)>,
}

impl Versions {
    pub(super) fn recover(snapshot: &impl Snapshot) -> Result<Self> {
        let (last, reserved): (u64, u64) =
            snapshot.get(&key("version"))?.map_or(Ok((0, 0)), |value| decode(&value))?;
        let clock = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as u64);
        let next = clock.max(reserved + 1);
        Ok(Self { last, next, reserved, gap: Some((last, next)) })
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
        batch.insert(key("version"), Some(tuple::pack((self.last, self.reserved)).into()));
        reserves
    }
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
        Error::caused_by(ErrorKind::Corrupt, "the stored version is damaged", error)
    })
}
