//! The embedded engine: one fjall keyspace in a folder.
//!
//! Commits wait in a [`queue`]. Whoever finds no leader takes all that are waiting through the
//! [`committer`], which writes them as one batch and then publishes a [`snapshot`] of the result.
//! Readers only ever clone the published snapshot, so they never wait for the disk and never see
//! part of a commit, or a synced commit that isn't on disk yet.
//!
//! A watch misses nothing, because publishing and watching both hold the lock on the [`history`]:
//! a commit is either published before, and found there, or announced to the watch afterwards.

mod committer;
mod folder;
mod history;
mod inspect;
mod queue;
mod snapshot;
mod storage;
mod versions;

use std::path::Path;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use self::committer::Committer;
use self::folder::Folder;
use self::history::History;
use self::queue::Queue;
use self::snapshot::FjallSnapshot;
use self::storage::Storage;
use super::{CommitRequest, Engine, ReadVersion, Snapshot};
use crate::stats::Meter;
use crate::watch::{Wakeups, Watchers};
use crate::{Error, ErrorKind, KeyRange, Options, Result, Watch};

pub(super) struct FjallEngine {
    published: RwLock<Arc<FjallSnapshot>>,
    queue: Queue<CommitRequest, Result<u64>>,
    committer: Mutex<Committer>,
    /// Unlike the committer, never locked while the disk is at work.
    history: Arc<Mutex<History>>,
    watchers: Arc<Watchers>,
    /// Declared last, so that the lock is held until fjall has closed.
    _folder: Folder,
}

impl FjallEngine {
    pub(super) fn open(path: &Path, options: &Options, meter: Arc<Meter>) -> Result<Self> {
        let folder = Folder::lock(path, options.create)?;
        let data = folder.data(|fresh| Storage::create(fresh, options))?;
        let history = Arc::default();
        let committer =
            Committer::recover(Storage::open(&data, options)?, Arc::clone(&history), meter)?;
        Ok(Self {
            published: RwLock::new(committer.latest()),
            queue: Queue::default(),
            committer: Mutex::new(committer),
            history,
            watchers: Arc::default(),
            _folder: folder,
        })
    }

    /// Shows readers and watches what the committer has done.
    fn publish(&self, committer: &Committer, wakeups: &mut Wakeups) {
        let latest = committer.latest();
        let history = self.history.lock();
        let previous = std::mem::replace(&mut *self.published.write(), Arc::clone(&latest));
        for written in history.between(previous.version, latest.version) {
            self.watchers.announce(written, wakeups);
        }
        // Dropping a snapshot can be slow, so `previous` outlives the locks.
        drop(history);
        if let Err(stopped) = committer.check_running() {
            self.watchers.close(stopped, wakeups);
        }
    }
}

impl Engine for FjallEngine {
    fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        Ok(self.published.read().clone())
    }

    fn commit(&self, request: CommitRequest) -> Result<u64> {
        let mut wakeups = Wakeups::default();
        self.queue.submit(request, |group| {
            let mut committer = self.committer.lock();
            let outcomes = committer.commit(group);
            self.publish(&committer, &mut wakeups);
            outcomes
        })
    }

    fn watch(&self, since: ReadVersion, range: KeyRange) -> Result<Watch> {
        let history = self.history.lock();
        let published = self.published.read().version;
        if history.may_have_written(since.0, published, &range.clone().into()) {
            return Ok(Watch::ended(Ok(())));
        }
        Ok(self.watchers.register(range))
    }

    fn flush(&self) -> Result<()> {
        let mut wakeups = Wakeups::default();
        let mut committer = self.committer.lock();
        committer.flush().inspect_err(|_| self.publish(&committer, &mut wakeups))
    }
}

impl Drop for FjallEngine {
    fn drop(&mut self) {
        let closed = Error::new(ErrorKind::Cancelled, "the database was closed");
        self.watchers.close(closed, &mut Wakeups::default());
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::conflict::{KeySet, Span};
    use crate::{Durability, limits};

    fn open(folder: &tempfile::TempDir) -> FjallEngine {
        FjallEngine::open(folder.path(), &Options::default(), Arc::default()).unwrap()
    }

    /// Commits a transaction that read the key `a`, and counts as having written `written`.
    fn commit(engine: &FjallEngine, snapshot: &dyn Snapshot, written: Vec<Span>) -> Result<u64> {
        engine.commit(CommitRequest {
            read_version: snapshot.read_version(),
            reads: KeySet::new(vec![Span::key(b"a".into())]),
            write_conflicts: written,
            cleared: Vec::new(),
            mutations: Vec::new(),
            durability: Durability::Relaxed,
        })
    }

    #[test]
    fn history_lasts_only_as_long_as_a_snapshot_needs_it() {
        let folder = tempfile::tempdir().unwrap();
        let engine = open(&folder);
        let commit_nothing = || commit(&engine, &*engine.snapshot().unwrap(), Vec::new()).unwrap();
        let kept = || engine.history.lock().between(0, u64::MAX).count();

        let old = engine.snapshot().unwrap();
        let _watch = engine.watch(old.read_version(), KeyRange::key("a")).unwrap();
        (0..100).for_each(|_| _ = commit_nothing());
        assert_eq!(kept(), 100);
        drop(old);
        commit_nothing();
        assert_eq!(kept(), 1);
    }

    #[test]
    fn a_snapshot_that_outlasts_the_history_conflicts_and_its_watches_fire() {
        let folder = tempfile::tempdir().unwrap();
        let engine = open(&folder);
        let heavy: Vec<Span> =
            (128..250).map(|fill| Span::key(vec![fill; limits::KEY_BYTES].into())).collect();

        let old = engine.snapshot().unwrap();
        for _ in 0..300 {
            commit(&engine, &*engine.snapshot().unwrap(), heavy.clone()).unwrap();
        }
        let weight: usize = engine.history.lock().between(0, u64::MAX).map(KeySet::weight).sum();
        assert!(weight < history::MAX_WEIGHT + limits::CONFLICT_BYTES);
        assert_eq!(commit(&engine, &*old, Vec::new()).unwrap_err().kind(), ErrorKind::Conflict);
        let watch = engine.watch(old.read_version(), KeyRange::key("a")).unwrap();
        assert!(watch.wait(Duration::ZERO).unwrap());
    }
}
