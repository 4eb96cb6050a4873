//! What the transactions of a guest share: a pool of connections to whoever owns the folder now.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::dialer::{Dialer, PAUSE};
use super::line::Watches;
use super::messages::{Outcome, Request};
use super::receipts::Receipts;
use super::socket::{Break, Connection};
use crate::engine::{Context, Gauge};
use crate::stats::Meter;
use crate::{Error, ErrorKind, Result};

/// The transactions that a guest can have open at once. Others wait for their turn.
pub(super) const POOL_SIZE: usize = 64;

/// How often one request is sent, if owner after owner hangs up on it.
pub(super) const MOST_TRIES: usize = 20;

pub(super) struct Guest {
    /// How long its transactions may last.
    pub(super) max_age: Duration,
    pub(super) dialer: Dialer,
    pub(super) meter: Arc<Meter>,
    pub(super) watches: Watches,
    pub(super) receipts: Receipts,
    /// Kept for the cache that this process will have if it takes over.
    pub(super) gauges: Mutex<Vec<Gauge>>,
    pool: Mutex<Pool>,
    returned: Condvar,
    /// Why the last try to take over, or to find the new owner, has failed.
    failure: Mutex<Option<Error>>,
}

#[derive(Default)]
struct Pool {
    idle: Vec<Connection>,
    lent: usize,
}

/// A connection from the pool. Unless it is [given back](Self::give_back), it is closed.
pub(super) struct Loan {
    pub(super) connection: Connection,
    place: Place,
}

/// Counts as lent while it lives.
struct Place(Arc<Guest>);

impl Guest {
    pub(super) fn new(dialer: Dialer, context: &Context) -> Self {
        Self {
            max_age: context.options.max_age,
            dialer,
            meter: Arc::clone(&context.meter),
            watches: Watches::default(),
            receipts: Receipts::default(),
            gauges: Mutex::default(),
            pool: Mutex::default(),
            returned: Condvar::new(),
            failure: Mutex::default(),
        }
    }

    /// One that `is_urgent` doesn't wait for its turn, since those that fill the pool may be waiting for it.
    pub(super) fn borrow(self: &Arc<Self>, is_urgent: bool) -> Result<Loan> {
        let mut pool = self.pool.lock();
        let must_wait = |pool: &mut Pool| !is_urgent && pool.lent >= POOL_SIZE;
        if self.returned.wait_while_for(&mut pool, must_wait, self.dialer.timeout).timed_out() {
            let message = format!(
                "{POOL_SIZE} transactions are open through the folder's owner, and none has ended for {:?}",
                self.dialer.timeout
            );
            return Err(Error::new(ErrorKind::Unavailable, message));
        }
        pool.lent += 1;
        let idle = pool.idle.pop();
        drop(pool);
        let place = Place(Arc::clone(self));
        Ok(Loan { connection: idle.map_or_else(|| self.connect(), Ok)?, place })
    }

    /// Makes a request that needs no snapshot, and does no harm if it is made twice.
    pub(super) fn ask<T: DeserializeOwned>(
        self: &Arc<Self>,
        request: &Request,
        stop: Option<&AtomicBool>,
    ) -> Result<T> {
        for _ in 0..MOST_TRIES {
            let mut loan = self.borrow(true)?;
            match loan.exchange::<Outcome<T>>(request, stop) {
                Ok(outcome) => {
                    loan.give_back();
                    return Ok(outcome?);
                }
                Err(Break::HungUp) => {}
                Err(Break::Failed(error)) => return Err(error),
            }
        }
        Err(self.keeps_hanging_up())
    }

    pub(super) fn keeps_hanging_up(&self) -> Error {
        self.dialer.unavailable("keeps hanging up")
    }

    pub(super) fn note_failure(&self, error: Option<&Error>) {
        if let Some(error) = error.filter(|error| error.kind() != ErrorKind::Cancelled) {
            tracing::warn!(%error, "the folder's owner has gone, and this process can't carry on yet");
        }
        *self.failure.lock() = error.cloned();
    }

    pub(super) fn close(&self) {
        self.dialer.close();
        self.watches.close();
        self.pool.lock().idle.clear();
    }

    /// While nobody listens, some guest is about to take over, perhaps this one.
    fn connect(&self) -> Result<Connection> {
        let mut first_miss = None;
        loop {
            if let Some(connection) = self.dialer.connect()? {
                return Ok(connection);
            }
            if let Some(failure) = &*self.failure.lock() {
                return Err(failure.clone());
            }
            if self.dialer.silence(*first_miss.get_or_insert_with(Instant::now))
                > self.dialer.timeout
            {
                return Err(self.dialer.unavailable("can't be reached"));
            }
            self.dialer.pause(PAUSE)?;
        }
    }
}

impl Loan {
    pub(super) fn exchange<T: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        stop: Option<&AtomicBool>,
    ) -> Result<T, Break> {
        let guest = &self.place.0;
        guest.meter.count_round_trip();
        let answer = guest.dialer.exchange(&mut self.connection, request, stop);
        if let Err(Break::HungUp) = answer {
            // They are to the same owner, and have been idle for longer.
            guest.pool.lock().idle.clear();
        }
        answer
    }

    /// The connection must have no snapshot.
    pub(super) fn give_back(self) {
        self.place.0.pool.lock().idle.push(self.connection);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.pool.lock().lent -= 1;
        self.0.returned.notify_one();
    }
}
