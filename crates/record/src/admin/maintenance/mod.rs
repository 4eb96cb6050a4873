//! Work that no caller waits for: builds, expiry, sweeps, purges and erasure.
//!
//! Writers put it on the [agenda](crate::format::agenda). A [`pass`] takes the tasks that are due, and
//! [`chores`] says what each means for a store. A task that fails gets a [`setback`]. The [`routine`]
//! makes a pass whenever one is due, and [`Database::maintain`] makes one now.

mod chores;
mod pass;
pub(crate) mod routine;
mod setback;
mod survey;

use std::time::Duration;

use self::pass::{Occasion, Pass};
pub use self::setback::MaintenanceFailure;
use crate::background::{Background, Stop};
use crate::error::{ErrorKind, Result};
use crate::format::tenants::TenantPath;
use crate::kv;
use crate::steps::Stepper;
use crate::store::RecordStore;
use crate::store::database::Database;
use crate::store::failures::Failures;

/// What a call to [`Database::maintain`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Maintenance {
    /// Deleted stores whose space was freed.
    pub stores_swept: u64,
    /// Large zones whose deletion was finished.
    pub zones_finished: u64,
    /// Deletions that were too old to keep.
    pub deletions_purged: u64,
    /// Indexes whose build was finished.
    pub indexes_built: u64,
    /// Records whose time of expiry had come.
    pub records_expired: u64,
    /// Assets that no record referred to.
    pub assets_removed: u64,
}

/// A thread that maintains a database. Dropping this stops it, after the step that it is at.
#[derive(Debug)]
#[must_use = "maintenance stops when this is dropped"]
pub struct Maintainer {
    _thread: Background,
}

/// What a cluster does for the maintenance of a node, which can't change the stores that it holds.
pub trait Homes: Sync {
    /// Returns a handle that finds the tenant's home.
    fn open(&self, path: &TenantPath) -> Result<RecordStore>;

    /// Drops the log of the tenant's commits so far, on all its copies.
    fn trim_logs(&self, path: &TenantPath) -> Result<()>;
}

impl Database {
    /// Does now what otherwise [happens by itself](crate::Options::maintain_in_background): it builds
    /// write-only indexes, deletes expired records, finishes large cascades and the deletion of large zones,
    /// removes assets that no record refers to, purges deletions that are
    /// [old enough](crate::Options::keep_deletions), and erases what has been deleted from the indexes
    /// and the files. That rewrites all of the files, unless nothing has been deleted since the last time.
    ///
    /// It works beside other work, and looks only at the stores that need it. If it is cut off, the
    /// next call goes on. It goes on past stores that fail, and then fails and names them.
    pub fn maintain(&self) -> Result<Maintenance> {
        self.maintain_until(&Stop::default())
    }

    /// Starts a thread that calls [`maintain`](Self::maintain) now, and again each time `period` has
    /// passed, to erase sooner than within a day. The database stays open as long as it runs.
    pub fn maintain_every(&self, period: Duration) -> Result<Maintainer> {
        let db = self.clone();
        let thread = Background::start("lodger-maintain", move |stop| {
            loop {
                let outcome = db.maintain_until(stop);
                if let Some(error) = outcome.err().filter(|it| it.kind() != ErrorKind::Cancelled) {
                    tracing::warn!(%error, "maintenance has failed");
                }
                if !stop.sleep(period) {
                    break;
                }
            }
        })?;
        Ok(Maintainer { _thread: thread })
    }

    /// Frees the keys of deleted stores and dropped indexes now, and returns how many stores that was.
    ///
    /// It is the part of [`maintain`](Self::maintain) that takes time in proportion to what was deleted.
    pub fn sweep_deleted(&self) -> Result<u64> {
        let stop = Stop::default();
        let mut pass = Pass::new(self, None, Occasion::Request, Stepper::TO_THE_END, &stop);
        pass.sweep()?;
        pass.failures.finish().map(|()| pass.done.stores_swept)
    }

    fn maintain_until(&self, stop: &Stop) -> Result<Maintenance> {
        let mut done = Maintenance::default();
        let mut failures = Failures::default();
        maintain(self, None, stop, &mut done, &mut failures)?;
        failures.finish().map(|()| done)
    }
}

/// Makes a pass over a database or a cluster's node, and adds to what others have done and failed at.
pub(crate) fn maintain(
    db: &Database,
    homes: Option<&dyn Homes>,
    stop: &Stop,
    done: &mut Maintenance,
    failures: &mut Failures,
) -> Result<()> {
    kv::unstable::check_writable(&db.0.options.kv)?;
    let goes_on = || !stop.is_set();
    let mut pass = Pass::new(db, homes, Occasion::Request, Stepper::asking(&goes_on), stop);
    pass.done = *done;
    pass.failures = std::mem::take(failures);
    let outcome = pass.run();
    *done = pass.done;
    *failures = pass.failures;
    outcome
}
