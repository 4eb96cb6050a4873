//! What happens between the attempts of a transaction.
//!
//! Only a conflict is retried. The first retries just back off. After that the transaction takes a
//! [reservation](crate::reservation) on what it reads.

use std::time::{Duration, Instant};

use crate::conflict::KeySet;
use crate::engine::{Hint, Purpose};
use crate::reservation::{Holder, Reservation};
use crate::transaction::Shared;
use crate::{Error, ErrorKind, Result, Transaction};

const RETRIES_BEFORE_RESERVING: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// What a reservation allows for the commit and for a busy machine, beyond the work itself.
const GRACE: Duration = Duration::from_millis(500);

pub(crate) struct Retry<'a> {
    db: &'a Shared,
    began: Instant,
    retries: u32,
    /// The longest that the work took while it held nobody up.
    longest_work: Duration,
    reservation: Option<Reservation<'a>>,
    reserved: KeySet,
}

impl<'a> Retry<'a> {
    pub(crate) fn new(db: &'a Shared) -> Self {
        let began = Instant::now();
        Self {
            db,
            began,
            retries: 0,
            longest_work: Duration::ZERO,
            reservation: None,
            reserved: KeySet::default(),
        }
    }

    /// Returns `true` if `tx` committed, and `false` when another attempt is due.
    pub(crate) fn commit(&mut self, tx: Transaction) -> Result<bool> {
        if self.reservation.is_none() {
            self.longest_work = self.longest_work.max(tx.age());
        }
        let reads = (self.retries >= RETRIES_BEFORE_RESERVING).then(|| tx.read_so_far());
        match tx.commit() {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == ErrorKind::Conflict => {
                self.prepare_another(error, reads).map(|()| false)
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) fn purpose(&self) -> Purpose {
        match (self.retries, &self.reservation) {
            (0, _) if self.db.options.max_retries > 0 => Purpose::FirstAttempt,
            (_, None) => Purpose::LaterAttempt,
            (_, Some(_)) => Purpose::Urgent,
        }
    }

    /// Lets the engine extend the reservation to the commits of other processes.
    pub(crate) fn announce(&self, tx: &Transaction) {
        if self.reservation.is_some() {
            tx.hint(Hint::Reserved(self.reserved.clone(), self.reserved_time()));
        }
    }

    fn reserved_time(&self) -> Duration {
        self.longest_work * 4 + GRACE
    }

    pub(crate) fn prepare_another(&mut self, conflict: Error, reads: Option<KeySet>) -> Result<()> {
        self.check_limits(conflict)?;
        self.wait(reads);
        Ok(())
    }

    fn check_limits(&self, conflict: Error) -> Result<()> {
        let options = &self.db.options;
        if self.retries < options.max_retries && self.began.elapsed() < options.retry_timeout {
            return Ok(());
        }
        let message = format!("the transaction still conflicted after {} retries", self.retries);
        Err(Error::caused_by(ErrorKind::Conflict, message, conflict))
    }

    fn wait(&mut self, to_reserve: Option<KeySet>) {
        tracing::debug!(retries = self.retries, reserving = to_reserve.is_some(), "conflict");
        // The winner is visible by the time a loser hears of it, so the first retry needn't wait.
        if let Some(doublings) = self.retries.checked_sub(1) {
            let pause = (FIRST_PAUSE * (1 << doublings.min(16))).min(LONGEST_PAUSE);
            std::thread::sleep(pause.mul_f32(fastrand::f32()));
        }
        if let Some(reads) = to_reserve {
            let time = self.reserved_time();
            let join = || self.db.reservations.join(Holder::this_thread());
            self.reserved = self.reservation.get_or_insert_with(join).extend(&reads, time);
        }
        self.retries += 1;
    }
}
