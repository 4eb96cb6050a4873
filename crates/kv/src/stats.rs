//! What a transaction has read and written, and what a database has counted.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What one transaction, or all of them together, read and wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Requests to the engine. On PostgreSQL each takes a round trip, unless it was prefetched.
    pub requests: u64,
    /// Keys looked up or scanned in the engine. The transaction's own writes don't count.
    pub keys_read: u64,
    /// Bytes of those keys and their values.
    pub bytes_read: u64,
    /// Sets, clears, range clears and atomic operations.
    pub keys_written: u64,
    /// Bytes of their keys and values.
    pub bytes_written: u64,
}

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
    /// Round trips to the server, or to the process that owns the folder.
    pub round_trips: u64,
    /// The reads of all transactions that have ended, and the writes of those that committed.
    pub usage: Usage,
}

/// The live form of [`Stats`].
#[derive(Debug, Default)]
pub(crate) struct Meter {
    commits: AtomicU64,
    conflicts: AtomicU64,
    groups: AtomicU64,
    largest_group: AtomicU64,
    round_trips: AtomicU64,
    requests: AtomicU64,
    keys_read: AtomicU64,
    bytes_read: AtomicU64,
    keys_written: AtomicU64,
    bytes_written: AtomicU64,
}

impl Meter {
    pub(crate) fn count_reads(&self, usage: Usage) {
        self.requests.fetch_add(usage.requests, Relaxed);
        self.keys_read.fetch_add(usage.keys_read, Relaxed);
        self.bytes_read.fetch_add(usage.bytes_read, Relaxed);
    }

    pub(crate) fn count_commit(&self, usage: Usage) {
        self.commits.fetch_add(1, Relaxed);
        self.keys_written.fetch_add(usage.keys_written, Relaxed);
        self.bytes_written.fetch_add(usage.bytes_written, Relaxed);
    }

    pub(crate) fn count_round_trip(&self) {
        self.round_trips.fetch_add(1, Relaxed);
    }

    pub(crate) fn count_conflict(&self) {
        self.conflicts.fetch_add(1, Relaxed);
    }

    pub(crate) fn count_group(&self, commits: u64) {
        self.groups.fetch_add(1, Relaxed);
        self.largest_group.fetch_max(commits, Relaxed);
    }

    pub(crate) fn read(&self) -> Stats {
        Stats {
            commits: self.commits.load(Relaxed),
            conflicts: self.conflicts.load(Relaxed),
            groups: self.groups.load(Relaxed),
            largest_group: self.largest_group.load(Relaxed),
            round_trips: self.round_trips.load(Relaxed),
            usage: Usage {
                requests: self.requests.load(Relaxed),
                keys_read: self.keys_read.load(Relaxed),
                bytes_read: self.bytes_read.load(Relaxed),
                keys_written: self.keys_written.load(Relaxed),
                bytes_written: self.bytes_written.load(Relaxed),
            },
        }
    }
}
