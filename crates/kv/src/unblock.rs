//! Async transactions, on tokio's threads for blocking work.
//!
//! A thread can't be stopped from outside, so a dropped future only raises a flag. The thread that
//! runs its work knows the flag, and looks at it whenever a transaction begins or commits.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use tokio::runtime::Handle;

use crate::{Error, ErrorKind, Result};

thread_local! {
    /// The future that this thread is working for, if it is working for one.
    static CALLER: RefCell<Option<Weak<()>>> = const { RefCell::new(None) };
}

/// Runs blocking database calls without blocking the tokio runtime.
///
/// `work` starts when the future is first polled. If it panics, so does the future.
///
/// # Cancellation
///
/// Once the future is dropped, no transaction in `work` begins or starts to commit: both fail with
/// [`Cancelled`](ErrorKind::Cancelled). A commit that has started goes on to its end. So a
/// cancelled transaction happened whole or not at all, and the caller doesn't learn which, unless it
/// had an [idempotency key](crate::Transaction::set_idempotency_key).
pub async fn unblock<T, E>(work: impl FnOnce() -> Result<T, E> + Send + 'static) -> Result<T, E>
where
    T: Send + 'static,
    E: From<Error> + Send + 'static,
{
    let runtime = Handle::try_current().map_err(|error| {
        Error::caused_by(ErrorKind::InvalidArgument, "async calls need a tokio runtime", error)
    })?;
    let waiting = Arc::new(());
    let caller = Arc::downgrade(&waiting);
    let span = tracing::Span::current();
    let task = runtime.spawn_blocking(move || {
        let _working = WorkingFor::start(caller);
        check_awaited()?;
        span.in_scope(work)
    });
    match task.await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(outcome) => outcome,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(error)) => {
            Err(Error::caused_by(ErrorKind::Cancelled, "the runtime is shutting down", error)
                .into())
        }
    }
}

/// Fails if this thread is working for a future that has been dropped.
pub(crate) fn check_awaited() -> Result<()> {
    let dropped = |caller: &RefCell<Option<Weak<()>>>| {
        caller.borrow().as_ref().is_some_and(|caller| caller.strong_count() == 0)
    };
    if CALLER.try_with(dropped) == Ok(true) {
        return Err(Error::new(ErrorKind::Cancelled, "the future for this call was dropped"));
    }
    Ok(())
}

/// Leaves the thread clean for its next task, even after a panic.
struct WorkingFor;

impl WorkingFor {
    fn start(caller: Weak<()>) -> Self {
        CALLER.set(Some(caller));
        Self
    }
}

impl Drop for WorkingFor {
    fn drop(&mut self) {
        CALLER.set(None);
    }
}
