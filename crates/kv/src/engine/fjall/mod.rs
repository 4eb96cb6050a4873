//! The embedded engine: one fjall keyspace in a folder.
//!
//! Commits wait in a [`queue`]. Whoever finds no leader takes all that are waiting through the
//! [`committer`], which writes them as one batch and then publishes a [`snapshot`] of the result.
//! Readers only ever clone the published snapshot, so they never wait for the disk and never see
//! part of a commit, or a synced commit that isn't on disk yet.

mod committer;
mod folder;
mod history;
mod queue;
mod snapshot;
mod storage;
mod versions;

use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use self::committer::Committer;
use self::folder::Folder;
use self::queue::Queue;
use self::snapshot::FjallSnapshot;
use self::storage::Storage;
use super::{CommitRequest, Engine, Snapshot};
use crate::stats::Meter;
use crate::{Options, Result};

pub(super) struct FjallEngine {
    published: RwLock<Arc<FjallSnapshot>>,
    queue: Queue<CommitRequest, Result<u64>>,
    committer: Mutex<Committer>,
    /// Declared last, so that the lock is held until fjall has closed.
    _folder: Folder,
}

impl FjallEngine {
    pub(super) fn open(path: &Path, options: &Options, meter: Arc<Meter>) -> Result<Self> {
        let folder = Folder::lock(path, options.create)?;
        let data = folder.data(|fresh| Storage::create(fresh, options))?;
        let committer = Committer::recover(Storage::open(&data, options)?, meter)?;
        Ok(Self {
            published: RwLock::new(committer.latest()),
            queue: Queue::default(),
            committer: Mutex::new(committer),
            _folder: folder,
        })
    }
}

impl Engine for FjallEngine {
    fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        Ok(self.published.read().clone())
    }

    fn commit(&self, request: CommitRequest) -> Result<u64> {
        self.queue.submit(request, |group| {
            let mut committer = self.committer.lock();
            let outcomes = committer.commit(group);
            // Dropping a snapshot can be slow, so it happens after the readers' lock is released.
            let _previous = std::mem::replace(&mut *self.published.write(), committer.latest());
            outcomes
        })
    }

    fn flush(&self) -> Result<()> {
        self.committer.lock().flush()
    }
}
