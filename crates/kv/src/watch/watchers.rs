//! The watches that are waiting, and finding those that a commit wakes.

use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

use super::index::{RangeIndex, Slot};
use super::{Signal, Watch};
use crate::conflict::KeySet;
use crate::{Error, KeyRange};

/// The watches that are waiting for an engine's commits.
#[derive(Default)]
pub(crate) struct Watchers(Mutex<State>);

#[derive(Default)]
struct State {
    waiting: RangeIndex<Arc<Signal>>,
    /// Why no more commits will come, if none will.
    closed: Option<Error>,
}

/// Tasks that are woken when this is dropped. Waking runs foreign code, so hold no lock by then.
#[derive(Default)]
pub(crate) struct Wakeups(pub(super) Vec<Waker>);

impl Watchers {
    /// Returns a watch for the commits that are announced from now on.
    pub(crate) fn register(self: &Arc<Self>, range: KeyRange) -> Watch {
        let mut state = self.0.lock();
        if let Some(reason) = &state.closed {
            return Watch::ended(Err(reason.clone()));
        }
        let signal = Arc::<Signal>::default();
        let slot = state.waiting.insert(range, Arc::clone(&signal));
        Watch { signal, registration: Some((Arc::downgrade(self), slot)) }
    }

    /// Fires the watches on what a commit wrote. The commit must be visible already.
    pub(crate) fn announce(&self, written: &KeySet, wakeups: &mut Wakeups) {
        let due = self.0.lock().waiting.take_meeting(written);
        wakeups.0.extend(due.iter().filter_map(|signal| signal.end(Ok(()))));
    }

    /// Ends every watch, present and future, with `reason`.
    pub(crate) fn close(&self, reason: Error, wakeups: &mut Wakeups) {
        let mut state = self.0.lock();
        let waiting = state.waiting.take_all();
        wakeups.0.extend(waiting.filter_map(|signal| signal.end(Err(reason.clone()))));
        state.closed = Some(reason);
    }

    pub(super) fn cancel(&self, slot: &Slot) {
        self.0.lock().waiting.remove(slot);
    }
}

impl Drop for Wakeups {
    fn drop(&mut self) {
        self.0.drain(..).for_each(Waker::wake);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_watch_leaves_nothing_behind() {
        let watchers = Arc::<Watchers>::default();
        let _kept = watchers.register((b"a"..b"c").into());
        drop(watchers.register((b"a"..b"c").into()));
        assert_eq!(watchers.0.lock().waiting.take_all().count(), 1);
    }
}
