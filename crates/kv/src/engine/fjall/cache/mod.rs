//! Rows, kept current by the committer and shared by all snapshots.
//!
//! A read from fjall searches a skip list and every level of tables, and a scan also walks the
//! tombstones and past versions on its way. So what has been read is kept in its latest state:
//! single keys in [`points`], and the results of short scans in [`ranges`].
//!
//! Each entry has a version, `since`, and is right for every snapshot from that one on. Two rules
//! keep it so:
//!
//! - The committer brings the entries up to date after a batch is written, and before the snapshot
//!   that holds the batch is published. That raises their `since`, so older snapshots go to fjall.
//! - A reader adds an entry only if no commit after its snapshot can have changed it. One that comes
//!   later finds the entry and updates it.
//!
//! Both kinds draw on one budget, as does whatever else is kept for reading. Either can have all that
//! the other leaves. Nothing is allocated before it is needed.

mod log;
mod points;
mod ranges;
mod rows;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock};

use self::points::Points;
use self::ranges::Ranges;
use super::history::History;
use crate::engine::{Batch, Gauge, Row};
use crate::{Bytes, KeyRange};

/// fjall's blocks get one part in so many. They are mostly indexes and filters, and rows that are
/// read together.
const BLOCKS_SHARE: u64 = 8;

/// When both kinds want more, ranges get one part in so many.
const RANGES_SHARE: usize = 4;

/// The gauges are read once in so many additions.
const ADDITIONS_PER_READING: usize = 256;

pub(super) struct Cache {
    points: Points,
    ranges: Ranges,
    capacity: usize,
    /// Each says how much of the capacity is used elsewhere.
    gauges: RwLock<Vec<Gauge>>,
    used_elsewhere: AtomicUsize,
    additions: AtomicUsize,
}

/// How a key was asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Read {
    Alone,
    InBatch,
}

impl Cache {
    /// Takes what [fjall's blocks](Self::block_bytes) leave of `bytes`.
    pub(super) fn new(bytes: u64, history: Arc<Mutex<History>>) -> Self {
        let capacity = usize::try_from(bytes - Self::block_bytes(bytes)).unwrap_or(usize::MAX);
        Self {
            points: Points::new(capacity),
            ranges: Ranges::new(capacity, history),
            capacity,
            gauges: RwLock::default(),
            used_elsewhere: 0.into(),
            additions: 0.into(),
        }
    }

    pub(super) fn block_bytes(bytes: u64) -> u64 {
        bytes / BLOCKS_SHARE
    }

    /// From now on it leaves as much unused as `gauge` says.
    pub(super) fn share_with(&self, gauge: Gauge) {
        self.gauges.write().push(gauge);
    }

    fn weight(&self) -> usize {
        self.points.weight() + self.ranges.weight()
    }

    /// Returns what `key` holds at `version`, if that is known.
    pub(super) fn get(&self, key: &[u8], version: u64) -> Option<Option<Bytes>> {
        self.points.get(key, version)
    }

    /// Like [`get`](Self::get) for each key.
    pub(super) fn get_many(&self, keys: &[&[u8]], version: u64) -> Vec<Option<Option<Bytes>>> {
        let mut found = Vec::with_capacity(keys.len());
        self.points.get_many(keys, version, &mut found);
        found
    }

    /// Returns the first rows of `rest` that are known at `version`, and cuts their part off `rest`.
    pub(super) fn scan(
        &self,
        rest: &mut KeyRange,
        reverse: bool,
        limit: usize,
        version: u64,
    ) -> Vec<Row> {
        self.ranges.scan(rest, reverse, limit, version)
    }

    /// Takes what was read at `version`.
    pub(super) fn offer(&self, key: &[u8], value: Option<&[u8]>, version: u64, read: Read) {
        let is_doubtful = read == Read::InBatch && self.weight() > self.room() / 16 * 15;
        self.points.offer(key, value, version, is_doubtful);
        self.make_room();
    }

    /// Takes the first rows of `range`, as they were read at `version`.
    pub(super) fn offer_range(&self, range: KeyRange, reverse: bool, batch: &Batch, version: u64) {
        self.ranges.offer(range, reverse, batch, version);
        self.make_room();
    }

    /// Follows a batch whose last commit is `version`.
    pub(super) fn follow(&self, writes: &BTreeMap<Bytes, Option<Bytes>>, version: u64) {
        writes.iter().for_each(|(key, value)| self.points.follow(key, value.as_deref(), version));
        self.ranges.follow(writes, version);
        self.make_room();
    }

    fn room(&self) -> usize {
        self.capacity.saturating_sub(self.used_elsewhere.load(Relaxed))
    }

    fn make_room(&self) {
        if self.additions.fetch_add(1, Relaxed).is_multiple_of(ADDITIONS_PER_READING) {
            let used: u64 = self.gauges.read().iter().map(|gauge| gauge()).sum();
            self.used_elsewhere.store(used as usize, Relaxed);
        }
        let room = self.room();
        while self.weight() > room {
            if self.ranges.weight() > room / RANGES_SHARE {
                self.ranges.evict();
            } else {
                self.points.evict();
            }
        }
    }
}

/// Reads a byte of each cache line, so that the processor waits for them all at once.
pub(super) fn touch(bytes: &[u8]) {
    std::hint::black_box(bytes.iter().step_by(64).fold(0, |sum, byte| sum ^ byte));
}

#[cfg(test)]
mod tests;
