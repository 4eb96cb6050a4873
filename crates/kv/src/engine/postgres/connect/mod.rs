//! Gets a connection to whichever host will serve.
//!
//! A host that hangs looks like a slow one, so none is waited out. The one that served last gets a
//! head start, and then the others race it. The winner is the *current* host, to which all pooled
//! connections go. A connection that falls silent starts such a race too, and is given up if another
//! host wins.

mod certificate;
mod login;
pub(super) mod password;
mod pooler;
mod socket;
mod tls;

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{Mutex, mpsc};
use tokio::time::{sleep, timeout};

pub(super) use self::login::Connection;
use self::login::HostLogin;
use self::password::PasswordLookup;
use self::tls::Policy;
use super::address::Address;
use crate::{Error, ErrorKind, Options, Result};

const HEAD_START: Duration = Duration::from_secs(1);

/// How often a host that can't serve yet is asked again, while another hangs.
const RETRY_PERIOD: Duration = Duration::from_millis(250);

/// A connection that has been silent for this long starts a race.
const SUSPICION: Duration = Duration::from_secs(2);

/// How often a connection that is waited for is looked at.
const TICK: Duration = Duration::from_millis(250);

/// In bytes a second. What has left our socket may still be on its way, at this speed or more.
const SLOWEST_LINK: u64 = 32_000;

/// A place in [`Address::hosts`].
pub(super) type HostId = usize;

pub(super) struct Connector {
    pub(super) address: Address,
    /// For each host.
    credentials: Vec<(Policy, PasswordLookup)>,
    current: AtomicUsize,
    /// When a silent connection last found the current host to be well.
    last_probe: Mutex<Option<Instant>>,
    alive: mpsc::Sender<()>,
}

/// Returns how long the slowest link that we allow for takes to carry `bytes`.
pub(super) fn transfer_time(bytes: u64) -> Duration {
    Duration::from_secs(bytes / SLOWEST_LINK)
}

impl Connector {
    /// Each connection holds a clone of `alive`.
    pub(super) fn new(
        address: Address,
        options: &Options,
        alive: mpsc::Sender<()>,
    ) -> Result<Self> {
        let credentials = address.hosts.iter().map(|host| {
            let search = PasswordLookup::new(&address, host, options.password.clone());
            Ok((Policy::new(&address, host)?, search))
        });
        let credentials = credentials.collect::<Result<_>>()?;
        let (current, last_probe) = Default::default();
        Ok(Self { address, credentials, current, last_probe, alive })
    }

    pub(super) fn is_current(&self, host: HostId) -> bool {
        self.current.load(Relaxed) == host
    }

    /// Fails once every host has, and otherwise goes on for as long as one hangs.
    pub(super) async fn connect(&self) -> Result<(HostId, Connection)> {
        let first = self.current.load(Relaxed);
        let count = self.credentials.len();
        let mut unstarted = (0..count).map(|offset| (first + offset) % count);
        let mut failures = vec![None; count];
        let mut running = FuturesUnordered::new();
        loop {
            running.extend(unstarted.next().map(|host| self.log_in(host, Duration::ZERO)));
            let Ok(Some((host, outcome))) = timeout(HEAD_START, running.next()).await else {
                continue;
            };
            let error = match outcome {
                Ok(connection) => {
                    self.current.store(host, Relaxed);
                    return Ok((host, connection));
                }
                Err(error) => error,
            };
            if error.kind() == ErrorKind::Unavailable {
                running.push(self.log_in(host, RETRY_PERIOD));
            }
            failures[host] = Some(error);
            if failures.iter().all(Option::is_some) {
                return Err(self.failure(failures.into_iter().flatten().collect()));
            }
        }
    }

    /// Returns once an answer that is due on `connection` should no longer be waited for: after a
    /// silence of `limit`, or when another host has taken over.
    pub(super) async fn give_up_on(
        &self,
        host: HostId,
        connection: &Connection,
        limit: Duration,
    ) -> Error {
        let traffic = &connection.traffic;
        let sent_before = traffic.sent();
        let mut seen = traffic.total();
        let mut silent_since = Instant::now();
        loop {
            sleep(TICK).await;
            let patience = limit.saturating_add(transfer_time(traffic.sent() - sent_before));
            let silence = silent_since.elapsed();
            let is_suspect = traffic.total() == seen && silence >= SUSPICION;
            let left = patience.saturating_sub(silence).min(self.address.timeout);
            let is_replaced = is_suspect && timeout(left, self.is_replaced(host)).await == Ok(true);
            if traffic.total() != seen {
                seen = traffic.total();
                silent_since = Instant::now();
            } else if is_replaced {
                let message = format!("PostgreSQL at {} has gone silent", self.address.hosts[host]);
                return Error::new(ErrorKind::Unavailable, message);
            } else if silent_since.elapsed() >= patience {
                return self.silent();
            }
        }
    }

    pub(super) fn silent(&self) -> Error {
        let message = format!("{} has not answered in {:?}", self.address, self.address.timeout);
        Error::new(ErrorKind::Unavailable, message)
    }

    /// Connections that are silent together share a race.
    async fn is_replaced(&self, host: HostId) -> bool {
        if self.credentials.len() == 1 {
            return false;
        }
        let mut last_probe = self.last_probe.lock().await;
        if self.is_current(host) && last_probe.is_none_or(|last| last.elapsed() >= SUSPICION) {
            drop(self.connect().await);
            *last_probe = Some(Instant::now());
        }
        !self.is_current(host)
    }

    async fn log_in(&self, host: HostId, delay: Duration) -> (HostId, Result<Connection>) {
        if !delay.is_zero() {
            sleep(delay).await;
        }
        let (policy, password) = &self.credentials[host];
        let config = &self.address.config;
        let alive = &self.alive;
        let login = HostLogin { config, host: &self.address.hosts[host], policy, password, alive };
        (host, login.run().await)
    }

    /// Takes the error of each host. A refusal counts for more than a host that is down.
    fn failure(&self, errors: Vec<Error>) -> Error {
        let mut kinds = errors.iter().map(Error::kind);
        let kind = kinds.find(|kind| *kind != ErrorKind::Unavailable);
        let causes = self.address.hosts.iter().zip(&errors);
        let causes = Vec::from_iter(causes.map(|(host, error)| format!("at {host}: {error}")));
        let message = format!("can't use PostgreSQL {}", causes.join("; or "));
        Error::new(kind.unwrap_or(ErrorKind::Unavailable), message)
    }
}
