//! The process that has the folder's lock: letting guests in, and sending them away when it closes.
//!
//! Until a guest connects, all that this costs is a thread that sleeps. It listens from just after it takes
//! the lock until just before it gives that up, so that guests can tell a long recovery from a process
//! that will never answer.

use std::cell::Cell;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::dialer::Dialer;
use super::messages::{Admission, Greeting, PROTOCOL};
use super::service::{self, Host};
use super::socket::{Arrivals, Connection, Listener, Stream};
use crate::Result;
use crate::engine::Context;
use crate::engine::fjall::{FjallEngine, Folder};

/// Each takes a thread and a file descriptor, of which the engine needs its share.
const MOST_CONNECTIONS: usize = 256;

/// How long a close lets guests finish the transactions that they have open.
const GRACE: Duration = Duration::from_secs(1);

thread_local! {
    /// Whether this thread serves a guest.
    static HAS_SEAT: Cell<bool> = const { Cell::new(false) };
}

/// The fields are dropped in this order: the engine closes, the socket goes, and the lock is released.
pub(super) struct Owner {
    host: Arc<Host>,
    door: Option<Door>,
    _folder: Arc<Folder>,
}

struct Door {
    lobby: Arc<Lobby>,
    _listener: Listener,
}

#[derive(Default)]
struct Lobby {
    state: Mutex<State>,
    emptied: Condvar,
}

#[derive(Default)]
struct State {
    /// `None` while the engine opens and closes.
    host: Option<Arc<Host>>,
    connections: HashMap<u64, Stream>,
    next_id: u64,
    is_shut: bool,
}

/// What the thread for one connection holds. The host comes first, so that an empty lobby means that no
/// thread has the engine.
struct Visit {
    host: Arc<Host>,
    _seat: Seat,
}

struct Seat {
    lobby: Arc<Lobby>,
    id: u64,
}

impl Owner {
    pub(super) fn open(folder: Folder, dialer: &Dialer, context: &Context) -> Result<Self> {
        let folder = Arc::new(folder);
        let door = if context.options.is_exclusive { None } else { Door::open(dialer.folder()) };
        let engine =
            FjallEngine::open(Arc::clone(&folder), &context.options, Arc::clone(&context.meter))?;
        let host = Arc::new(Host::new(engine, dialer.process, context));
        if let Some(door) = &door {
            door.lobby.state.lock().host = Some(Arc::clone(&host));
        }
        Ok(Self { host, door, _folder: folder })
    }

    pub(super) fn engine(&self) -> &FjallEngine {
        &self.host.engine
    }

    pub(super) fn has_guests(&self) -> bool {
        self.host.has_guests()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // A guest's commit has woken a task that held the last handle. This thread can't wait for itself.
        if HAS_SEAT.replace(false) {
            let host = Arc::clone(&self.host);
            let rest = Self { host, door: self.door.take(), _folder: Arc::clone(&self._folder) };
            drop(thread::Builder::new().name("lodger-close".into()).spawn(move || drop(rest)));
        }
        let Some(Door { lobby, .. }) = &self.door else { return };
        lobby.state.lock().host = None;
        self.host.is_closing.store(true, SeqCst);

        let began = Instant::now();
        while self.host.open_snapshots.load(SeqCst) > 0 && began.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(1));
        }
        let mut state = lobby.state.lock();
        state.connections.values().for_each(Stream::hang_up);
        lobby.emptied.wait_while(&mut state, |state| !state.connections.is_empty());
    }
}

impl Door {
    /// Some file systems have no sockets. The database then works as an exclusive one.
    fn open(folder: &Path) -> Option<Self> {
        let open = || -> std::io::Result<Self> {
            let listener = Listener::bind(folder)?;
            let lobby = Arc::<Lobby>::default();
            let arrivals = listener.arrivals();
            let theirs = Arc::clone(&lobby);
            thread::Builder::new()
                .name("lodger-door".into())
                .spawn(move || theirs.admit_all(&arrivals))?;
            Ok(Self { lobby, _listener: listener })
        };
        open()
            .inspect_err(
                |error| tracing::warn!(%error, "other processes can't open this folder meanwhile"),
            )
            .ok()
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.lobby.state.lock().is_shut = true;
    }
}

impl Lobby {
    fn admit_all(self: &Arc<Self>, arrivals: &Arrivals) {
        loop {
            let arrival = arrivals.next();
            if self.state.lock().is_shut {
                return;
            }
            match arrival {
                Ok(connection) => self.admit(connection),
                // The process may be out of file descriptors for a moment.
                Err(_) => thread::sleep(Duration::from_millis(10)),
            }
        }
    }

    fn admit(self: &Arc<Self>, connection: Connection) {
        let visit = self.seat(connection.stream());
        let admission = visit.as_ref().err().copied().unwrap_or(Admission::Ready);
        let greeting = Greeting {
            protocol: PROTOCOL,
            release: env!("CARGO_PKG_VERSION").to_owned(),
            admission,
        };
        if let (Ok(()), Ok(visit)) = (connection.stream().post(&greeting), visit) {
            let serve = move || visit.serve(connection);
            if let Err(error) = thread::Builder::new().name("lodger-host".into()).spawn(serve) {
                tracing::warn!(%error, "can't start a thread for a guest");
            }
        }
    }

    fn seat(self: &Arc<Self>, stream: &Stream) -> Result<Visit, Admission> {
        let mut state = self.state.lock();
        if state.connections.len() >= MOST_CONNECTIONS && state.host.is_some() {
            return Err(Admission::Full);
        }
        let host = state.host.clone().ok_or(Admission::Busy)?;
        let id = state.next_id;
        state.next_id += 1;
        state.connections.insert(id, stream.clone());
        Ok(Visit { host, _seat: Seat { lobby: Arc::clone(self), id } })
    }
}

impl Visit {
    fn serve(self, connection: Connection) {
        HAS_SEAT.set(true);
        service::serve(&self.host, connection);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.lobby.state.lock().connections.remove(&self.id);
        self.lobby.emptied.notify_all();
    }
}
