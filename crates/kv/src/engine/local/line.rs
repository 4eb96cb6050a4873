//! The one connection that a guest keeps for as long as it has an owner. It carries the news that
//! watches have fired, and by breaking, the news that the other side has gone.
//!
//! The guest asks, and the owner answers once some watches have fired. So there is never more than one
//! short message on its way, which a commit can send without waiting, whatever state the guest is in.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::dialer::Dialer;
use super::messages::{Call, Outcome, Request, WatchRequest};
use super::socket::{Break, Connection, Stream};
use super::unique_id;
use crate::watch::{Trigger, Wakeups};
use crate::{Error, ErrorKind, Result, Watch};

/// Their ids fit the smallest buffer that a system gives a socket.
const FIRED_AT_ONCE: usize = 256;

const MOST_WATCHES: usize = 1_000_000;

/// How long a new watch waits for a line, which keeps its caller from spinning while there is none.
const TIME_TO_RECONNECT: Duration = Duration::from_millis(100);

/// The guest's end.
pub(super) struct Line {
    id: u64,
    connection: Connection,
}

/// A guest's watches.
#[derive(Default)]
pub(super) struct Watches {
    state: Mutex<Waiting>,
    attached: Condvar,
}

#[derive(Default)]
struct Waiting {
    line: Option<(u64, Stream)>,
    triggers: HashMap<u64, Trigger>,
    next_id: u64,
    /// How many there were after the dropped ones were last taken out.
    kept: usize,
    is_closed: bool,
}

/// The owner's end.
pub(super) struct Relay(Mutex<Relayed>);

struct Relayed {
    stream: Stream,
    watches: HashMap<u64, Watch>,
    fired: Vec<u64>,
    is_asked: bool,
}

struct Alarm {
    relay: Weak<Relay>,
    id: u64,
}

impl Line {
    /// Returns `None` if there is no owner.
    pub(super) fn open(dialer: &Dialer) -> Result<Option<Self>> {
        let Some(mut connection) = dialer.connect()? else { return Ok(None) };
        let id = unique_id();
        match dialer.exchange::<Outcome<()>>(&mut connection, &Request::<Call>::OpenLine(id), None)
        {
            Ok(outcome) => Ok(outcome.map(|()| Some(Self { id, connection }))?),
            Err(Break::HungUp) => Ok(None),
            Err(Break::Failed(error)) => Err(error),
        }
    }

    fn next_fired(&mut self) -> Result<Vec<u64>, Break> {
        self.connection.stream().post(&())?;
        self.connection.receive_whenever()
    }
}

impl Watches {
    pub(super) fn attach(&self, line: &Line) {
        let mut state = self.state.lock();
        if state.is_closed {
            line.connection.stream().hang_up();
        }
        state.line = Some((line.id, line.connection.stream().clone()));
        self.attached.notify_all();
    }

    /// Fires watches as the owner says, until the line breaks, and then fires the rest.
    pub(super) fn follow(&self, mut line: Line) {
        while let Ok(fired) = line.next_fired() {
            let mut wakeups = Wakeups::default();
            let mut state = self.state.lock();
            for mut trigger in fired.iter().filter_map(|id| state.triggers.remove(id)) {
                trigger.end(Ok(()), &mut wakeups);
            }
        }
        self.detach(&Ok(()));
    }

    /// Returns a watch, and what the owner has to be told of it. Returns `None` if there is no line.
    pub(super) fn add(&self) -> Option<(Watch, WatchRequest)> {
        let mut state = self.state.lock();
        self.attached.wait_while_for(&mut state, |state| state.line.is_none(), TIME_TO_RECONNECT);
        let line = state.line.as_ref()?.0;
        let mut dropped = Vec::new();
        if state.triggers.len() > state.kept + state.kept / 4 + 16 {
            dropped.extend(state.triggers.extract_if(|_, it| !it.is_awaited()).map(|(id, _)| id));
            state.kept = state.triggers.len();
        }
        let id = state.next_id;
        state.next_id += 1;
        let (watch, trigger) = Watch::with_trigger();
        state.triggers.insert(id, trigger);
        Some((watch, WatchRequest { line, id, dropped }))
    }

    pub(super) fn close(&self) {
        self.state.lock().is_closed = true;
        self.detach(&Err(Error::closed()));
    }

    fn detach(&self, outcome: &Result<()>) {
        let mut wakeups = Wakeups::default();
        let mut state = self.state.lock();
        state
            .triggers
            .drain()
            .for_each(|(_, mut trigger)| trigger.end(outcome.clone(), &mut wakeups));
        state.line.take().into_iter().for_each(|(_, stream)| stream.hang_up());
    }
}

impl Relay {
    pub(super) fn new(stream: Stream) -> Self {
        Self(Mutex::new(Relayed {
            stream,
            watches: HashMap::new(),
            fired: Vec::new(),
            is_asked: false,
        }))
    }

    /// Returns when the line breaks.
    pub(super) fn serve(&self, connection: &mut Connection) {
        while connection.receive_whenever::<()>().is_ok() {
            let mut state = self.0.lock();
            state.is_asked = true;
            state.report();
        }
    }

    /// Returns whether the watch is still waiting. If so, the guest will hear when it ends.
    pub(super) fn add(self: &Arc<Self>, request: &WatchRequest, mut watch: Watch) -> Result<bool> {
        let mut state = self.0.lock();
        request.dropped.iter().for_each(|id| drop(state.watches.remove(id)));
        if state.watches.len() >= MOST_WATCHES {
            let message =
                format!("a process can have {MOST_WATCHES} watches on a folder that another owns");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let waker = Waker::from(Arc::new(Alarm { relay: Arc::downgrade(self), id: request.id }));
        match Pin::new(&mut watch).poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(outcome) => outcome.map(|()| false),
            Poll::Pending => {
                state.watches.insert(request.id, watch);
                Ok(true)
            }
        }
    }
}

impl Relayed {
    fn report(&mut self) {
        if !self.is_asked || self.fired.is_empty() {
            return;
        }
        self.is_asked = false;
        let fired = self.fired.split_off(self.fired.len().saturating_sub(FIRED_AT_ONCE));
        fired.iter().for_each(|id| drop(self.watches.remove(id)));
        if self.stream.post(&fired).is_err() {
            self.stream.hang_up();
        }
    }
}

impl Wake for Alarm {
    /// A watch that ends with an error is reported as fired. The guest's next one gets the error.
    fn wake(self: Arc<Self>) {
        if let Some(relay) = self.relay.upgrade() {
            let mut state = relay.0.lock();
            state.fired.push(self.id);
            state.report();
        }
    }
}
