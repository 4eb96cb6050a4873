//! Decoded rows, kept current by the committer and shared by all snapshots.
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

mod points;
mod ranges;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use self::points::Points;
use self::ranges::Ranges;
use super::history::History;
use crate::Bytes;

pub(super) struct Cache {
    pub(super) points: Points,
    pub(super) ranges: Ranges,
}

impl Cache {
    /// Takes most of `bytes`. The rest is for [fjall's blocks](Self::block_bytes).
    pub(super) fn new(bytes: u64, history: Arc<Mutex<History>>) -> Self {
        Self { points: Points::new(bytes / 16 * 10), ranges: Ranges::new(bytes / 16 * 3, history) }
    }

    pub(super) fn block_bytes(bytes: u64) -> u64 {
        bytes / 16 * 3
    }

    /// Follows a batch whose last commit is `version`.
    pub(super) fn follow(&self, writes: &BTreeMap<Bytes, Option<Bytes>>, version: u64) {
        writes.iter().for_each(|(key, value)| self.points.follow(key, value.as_deref(), version));
        self.ranges.follow(writes, version);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use crate::{Database, Durability, Transaction};

    type Model = BTreeMap<Vec<u8>, Vec<u8>>;

    fn check(tx: &Transaction, model: &Model, rng: &mut fastrand::Rng) {
        let low = vec![rng.u8(1..60)];
        let high = vec![rng.u8(1..60)];
        assert_eq!(tx.get(&low).unwrap().as_deref(), model.get(&low).map(|value| &value[..]));

        let limit = rng.usize(1..12);
        let reverse = rng.bool();
        let mut expected: Vec<_> = model.clone().into_iter().collect();
        expected.retain(|(key, _)| (&low..&high).contains(&key));
        let mut scan = tx.range(&low..&high).limit(limit);
        if reverse {
            scan = scan.reverse();
            expected.reverse();
        }
        expected.truncate(limit);
        let rows = scan.map(Result::unwrap).map(|(key, value)| (key.to_vec(), value.to_vec()));
        assert_eq!(rows.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn old_and_new_snapshots_read_their_own_state_whatever_the_cache_holds() {
        for (seed, cache_bytes) in [(1, 0), (2, 12 << 10), (3, 64 << 10), (4, 64 << 20)] {
            let options = Database::options().durability(Durability::Relaxed);
            let db = options.cache_bytes(cache_bytes).temporary().unwrap();
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut model = Model::new();
            let mut snapshots = Vec::from_iter((0..4).map(|_| (db.begin().unwrap(), Model::new())));
            for step in 0..20_000u32 {
                let key = vec![rng.u8(1..60)];
                let place = rng.usize(..snapshots.len());
                match rng.u8(..16) {
                    0..2 => {
                        // Some values are too heavy for the smaller caches.
                        let value = step.to_be_bytes().repeat(rng.usize(..3) * rng.usize(..100));
                        db.transact(|tx| tx.set(&key, &value)).unwrap();
                        model.insert(key, value);
                    }
                    2 => {
                        db.transact(|tx| tx.clear(&key)).unwrap();
                        model.remove(&key);
                    }
                    3..6 => snapshots[place] = (db.begin().unwrap(), model.clone()),
                    _ => check(&snapshots[place].0, &snapshots[place].1, &mut rng),
                }
            }
        }
    }
}
