//! Work that can wait: finishing deletions, forgetting old ones, and building indexes.

use std::time::Duration;

use super::background::Background;
use super::stores::for_each_store;
use crate::error::{ErrorKind, Result};
use crate::format::tenants::TenantPath;
use crate::kv::Durability;
use crate::schema::{IndexState, Schema};
use crate::steps::Stepper;
use crate::store::database::Database;
use crate::store::failures::Failures;
use crate::store::role::Role;
use crate::store::{Build, RecordStore};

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
}

/// A thread that maintains a database. Dropping this stops it, after the step that it is at.
#[derive(Debug)]
#[must_use = "maintenance stops when this is dropped"]
pub struct Maintainer {
    _thread: Background,
}

impl Database {
    /// Frees the space of deleted stores and dropped indexes, finishes the deletion of large zones,
    /// purges deletions that are [old enough](crate::Options::keep_deletions), and builds write-only
    /// indexes. It looks at every store.
    ///
    /// It works in short transactions beside other work. If it is cut off, the next call goes on.
    /// It goes on past stores that fail, and then fails and names them.
    pub fn maintain(&self) -> Result<Maintenance> {
        self.maintain_with(Stepper::TO_THE_END)
    }

    /// Starts a thread that calls [`maintain`](Self::maintain) now, and again each time `period` has
    /// passed. Its errors go to `tracing`. The database stays open as long as it runs.
    pub fn maintain_every(&self, period: Duration) -> Result<Maintainer> {
        let db = self.clone();
        let thread = Background::start("lodger-maintain", move |sleep| {
            loop {
                let outcome = db.maintain_with(Stepper::asking(&|| sleep(Duration::ZERO)));
                if let Some(error) = outcome.err().filter(|it| it.kind() != ErrorKind::Cancelled) {
                    tracing::warn!(%error, "maintenance failed");
                }
                if !sleep(period) {
                    break;
                }
            }
        })?;
        Ok(Maintainer { _thread: thread })
    }

    /// Upgrades every store that has an older version of `schema`, builds the new indexes, and returns
    /// how many stores it upgraded. Without it, each store is upgraded when it is first used.
    ///
    /// It works beside other work, and can be cut off and called again. It goes on past stores that
    /// fail, and then fails and names them.
    pub fn upgrade_stores(&self, schema: &Schema) -> Result<u64> {
        let definition = schema.definition()?;
        self.0.kv.try_read(|tx| self.0.catalog.check(tx, definition))?;
        let mut upgraded = 0;
        let mut upgrade = |path: &TenantPath| {
            if RecordStore::open_existing(self, path)?.definition().family() != definition.family()
            {
                return Ok(());
            }
            let store = RecordStore::at(self, path.clone(), definition)?;
            if self.read(|snapshot| Ok(snapshot.store(&store)?.needs_upgrade()))? {
                store.write(|tx| {
                    tx.set_durability(Durability::Relaxed);
                    Ok(())
                })?;
                upgraded += 1;
            }
            store.build(Build::pending())
        };
        let mut failures = Failures::default();
        for_each_store(self.tenants(), Stepper::TO_THE_END, &mut failures, |_, path| {
            unless_moved(upgrade(path))
        })?;
        self.flush()?;
        failures.finish()?;
        Ok(upgraded)
    }

    fn maintain_with(&self, stepper: Stepper<'_>) -> Result<Maintenance> {
        let mut failures = Failures::default();
        // A store sweeps what it has dropped before the database does, so that an error names it.
        let open = |path: &TenantPath| RecordStore::open_existing(self, path);
        let mut done = maintain_each(self.tenants(), open, stepper, &mut failures)?;
        let swept = self.sweep(None, stepper, &mut failures);
        stepper.check()?;
        done.stores_swept = failures.pass(None, swept).unwrap_or(0);
        failures.finish()?;
        Ok(done)
    }
}

/// Maintains the stores of a database or of a cluster.
pub(crate) fn maintain_each(
    paths: impl IntoIterator<Item = Result<TenantPath>>,
    open: impl Fn(&TenantPath) -> Result<RecordStore>,
    stepper: Stepper<'_>,
    failures: &mut Failures,
) -> Result<Maintenance> {
    let mut done = Maintenance::default();
    for_each_store(paths, stepper, failures, |_, path| {
        let maintain = |store: &RecordStore| store.maintain(stepper, &mut done);
        unless_moved(open(path).and_then(|store| store.at_home(maintain)))
    })?;
    Ok(done)
}

/// A store that has moved is for its new database to look after.
fn unless_moved(outcome: Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Moved => Ok(()),
        outcome => outcome,
    }
}

impl RecordStore {
    fn maintain(&self, stepper: Stepper<'_>, done: &mut Maintenance) -> Result<()> {
        let state = self.read(|tx| Ok(tx.state.clone()))?;
        if state.role == Role::Copy || state.header.successor.is_some() {
            return Ok(());
        }
        if state.header.schema.may_have_dropped_any() {
            self.sweep(stepper)?;
        }
        for zone in &state.header.closing_zones {
            self.finish_zone(zone, stepper)?;
            done.zones_finished += 1;
        }
        let db = self.database();
        if let Some(before) = db.now().checked_sub(db.0.options.keep_deletions) {
            done.deletions_purged += self.purge(before, stepper)?;
        }
        if state.header.schema.building().next().is_some() {
            let build = Build::pending().on_progress(|status| {
                done.indexes_built += u64::from(status.state == IndexState::Readable);
                Ok(())
            });
            self.build_with(build, stepper)?;
        }
        Ok(())
    }
}
