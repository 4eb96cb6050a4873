//! Watches, which one thread serves by polling the heads of their partitions.
//!
//! `NOTIFY` would spare that, but it takes one lock for all commits, and not every database has it.
//! The thread sleeps while there are no watches, and looks at once after a commit of this process.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::history::{self, Heads, Reach};
use super::server::Server;
use super::session::Session;
use crate::conflict::KeySet;
use crate::engine::Purpose;
use crate::watch::{Trigger, Wakeups};
use crate::{Error, ErrorKind, KeyRange, Result, Watch};

const PERIOD: Duration = Duration::from_millis(20);

pub(super) struct Poller {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Those that the thread has yet to take over.
    new: Vec<Waiting>,
    is_polling: bool,
    is_due: bool,
    is_closed: bool,
}

struct Waiting {
    keys: KeySet,
    reach: Reach,
    /// The keys had not been written by these heads.
    seen: Heads,
    trigger: Trigger,
}

impl Poller {
    pub(super) fn start(server: Arc<Server>) -> Result<Self> {
        let shared = Arc::<Shared>::default();
        let served = Arc::clone(&shared);
        let thread = std::thread::Builder::new().name("lodger-watches".into());
        let thread = thread.spawn(move || serve(&served, &server)).map_err(Error::no_thread)?;
        Ok(Self { shared, thread: Some(thread) })
    }

    pub(super) fn watch(&self, since: &mut Session, range: KeyRange) -> Result<Watch> {
        let keys = KeySet::new(vec![range.into()]);
        let reach = Reach::of(&keys);
        let (watch, trigger) = Watch::with_trigger();
        let seen = reach.heads(since)?;
        self.shared.state.lock().new.push(Waiting { keys, reach, seen, trigger });
        self.nudge();
        Ok(watch)
    }

    pub(super) fn nudge(&self) {
        let mut state = self.shared.state.lock();
        state.is_due = true;
        if state.is_polling || state.is_closed || !state.new.is_empty() {
            self.shared.changed.notify_one();
        }
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        self.shared.state.lock().is_closed = true;
        self.nudge();
        // A task that the thread wakes may drop the last handle there.
        let other = self.thread.take().filter(|it| it.thread().id() != std::thread::current().id());
        other.map(JoinHandle::join);
    }
}

fn serve(shared: &Shared, server: &Arc<Server>) {
    let mut waiting = Vec::<Waiting>::new();
    let mut state = shared.state.lock();
    loop {
        waiting.append(&mut state.new);
        waiting.retain(|one| one.trigger.is_awaited());
        if state.is_closed {
            drop(state);
            return end_all(&mut waiting, &Error::closed());
        }
        state.is_polling = !waiting.is_empty();
        if !state.is_polling {
            shared.changed.wait_while(&mut state, |state| state.new.is_empty() && !state.is_closed);
            continue;
        }
        state.is_due = false;
        MutexGuard::unlocked(&mut state, || {
            let began = Instant::now();
            let mut session = Session::new(Arc::clone(server), Purpose::Urgent);
            if let Err(error) = poll(&mut session, &mut waiting)
                && session.confirm().err().is_none_or(|error| error.kind() != ErrorKind::Conflict)
            {
                end_all(&mut waiting, &error);
            }
            drop(session);
            // However many watches and commits there are, polling takes at most half the time.
            std::thread::sleep(began.elapsed().min(Duration::from_secs(1)));
        });
        shared.changed.wait_while_for(&mut state, |state| !state.is_due, PERIOD);
    }
}

fn poll(session: &mut Session, waiting: &mut [Waiting]) -> Result<()> {
    session.heads(waiting.iter().flat_map(|one| one.seen.keys().cloned()))?;
    let mut latest = Vec::new();
    let mut changes = Vec::new();
    for (place, one) in waiting.iter().enumerate() {
        let mut heads = session.heads(one.seen.keys().cloned())?;
        heads.append(&mut one.reach.list(session)?);
        for (name, head) in &heads {
            let seen = one.seen.get(name).map_or(0, |seen| seen.version);
            changes
                .extend((seen != head.version).then(|| (place, name.clone(), seen, head.version)));
        }
        latest.push(heads);
    }
    if changes.is_empty() {
        return Ok(());
    }
    let calls = changes.iter().map(|(_, name, seen, _)| history::since(name, *seen));
    let mut wakeups = Wakeups::default();
    for ((place, _, seen, now), rows) in changes.iter().zip(session.trip(calls.collect())?) {
        let one = &mut waiting[*place];
        if history::check(&rows, *seen, *now, &one.keys).is_err() {
            one.trigger.end(Ok(()), &mut wakeups);
        }
    }
    waiting.iter_mut().zip(latest).for_each(|(one, heads)| one.seen = heads);
    Ok(())
}

fn end_all(waiting: &mut Vec<Waiting>, error: &Error) {
    let mut wakeups = Wakeups::default();
    waiting.drain(..).for_each(|mut one| one.trigger.end(Err(error.clone()), &mut wakeups));
}
