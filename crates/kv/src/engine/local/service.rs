//! The owner's thread for one connection of a guest.
//!
//! A guest can stall at any moment, and must cost the owner no more for it than a backup does. So nothing
//! here holds a lock while it waits for the guest, and whatever else it holds has a limit:
//!
//! | It holds | Until |
//! |---|---|
//! | A snapshot, which keeps later writes in memory | Those reach [`MOST_LAG`]. It then keeps only its own moment |
//! | That moment, and so its files | Its transaction has expired, or the guest has been silent for [`LONGEST_SILENCE`] |
//! | A reservation, for which other commits wait | [`LONGEST_RESERVATION`] |
//! | An answer, of about [`ANSWER_BYTES`] | It is sent |

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

use super::line::Relay;
use super::messages::{
    Begin, Call, Commit, Failure, FileDamage, Found, Keys, Range, Reply, Request, Scan,
    WatchRequest, check_key,
};
use super::socket::{Break, Connection};
use crate::conflict::KeySet;
use crate::engine::fjall::{FjallEngine, FjallSnapshot};
use crate::engine::{CommitRequest, Context, Engine, ScanRequest, Snapshot};
use crate::reservation::{Holder, Reservation, Reservations};
use crate::{Bytes, Error, ErrorKind, Result};

const MOST_LAG: u64 = 32 << 20;
const LONGEST_SILENCE: Duration = Duration::from_secs(3600);
const LONGEST_RESERVATION: Duration = Duration::from_secs(1);
const ANSWER_BYTES: usize = 4 << 20;

/// How long a connection with no snapshot is kept.
const LONGEST_IDLE: Duration = Duration::from_secs(10);

/// What the threads for all connections share.
pub(super) struct Host {
    pub(super) engine: FjallEngine,
    reservations: Arc<Reservations>,
    /// This very process, which is still its own guest for the snapshots from before a takeover.
    process: u64,
    relays: Mutex<HashMap<u64, Arc<Relay>>>,
    pub(super) open_snapshots: AtomicUsize,
    /// Once it is set, no snapshot is begun, and work on the files is given up.
    pub(super) is_closing: Arc<AtomicBool>,
}

struct Service<'h> {
    host: &'h Host,
    connection: Connection,
    held: Option<Held<'h>>,
}

/// A guest's snapshot.
struct Held<'h> {
    host: &'h Host,
    /// `None` for this very process, whose threads have already waited for their turn.
    guest: Option<Holder>,
    snapshot: Arc<FjallSnapshot>,
    is_detached: bool,
    expires: Option<Instant>,
    _reservation: Option<Reservation<'h>>,
}

/// Answers requests until either side hangs up.
pub(super) fn serve(host: &Host, connection: Connection) {
    let mut service = Service { host, connection, held: None };
    while service.answer_next().is_ok() {}
}

impl Host {
    pub(super) fn new(engine: FjallEngine, process: u64, context: &Context) -> Self {
        Self {
            engine,
            reservations: Arc::clone(&context.reservations),
            process,
            relays: Mutex::default(),
            open_snapshots: AtomicUsize::new(0),
            is_closing: Arc::default(),
        }
    }

    pub(super) fn has_guests(&self) -> bool {
        !self.relays.lock().is_empty()
    }

    fn check_open(&self) -> Result<(), Break> {
        if self.is_closing.load(SeqCst) { Err(Break::HungUp) } else { Ok(()) }
    }
}

impl Service<'_> {
    fn answer_next(&mut self) -> Result<(), Break> {
        let Host { engine, is_closing, .. } = self.host;
        match self.connection.receive(&mut |waited| keep_waiting(&mut self.held, waited))? {
            Request::Call(begin, call) => self.answer_call(begin, call),
            Request::End => {
                self.held = None;
                Ok(())
            }
            Request::Flush => self.report(engine.flush()),
            Request::Compact => self.report(engine.compact_until(is_closing)),
            Request::Erase { patience } => self.report(engine.erase(patience, is_closing)),
            Request::DiskBytes => self.report(engine.disk_bytes()),
            Request::VerifyFiles => {
                let found = engine.verify_files_until(is_closing);
                self.report(
                    found.map(|found| Vec::from_iter(found.into_iter().map(FileDamage::from))),
                )
            }
            Request::OpenLine(id) => {
                let relay = Arc::new(Relay::new(self.connection.stream().clone()));
                self.host.relays.lock().insert(id, Arc::clone(&relay));
                if self.report(Ok(())).is_ok() {
                    relay.serve(&mut self.connection);
                }
                self.host.relays.lock().remove(&id);
                Err(Break::HungUp)
            }
        }
    }

    fn answer_call(&mut self, begin: Option<Begin>, call: Call) -> Result<(), Break> {
        if let Some(begin) = begin {
            let resumes = begin.resumes;
            let held = Held::begin(self.host, begin)?;
            if resumes.is_some_and(|version| version != held.snapshot.version) {
                drop(held);
                return self.send(&Reply::<()>::Overtaken);
            }
            self.held = Some(held);
        }
        let held = self.held.as_mut().ok_or(Break::HungUp)?;
        held.limit_memory();
        let version = held.snapshot.version;
        match call {
            Call::Read { keys, scans, is_last } => {
                let asked = keys.len() + scans.len();
                let found = held.read(&keys, scans);
                let is_whole =
                    found.as_ref().is_ok_and(|it| it.values.len() + it.batches.len() == asked);
                // The snapshot outlives the answer, so that a close doesn't hang up before that.
                let sent = self.reply(version, found);
                self.held.take_if(|_| is_last && is_whole);
                sent
            }
            Call::Includes(earlier) => {
                let is_included = held.snapshot.includes(&[], earlier);
                self.reply(version, is_included)
            }
            Call::Gaps => {
                let gaps = held.snapshot.gaps(&[]);
                self.reply(version, gaps)
            }
            Call::Watch(request, range) => {
                let is_waiting = held.watch(&request, range);
                self.reply(version, is_waiting)
            }
            Call::Commit(commit) => {
                let committed = held.commit(commit);
                let sent = self.reply(version, committed);
                self.held = None;
                sent
            }
        }
    }

    fn reply<T: Serialize>(&mut self, version: u64, outcome: Result<T>) -> Result<(), Break> {
        self.send(&Reply::Answered { version, outcome: outcome.map_err(Failure::from) })
    }

    /// Work that a close has cut off is left for the next owner.
    fn report<T: Serialize>(&mut self, outcome: Result<T>) -> Result<(), Break> {
        self.host.check_open()?;
        self.send(&outcome.map_err(Failure::from))
    }

    fn send(&mut self, answer: &impl Serialize) -> Result<(), Break> {
        self.connection.stream().send(answer, &mut |waited| keep_waiting(&mut self.held, waited))
    }
}

fn keep_waiting(held: &mut Option<Held<'_>>, waited: Duration) -> Result<()> {
    held.iter_mut().for_each(Held::limit_memory);
    let limit = if held.is_some() { LONGEST_SILENCE } else { LONGEST_IDLE };
    let expires = held.as_ref().and_then(|held| held.expires);
    if waited < limit && expires.is_none_or(|time| Instant::now() < time) {
        Ok(())
    } else {
        Err(Error::new(ErrorKind::Expired, "the guest is silent"))
    }
}

impl<'h> Held<'h> {
    fn begin(host: &'h Host, begin: Begin) -> Result<Self, Break> {
        host.check_open()?;
        let guest = (begin.guest != host.process).then_some(Holder::Guest(begin.guest));
        let reservation = guest.zip(begin.reserves).map(|(guest, (keys, time))| {
            let reservation = host.reservations.join(guest);
            reservation.extend(&KeySet::new(Keys::spans(keys)), time.min(LONGEST_RESERVATION));
            // Otherwise a commit that is under way would beat this attempt too. A failure shows at its own.
            drop(host.engine.commit_nothing());
            reservation
        });
        host.open_snapshots.fetch_add(1, SeqCst);
        let snapshot = host.engine.latest();
        let expires = begin.max_age.and_then(|age| Instant::now().checked_add(age));
        let mut held =
            Self { host, guest, snapshot, is_detached: false, expires, _reservation: reservation };
        if begin.max_age.is_none() {
            held.detach();
        }
        // A close may have begun meanwhile, and found no snapshot to wait for.
        host.check_open().map(|()| held)
    }

    /// A transaction that is detached can read on, but conflicts if it has read anything and commits.
    fn limit_memory(&mut self) {
        let lag = self.host.engine.latest().written_bytes - self.snapshot.written_bytes;
        if lag > MOST_LAG && !self.is_detached {
            self.detach();
        }
    }

    fn detach(&mut self) {
        self.snapshot = Arc::new(self.snapshot.detach());
        self.is_detached = true;
    }

    fn read(&self, keys: &[Bytes], scans: Vec<Scan>) -> Result<Found> {
        let mut found = Found::default();
        let mut bytes = 0;
        for key in keys {
            if bytes > ANSWER_BYTES {
                return Ok(found);
            }
            check_key(key)?;
            let value = self.snapshot.get(key)?;
            bytes += value.as_ref().map_or(0, |value| value.len());
            found.values.push(value);
        }
        for scan in scans {
            if bytes > ANSWER_BYTES {
                break;
            }
            let ScanRequest { range, reverse, limit } = scan.try_into()?;
            let batch = self.snapshot.scan(&range, reverse, limit)?;
            bytes += batch.bytes();
            found.batches.push(batch);
        }
        Ok(found)
    }

    /// Without the guest's line, which has broken, the watch counts as fired.
    fn watch(&self, request: &WatchRequest, range: Range) -> Result<bool> {
        let Some(relay) = self.host.relays.lock().get(&request.line).cloned() else {
            return Ok(false);
        };
        relay.add(request, self.host.engine.watch(&*self.snapshot, range.try_into()?)?)
    }

    fn commit(&self, commit: Commit) -> Result<u64> {
        let request = CommitRequest::try_from(commit)?;
        if let Some(guest) = self.guest {
            self.host.reservations.admit(|| guest, || request.writes());
        }
        self.host.engine.commit(&*self.snapshot, request)
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.host.open_snapshots.fetch_sub(1, SeqCst);
    }
}
