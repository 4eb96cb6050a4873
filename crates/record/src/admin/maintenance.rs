//! Work that can wait: finishing deletions, forgetting old ones, and building indexes.

use std::time::Duration;

use super::background::Background;
use crate::error::{Error, ErrorKind, Result};
use crate::kv::Durability;
use crate::schema::{IndexState, Schema};
use crate::store::database::Database;
use crate::store::failures::Failures;
use crate::store::state::Header;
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

/// A thread that maintains a database. Dropping this stops it, after the store that it is at.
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
        self.maintain_while(&|| true)
    }

    /// Starts a thread that calls [`maintain`](Self::maintain) now, and again each time `period` has
    /// passed. Its errors go to `tracing`. The database stays open as long as it runs.
    pub fn maintain_every(&self, period: Duration) -> Result<Maintainer> {
        let db = self.clone();
        let thread = Background::start("lodger-maintain", move |sleep| {
            loop {
                if let Err(error) = db.maintain_while(&|| sleep(Duration::ZERO)) {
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
        let (definition, mut upgraded) = (schema.definition()?, 0);
        self.0.kv.try_read(|tx| self.0.catalog.check(tx, definition))?;
        let mut failures = Failures::default();
        self.for_each_store(&|| true, &mut failures, |held| {
            if held.definition().family() != definition.family() {
                return Ok(());
            }
            let store = RecordStore::at(self, held.path().clone(), definition)?;
            if self.read(|snapshot| Ok(snapshot.store(&store)?.needs_upgrade()))? {
                store.write(|tx| {
                    tx.set_durability(Durability::Relaxed);
                    Ok(())
                })?;
                upgraded += 1;
            }
            store.build(Build::pending())
        });
        self.flush().and(failures.finish()).map(|()| upgraded)
    }

    fn maintain_while(&self, goes_on: &dyn Fn() -> bool) -> Result<Maintenance> {
        let mut done = Maintenance::default();
        let mut failures = Failures::default();
        // A store sweeps what it has dropped before the database does, so that an error names it.
        self.for_each_store(goes_on, &mut failures, |store| {
            self.maintain_store(store, goes_on, &mut done)
        });
        let swept = self.sweep(None, goes_on, &mut failures);
        done.stores_swept = failures.pass(None, swept).unwrap_or(0);
        failures.finish().map(|()| done)
    }

    /// Opens each store with its own schema.
    fn for_each_store(
        &self,
        goes_on: &dyn Fn() -> bool,
        failures: &mut Failures,
        mut visit: impl FnMut(&RecordStore) -> Result<()>,
    ) {
        use ErrorKind::{Cancelled, Moved, NotFound};
        for path in self.tenants().take_while(|_| goes_on()) {
            let Some(path) = failures.pass(None, path) else { continue };
            match RecordStore::open_existing(self, &path).and_then(|store| visit(&store)) {
                Err(error) if matches!(error.kind(), Moved | NotFound | Cancelled) => {}
                outcome => drop(failures.pass(Some(&path), outcome)),
            }
        }
    }

    /// Does for one store of a cluster what [`maintain`](Self::maintain) does for all of a database.
    #[doc(hidden)]
    pub fn maintain_routed(&self, store: &RecordStore, done: &mut Maintenance) -> Result<()> {
        self.maintain_store(store, &|| true, done)
    }

    fn maintain_store(
        &self,
        store: &RecordStore,
        goes_on: &dyn Fn() -> bool,
        done: &mut Maintenance,
    ) -> Result<()> {
        let state = store.read(|tx| Ok(tx.state.clone()))?;
        let is_ours = |header: &Header| {
            header.successor.is_none() && header.is_clustered == store.is_routed()
        };
        let Some(state) = state.filter(|state| is_ours(&state.header)) else { return Ok(()) };
        // With the ids that it began with, a store has dropped nothing.
        if !state.header.schema.ids.is_empty() {
            store.sweep(goes_on)?;
        }
        for zone in &state.header.closing_zones {
            store.finish_zone(zone)?;
            done.zones_finished += 1;
        }
        let kept_for = u64::try_from(self.0.options.keep_deletions.as_micros()).unwrap_or(u64::MAX);
        done.deletions_purged +=
            self.now().checked_sub(kept_for).map_or(Ok(0), |before| store.purge(before))?;
        if state.header.schema.building.is_empty() {
            return Ok(());
        }
        store.build(Build::pending().on_progress(|status| {
            done.indexes_built += u64::from(status.state == IndexState::Readable);
            if goes_on() {
                Ok(())
            } else {
                Err(Error::new(ErrorKind::Cancelled, "maintenance has stopped"))
            }
        }))
    }
}
