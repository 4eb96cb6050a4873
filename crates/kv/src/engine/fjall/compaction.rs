//! Compacting and erasing on request, without ever filling the disk.
//!
//! A flush that fails, or a commit that finds the disk full, stops all writes. So each step first
//! checks that it has room. The journals go first, since that step needs little and frees the most.
//!
//! fjall keeps what an open snapshot could still read: past versions through a merge, and the old
//! tables after it. A compaction leaves those for later, and an erasure waits for the snapshots.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::FjallEngine;
use super::folder::failed;
use super::recovery::SET_ASIDE;
use super::storage::Storage;
use crate::{Error, ErrorKind, KeyRange, Result};

/// More than a row adds to a table beyond its key and value, with its share of indexes and filters.
const ROW_OVERHEAD: u64 = 24;

pub(super) struct Compaction<'a> {
    engine: &'a FjallEngine,
    storage: Storage,
    stop: Arc<AtomicBool>,
}

impl<'a> Compaction<'a> {
    pub(super) fn new(engine: &'a FjallEngine, stop: Arc<AtomicBool>) -> Self {
        Self { engine, storage: engine.committer.lock().storage().clone(), stop }
    }

    pub(super) fn compact(&self) -> Result<()> {
        self.checkpoint()?;
        self.merge()?;
        self.checkpoint()
    }

    pub(super) fn erase(&self, patience: Duration) -> Result<()> {
        self.outlast_snapshots(patience)?;
        self.checkpoint()?;
        self.merge()?;
        self.outlast_snapshots(patience)?;
        self.checkpoint()?;
        let set_aside = self.storage.data.join(SET_ASIDE);
        match std::fs::remove_dir_all(&set_aside) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(failed(&set_aside, error))
            }
            _ => Ok(()),
        }
    }

    /// Moves every commit to the tables, and empties the journals.
    fn checkpoint(&self) -> Result<()> {
        self.storage.check_room(self.storage.unflushed_bytes())?;
        // fjall drops a past version or a file only once the published snapshot is newer, and looks
        // for those only when it seals a memtable that isn't empty.
        self.engine.commit_nothing()?;
        // Commits go on during the first flush, so the one that they wait for is small.
        self.storage.flush_memtables()?;
        self.engine.committer.lock().retire_journals()
    }

    fn merge(&self) -> Result<()> {
        let tables = self.storage.keyspace.disk_space();
        if self.storage.check_room(tables).is_err() {
            // After a large deletion, the new tables are far smaller than the old ones.
            let latest = self.engine.committer.lock().latest().detach();
            let rows = latest.view.rows(&KeyRange::from(..));
            let sizes = rows.map(|row| row.map(|(key, value)| (key.len() + value.len()) as u64));
            let live =
                sizes.map(|size| size.map(|size| size + ROW_OVERHEAD)).sum::<Result<u64>>()?;
            self.storage.check_room(live.min(tables))?;
        }
        self.storage.merge_tables(&self.stop)
    }

    /// Waits until every snapshot that is open now has been released.
    fn outlast_snapshots(&self, patience: Duration) -> Result<()> {
        let began = Instant::now();
        let version = self.engine.commit_nothing()?;
        while self.engine.history.lock().is_missed(version) {
            if self.stop.load(Relaxed) {
                return Err(Error::closed());
            }
            if began.elapsed() > patience {
                let message = "an open transaction can still read what was deleted; end it first";
                return Err(Error::new(ErrorKind::Conflict, message));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }
}
