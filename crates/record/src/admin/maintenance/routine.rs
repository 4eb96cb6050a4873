//! Maintenance that runs by itself.
//!
//! In a folder it reads nothing until the agenda changes or a task falls due. On a server other
//! processes add tasks too, and a watch would poll far more often than we need to.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::Homes;
use super::pass::{Occasion, Pass};
use crate::background::{Background, Stop};
use crate::error::Result;
use crate::format::agenda::Chore;
use crate::format::ids::Timestamp;
use crate::format::layout::DatabaseArea;
use crate::kv::Watch;
use crate::kv::unstable::{Sharing, sharing};
use crate::steps::Stepper;
use crate::store::database::Database;

/// How often a [`Routine`] expects its turn.
pub const TICK: Duration = Duration::from_secs(1);

/// How often the agenda is read on a server, or after it couldn't be.
const POLL: Duration = Duration::from_secs(5);

/// After working this long it pauses, to see whether anybody else is using the database.
const SLICE: Duration = Duration::from_millis(20);
const LOOK: Duration = Duration::from_millis(2);

/// If so, it rests this many times as long as it has worked.
const REST: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(2);

/// What a thread knows of one database's agenda between its passes.
#[derive(Debug, Default)]
pub struct Routine {
    last_pass: Option<Instant>,
    next_due: Option<Timestamp>,
    /// Fires when the agenda has changed since the last pass began.
    changes: Option<Watch>,
}

pub(crate) fn start(db: Database) -> Result<Background> {
    Background::start("lodger-maintain", move |stop| {
        let mut routine = Routine::default();
        while stop.sleep(TICK) {
            routine.tick(&db, None, stop);
        }
    })
}

impl Routine {
    /// Does the maintenance that is due in `db`, which must be the same each time.
    pub fn tick(&mut self, db: &Database, homes: Option<&dyn Homes>, stop: &Stop) {
        if !self.is_due(db) {
            return;
        }
        *self = Self { last_pass: Some(Instant::now()), ..Self::default() };
        if let Err(error) = self.pass(db, homes, stop)
            && !stop.is_set()
        {
            db.0.counts.maintenance_failures.fetch_add(1, Relaxed);
            tracing::warn!(%error, "can't go through the agenda of maintenance");
        }
    }

    fn is_due(&self, db: &Database) -> bool {
        let may_have_changed = match &self.changes {
            Some(watch) => watch.wait(Duration::ZERO).unwrap_or(true),
            None => self.last_pass.is_none_or(|last| last.elapsed() >= POLL),
        };
        may_have_changed || self.next_due.is_some_and(|due| due <= db.now())
    }

    fn pass(&mut self, db: &Database, homes: Option<&dyn Homes>, stop: &Stop) -> Result<()> {
        let changes = db.0.kv.read(|tx| {
            let watch = || tx.watch(&DatabaseArea::Agenda.space());
            (sharing(tx) != Sharing::Server).then(watch).transpose()
        })?;
        let slice = Cell::new(Instant::now());
        let goes_on = || make_way(db, &slice, stop);
        let mut pass = Pass::new(db, homes, Occasion::Routine, Stepper::asking(&goes_on), stop);
        thread::scope(|scope| {
            let (_running, ended) = mpsc::channel();
            let helper = thread::Builder::new().name("lodger-expire".into());
            // Without that thread, expiry only waits for its turn.
            drop(helper.spawn_scoped(scope, move || expire_meanwhile(db, homes, stop, &ended)));
            pass.run()
        })?;

        self.changes = changes;
        self.next_due = Some(pass.next_due).filter(|&due| due != Timestamp::NEVER);
        if let Err(error) = pass.failures.finish() {
            tracing::warn!(%error, "maintenance has failed, and will be tried again");
        }
        Ok(())
    }
}

/// A build or a rewrite can take an hour, and expiry must not wait for that, nor for one store that has much to delete.
fn expire_meanwhile(db: &Database, homes: Option<&dyn Homes>, stop: &Stop, ended: &Receiver<()>) {
    let goes_on = || !stop.is_set();
    while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
        let mut pass = Pass::new(db, homes, Occasion::Routine, Stepper::asking(&goes_on), stop);
        pass.turn = TICK;
        // A task that fails has its setback, and the next pass reports any other error.
        drop(pass.take_all([Chore::Expire, Chore::Cascade]));
    }
}

/// Pauses between two steps if the slice that began at `slice` is over, and returns whether to go on.
fn make_way(db: &Database, slice: &Cell<Instant>, stop: &Stop) -> bool {
    let worked = slice.get().elapsed();
    if worked >= SLICE {
        let before = db.0.kv.stats();
        stop.sleep(LOOK);
        if db.0.kv.stats() != before {
            stop.sleep((worked * REST).min(LONGEST_REST));
        }
        slice.set(Instant::now());
    }
    !stop.is_set()
}
