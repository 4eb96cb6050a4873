//! Keeps a transaction from losing for ever.
//!
//! Optimistic transactions favour the quick: a slow reader of a hot key could never commit. So one
//! that keeps losing *reserves* what it has read, and commits that would write there wait for it.
//! Reservations only delay commits. Whether one conflicts is still for the engine to decide, so
//! nothing here bears on correctness.
//!
//! - Each reservation, and each commit that has none, takes a ticket and waits only for lower
//!   tickets. So there is no cycle, and the oldest reservation can lose only to the commits that
//!   were already under way, or on keys that it hadn't read before, which it then reserves too.
//! - The holder's code might itself wait for a commit that waits for it. So its own thread is never
//!   held up, and a reservation lapses while an attempt takes far longer than the earlier ones did.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::conflict::KeySet;

#[derive(Default)]
pub(crate) struct Reservations {
    state: Mutex<State>,
    changed: Condvar,
    /// How many are held, so that commits needn't take the lock while there are none.
    count: AtomicUsize,
}

#[derive(Default)]
struct State {
    /// By ticket.
    held: BTreeMap<u64, Claim>,
    next_ticket: u64,
}

struct Claim {
    keys: KeySet,
    holder: Holder,
    /// `None` while the holder waits for its turn.
    lapses: Option<Instant>,
}

/// Whoever is never held up by a reservation, since it is their own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Holder {
    Thread(ThreadId),
    /// Another process, which puts its own threads in order.
    Guest(u64),
}

impl Holder {
    pub(crate) fn this_thread() -> Self {
        Self::Thread(thread::current().id())
    }
}

/// A place in the line, which is given up on drop.
pub(crate) struct Reservation<'a> {
    all: &'a Reservations,
    ticket: u64,
}

impl Reservations {
    /// Joins the line, with no keys yet.
    pub(crate) fn join(&self, holder: Holder) -> Reservation<'_> {
        let mut state = self.state.lock();
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        let claim = Claim { keys: KeySet::default(), holder, lapses: None };
        state.held.insert(ticket, claim);
        self.count.fetch_add(1, Relaxed);
        Reservation { all: self, ticket }
    }

    /// Waits until a commit may write the keys that `writes` returns.
    pub(crate) fn admit(&self, writer: impl FnOnce() -> Holder, writes: impl FnOnce() -> KeySet) {
        if self.count.load(Relaxed) > 0 {
            let writes = writes();
            let mut state = self.state.lock();
            let newest = state.next_ticket;
            self.wait_for_elders(&mut state, writer(), newest, &writes);
        }
    }

    /// Waits until no reservation before `ticket` has any of `keys`.
    fn wait_for_elders(
        &self,
        state: &mut MutexGuard<'_, State>,
        me: Holder,
        ticket: u64,
        keys: &KeySet,
    ) {
        // A thread goes by the oldest ticket that it holds, also in a transaction inside another.
        loop {
            let now = Instant::now();
            let claims = state.held.range(..ticket).map(|(_, claim)| claim);
            let elder = claims.take_while(|claim| claim.holder != me).find(|claim| {
                claim.lapses.is_none_or(|at| at > now) && claim.keys.common_key(keys).is_some()
            });
            match elder.map(|claim| claim.lapses) {
                None => return,
                Some(None) => self.changed.wait(state),
                Some(Some(lapses)) => drop(self.changed.wait_until(state, lapses)),
            }
        }
    }
}

impl Reservation<'_> {
    /// Reserves `reads` too, and waits for its turn. The attempt that follows has `time` to commit.
    /// Returns all that is reserved by now.
    pub(crate) fn extend(&self, reads: &KeySet, time: Duration) -> KeySet {
        let mut state = self.all.state.lock();
        let Some(claim) = state.held.get_mut(&self.ticket) else { return reads.clone() };
        let holder = claim.holder;
        let keys = claim.keys.union(reads);
        claim.keys = keys.clone();
        claim.lapses = None;
        self.all.wait_for_elders(&mut state, holder, self.ticket, &keys);
        state
            .held
            .entry(self.ticket)
            .and_modify(|claim| claim.lapses = Some(Instant::now() + time));
        self.all.changed.notify_all();
        keys
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.all.state.lock().held.remove(&self.ticket);
        self.all.count.fetch_sub(1, Relaxed);
        self.all.changed.notify_all();
    }
}
