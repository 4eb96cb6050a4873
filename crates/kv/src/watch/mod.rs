//! Waiting for a commit to write into a range.
//!
//! A [`Watch`] is one end of a [`Signal`], and the other end waits in an engine's [`Watchers`]. It
//! holds neither a snapshot nor the database, so it can be kept for any length of time.

mod index;
mod watchers;

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use self::index::Slot;
pub(crate) use self::watchers::{Wakeups, Watchers};
use crate::Result;

/// Fires once, when a commit after a transaction's snapshot has written into a range.
///
/// By then the commit is visible to new transactions. [Wait](Self::wait) for it on a thread, or
/// await it on any executor. If the database closes or stops writing first, it ends with an error.
/// Dropping it cancels it. It also fires if the folder passes to another owner meanwhile.
#[must_use]
pub struct Watch {
    signal: Arc<Signal>,
    /// `None` if it is in no such list.
    registration: Option<(Weak<Watchers>, Slot)>,
}

#[derive(Default)]
struct Signal {
    state: Mutex<State>,
    ended: Condvar,
}

#[derive(Default)]
struct State {
    outcome: Option<Result<()>>,
    task: Option<Waker>,
}

/// The other end of a watch, for an engine that keeps its own list.
pub(crate) struct Trigger(Weak<Signal>);

impl Trigger {
    pub(crate) fn is_awaited(&self) -> bool {
        self.0.strong_count() > 0
    }

    pub(crate) fn end(&mut self, outcome: Result<()>, wakeups: &mut Wakeups) {
        wakeups
            .0
            .extend(std::mem::take(&mut self.0).upgrade().and_then(|signal| signal.end(outcome)));
    }
}

impl Watch {
    pub(crate) fn with_trigger() -> (Self, Trigger) {
        let signal = Arc::<Signal>::default();
        let trigger = Trigger(Arc::downgrade(&signal));
        (Self { signal, registration: None }, trigger)
    }

    /// Makes a watch that has nothing left to wait for.
    pub(crate) fn ended(outcome: Result<()>) -> Self {
        let signal = Arc::<Signal>::default();
        signal.end(outcome);
        Self { signal, registration: None }
    }

    /// Blocks until the watch fires or `timeout` has passed, and returns whether it has fired.
    pub fn wait(&self, timeout: Duration) -> Result<bool> {
        let mut state = self.signal.state.lock();
        self.signal.ended.wait_while_for(&mut state, |state| state.outcome.is_none(), timeout);
        Ok(state.outcome.clone().transpose()?.is_some())
    }
}

impl Future for Watch {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.signal.state.lock();
        if let Some(outcome) = &state.outcome {
            return Poll::Ready(outcome.clone());
        }
        state.task = Some(context.waker().clone());
        Poll::Pending
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some((watchers, slot)) = &self.registration
            && let Some(watchers) = watchers.upgrade()
        {
            watchers.cancel(slot);
        }
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("outcome", &self.signal.state.lock().outcome).finish()
    }
}

impl Signal {
    /// Releases the threads that wait, and returns the task that does.
    fn end(&self, outcome: Result<()>) -> Option<Waker> {
        let mut state = self.state.lock();
        state.outcome = Some(outcome);
        self.ended.notify_all();
        state.task.take()
    }
}
