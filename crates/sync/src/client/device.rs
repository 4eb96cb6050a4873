//! The handle of a store that syncs in the background, and what it reports.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::thread::JoinHandle;
use std::time::Duration;

use lodger::unstable::sync::{Session, Totals};
use lodger::{Error, ErrorKind, RecordStore, Result};

use super::http::Http;
use super::worker::{Inbox, Shared, Worker};

/// Keeps a store in step with its server. Dropping it stops that at once, and loses nothing.
///
/// Its futures work on any executor.
#[must_use = "sync stops when this is dropped"]
pub struct Device {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

/// How a sync is getting on. The counts are since it began.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// What it is doing.
    pub state: State,
    /// Records with edits that the server lacks, as of the last attempt. Once it is in step, those wait
    /// for the server's schema to be upgraded.
    pub unsent: u64,
    /// Edits that the server has taken.
    pub pushed: u64,
    /// Records that the server's changes have altered here.
    pub pulled: u64,
    /// [Conflicts](lodger::Reader::conflicts) that were listed.
    pub conflicts: u64,
    /// Why it is retrying, or has stopped.
    pub error: Option<Error>,
}

/// What a sync is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It is sending or receiving.
    Syncing,
    /// It has nothing to do, and listens for changes.
    InStep,
    /// Its last attempt has failed, as it does offline. It tries again by itself, within 30 seconds.
    Retrying,
    /// It can't go on, since the server's store or its own has been deleted.
    Stopped,
}

impl Device {
    pub(super) fn start(store: RecordStore, session: Session, http: Http) -> Result<Self> {
        let shared = Arc::new(Shared::new(Status::at_start(&store)?));
        let worker = Worker::new(store, session, http, Arc::clone(&shared));
        Ok(Self { shared, thread: Some(super::worker::spawn(move || worker.run())?) })
    }

    /// Returns how it is getting on.
    pub fn status(&self) -> Status {
        self.shared.inbox.lock().status.clone()
    }

    /// Returns the status once that differs from `known`, or after `timeout`.
    pub fn wait_for_change(&self, known: &Status, timeout: Duration) -> Status {
        self.shared.wait(timeout, |inbox| inbox.status != *known).status.clone()
    }

    /// Like [`wait_for_change`](Self::wait_for_change), as a future.
    pub async fn changed(&self, known: &Status) -> Status {
        self.until(|inbox| (inbox.status != *known).then(|| inbox.status.clone())).await
    }

    /// Syncs now, without waiting for the next retry. It returns once the store is in step with all that
    /// either side had before the call, or with the error of that attempt.
    pub fn sync_now(&self, timeout: Duration) -> Result<Status> {
        let request = self.request();
        let outcome =
            self.shared.wait(timeout, |inbox| inbox.outcome(request).is_some()).outcome(request);
        outcome.unwrap_or_else(|| {
            Err(Error::new(ErrorKind::Unavailable, "the sync is still under way"))
        })
    }

    /// Like [`sync_now`](Self::sync_now), as a future.
    pub async fn synced(&self) -> Result<Status> {
        let request = self.request();
        self.until(|inbox| inbox.outcome(request)).await
    }

    fn request(&self) -> u64 {
        self.shared.tell(|inbox| {
            inbox.requested += 1;
            inbox.requested
        })
    }

    async fn until<T>(&self, mut ready: impl FnMut(&Inbox) -> Option<T>) -> T {
        let poll = |context: &mut std::task::Context<'_>| {
            let mut inbox = self.shared.inbox.lock();
            let value = ready(&inbox);
            if value.is_none() && !inbox.tasks.iter().any(|task| task.will_wake(context.waker())) {
                inbox.tasks.push(context.waker().clone());
            }
            value.map_or(Poll::Pending, Poll::Ready)
        };
        poll_fn(poll).await
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.shared.tell(|inbox| inbox.is_stopped = true);
        drop(self.thread.take().map(JoinHandle::join));
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.status()).finish()
    }
}

impl Status {
    pub(super) fn at_start(store: &RecordStore) -> Result<Self> {
        let unsent = store.read(|tx| tx.unsent())?;
        Ok(Self { state: State::Syncing, unsent, pushed: 0, pulled: 0, conflicts: 0, error: None })
    }

    pub(super) fn count(&mut self, totals: Totals) {
        self.unsent = self.unsent.saturating_sub(totals.pushed - self.pushed);
        Totals { pushed: self.pushed, pulled: self.pulled, conflicts: self.conflicts } = totals;
    }

    /// Ends a round that has succeeded.
    pub(super) fn settle(&mut self, store: &RecordStore, session: &Session) -> Result<()> {
        self.count(session.totals());
        self.unsent = store.read(|tx| tx.unsent())?;
        self.state = State::InStep;
        self.error = None;
        Ok(())
    }
}

/// Errors are compared by their text.
impl PartialEq for Status {
    fn eq(&self, other: &Self) -> bool {
        let facts = |it: &Self| {
            (
                it.state,
                it.unsent,
                it.pushed,
                it.pulled,
                it.conflicts,
                it.error.as_ref().map(Error::to_string),
            )
        };
        facts(self) == facts(other)
    }
}
