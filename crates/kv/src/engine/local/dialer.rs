//! Reaching the owner, and telling one that is slow from one that has stopped.
//!
//! No request has a time limit, since a compaction can take an hour. A guest that has waited for a
//! while opens another connection instead. If that is greeted, the owner is alive.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::messages::{Admission, Greeting, PROTOCOL};
use super::socket::{Break, Connection};
use super::unique_id;
use crate::engine::fjall::failed;
use crate::{Error, ErrorKind, Result};

/// Between two tries to reach an owner.
pub(super) const PAUSE: Duration = Duration::from_millis(3);

/// How long a guest waits for an answer before it looks for a sign of life.
const DOUBT: Duration = Duration::from_millis(500);

pub(super) struct Dialer {
    /// A whole path, since the process may change its working folder.
    folder: PathBuf,
    /// What owners know this process by.
    pub(super) process: u64,
    pub(super) timeout: Duration,
    last_greeted: Mutex<Instant>,
    is_closed: Mutex<bool>,
    closed: Condvar,
}

impl Dialer {
    pub(super) fn new(folder: &Path, timeout: Duration) -> Result<Self> {
        if folder.as_os_str().is_empty() {
            return Err(Error::invalid("the path of the database is empty"));
        }
        let folder = std::path::absolute(folder).map_err(|error| failed(folder, error))?;
        Ok(Self {
            folder,
            process: unique_id(),
            timeout,
            last_greeted: Mutex::new(Instant::now()),
            is_closed: Mutex::new(false),
            closed: Condvar::new(),
        })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Waits for an owner that is opening or closing the folder. Returns `None` if nobody listens.
    pub(super) fn connect(&self) -> Result<Option<Connection>> {
        let mut full_since = None;
        loop {
            match self.dial()? {
                None => return Ok(None),
                Some((Admission::Ready, connection)) => return Ok(Some(connection)),
                Some((Admission::Busy, _)) => {}
                Some((Admission::Full, _)) => {
                    if full_since.get_or_insert_with(Instant::now).elapsed() > self.timeout {
                        return Err(self.unavailable("has no connection to spare"));
                    }
                }
            }
            self.pause(PAUSE)?;
        }
    }

    /// Returns how long no owner has greeted this process, counting from `since` at the earliest. Owners
    /// can come and go so fast that none has time for more than that.
    pub(super) fn silence(&self, since: Instant) -> Duration {
        since.max(*self.last_greeted.lock()).elapsed()
    }

    /// Sends a request and returns its answer. It gives up with `Cancelled` once `stop` is set.
    pub(super) fn exchange<T: DeserializeOwned>(
        &self,
        connection: &mut Connection,
        request: &impl Serialize,
        stop: Option<&AtomicBool>,
    ) -> Result<T, Break> {
        connection.stream().send(request, &mut self.patience(stop))?;
        connection.receive(&mut self.patience(stop))
    }

    /// Sleeps, and fails as soon as the database is closed.
    pub(super) fn pause(&self, time: Duration) -> Result<()> {
        let mut is_closed = self.is_closed.lock();
        self.closed.wait_while_for(&mut is_closed, |is_closed| !*is_closed, time);
        if *is_closed { Err(Error::closed()) } else { Ok(()) }
    }

    pub(super) fn close(&self) {
        *self.is_closed.lock() = true;
        self.closed.notify_all();
    }

    pub(super) fn is_closed(&self) -> bool {
        *self.is_closed.lock()
    }

    pub(super) fn unavailable(&self, state: &str) -> Error {
        let message =
            format!("the process that has the database at {} open {state}", self.folder.display());
        Error::new(ErrorKind::Unavailable, message)
    }

    fn timed_out(&self) -> Error {
        self.unavailable(&format!(
            "has not answered for {:?}; if it is stopped, let it go on or end it",
            self.timeout
        ))
    }

    fn patience<'a>(
        &'a self,
        stop: Option<&'a AtomicBool>,
    ) -> impl FnMut(Duration) -> Result<()> + 'a {
        let mut last_sign = Duration::ZERO;
        move |waited| {
            if stop.is_some_and(|stop| stop.load(Relaxed)) {
                return Err(Error::closed());
            }
            let silence = waited.saturating_sub(last_sign);
            if silence >= DOUBT && self.dial()?.is_some() {
                last_sign = waited;
            } else if silence > DOUBT.saturating_add(self.timeout) {
                return Err(self.timed_out());
            }
            Ok(())
        }
    }

    /// Returns `None` if nobody listens.
    fn dial(&self) -> Result<Option<(Admission, Connection)>> {
        let Some(mut connection) = self.open_connection()? else { return Ok(None) };
        let mut patience = |waited| {
            self.pause(Duration::ZERO)?;
            if waited < self.timeout { Ok(()) } else { Err(self.timed_out()) }
        };
        let greeting: Greeting = match connection.receive(&mut patience) {
            Ok(greeting) => greeting,
            Err(Break::HungUp) => return Ok(None),
            Err(Break::Failed(error)) => return Err(error),
        };
        if greeting.protocol != PROTOCOL {
            let message = format!(
                "the database at {} is open in a process with version {} of Lodger, whose protocol {} this version ({}, \
                 protocol {PROTOCOL}) doesn't speak; use the same version, or close it there first",
                self.folder.display(),
                greeting.release.escape_debug(),
                greeting.protocol,
                env!("CARGO_PKG_VERSION"),
            );
            return Err(Error::new(ErrorKind::UnsupportedFormat, message));
        }
        *self.last_greeted.lock() = Instant::now();
        Ok(Some((greeting.admission, connection)))
    }

    fn open_connection(&self) -> Result<Option<Connection>> {
        use io::ErrorKind::{Interrupted, PermissionDenied, TimedOut, WouldBlock};
        let began = Instant::now();
        loop {
            let error = match Connection::open(&self.folder) {
                Ok(connection) => return Ok(Some(connection)),
                Err(error) => error,
            };
            match error.kind() {
                Interrupted | TimedOut | WouldBlock if began.elapsed() < self.timeout => {
                    self.pause(PAUSE)?
                }
                Interrupted | TimedOut | WouldBlock => return Err(self.timed_out()),
                PermissionDenied => {
                    let message =
                        format!("this user may not use the database at {}", self.folder.display());
                    return Err(Error::caused_by(ErrorKind::AccessDenied, message, error));
                }
                _ => return Ok(None),
            }
        }
    }
}
