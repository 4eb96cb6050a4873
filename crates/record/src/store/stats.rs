//! What a database has counted since it was opened.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::database::Database;
use crate::kv;
use crate::kv::Usage;

/// Counters for a database since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Transactions that wrote and committed.
    pub commits: u64,
    /// Commits refused for a conflict.
    pub conflicts: u64,
    /// Batches written. Commits that arrive together share one.
    pub groups: u64,
    /// The most commits that shared a batch.
    pub largest_group: u64,
    /// Round trips to the server. The embedded engine makes none.
    pub round_trips: u64,
    /// The reads of all transactions that have ended, and the writes of those that committed.
    pub usage: Usage,
    /// How often maintenance has failed. [`Database::maintenance_failures`] says what still does.
    pub maintenance_failures: u64,
    /// How often maintenance has rewritten the files, to erase what was deleted.
    pub rewrites: u64,
}

/// The live form of those that the key-value store doesn't keep.
#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) maintenance_failures: AtomicU64,
    pub(crate) rewrites: AtomicU64,
}

impl Database {
    /// Returns the counters since the database was opened.
    pub fn stats(&self) -> Stats {
        let kv::Stats { commits, conflicts, groups, largest_group, round_trips, usage, .. } =
            self.0.kv.stats();
        Stats {
            commits,
            conflicts,
            groups,
            largest_group,
            round_trips,
            usage,
            maintenance_failures: self.0.counts.maintenance_failures.load(Relaxed),
            rewrites: self.0.counts.rewrites.load(Relaxed),
        }
    }
}
