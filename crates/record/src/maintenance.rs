//! Work that can wait: finishing deletions, forgetting old ones, and building indexes.

use std::time::Duration;

use crate::background::Background;
use crate::home::Header;
use crate::{
    Build, Database, Durability, Error, ErrorKind, IndexState, RecordStore, Result, Schema,
};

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
    /// One store's error is returned after the others have had their turn.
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
    /// It works beside other work, and can be cut off and called again. One store's error is
    /// returned after the others have had their turn.
    pub fn upgrade_stores(&self, schema: &Schema) -> Result<u64> {
        let (definition, mut upgraded) = (schema.definition()?, 0);
        self.0.kv.try_read(|tx| self.0.catalog.check(tx, definition))?;
        let outcome = self.for_each_store(&|| true, |held| {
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
        self.flush().and(outcome).map(|()| upgraded)
    }

    fn maintain_while(&self, goes_on: &dyn Fn() -> bool) -> Result<Maintenance> {
        let mut done =
            Maintenance { stores_swept: self.sweep(None, goes_on)?, ..Maintenance::default() };
        self.for_each_store(goes_on, |store| self.maintain_store(store, goes_on, &mut done))?;
        Ok(done)
    }

    /// Opens each store with its own schema. The first error is returned after all have had their turn.
    fn for_each_store(
        &self,
        goes_on: &dyn Fn() -> bool,
        mut visit: impl FnMut(&RecordStore) -> Result<()>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        for path in self.tenants().take_while(|_| goes_on()) {
            let path = path?;
            match RecordStore::open_existing(self, &path).and_then(|store| visit(&store)) {
                Err(error)
                    if !matches!(
                        error.kind(),
                        ErrorKind::Moved | ErrorKind::NotFound | ErrorKind::Cancelled
                    ) =>
                {
                    outcome = outcome
                        .and(Err(error.within(format_args!("the store {:?}", path.to_string()))));
                }
                _ => {}
            }
        }
        outcome
    }

    /// Does for one store of a cluster what [`maintain`](Self::maintain) does for all of a database.
    #[doc(hidden)]
    pub fn maintain_routed(&self, store: &RecordStore, done: &mut Maintenance) -> Result<()> {
        store.sweep(&|| true).and_then(|()| self.maintain_store(store, &|| true, done))
    }

    fn maintain_store(
        &self,
        store: &RecordStore,
        goes_on: &dyn Fn() -> bool,
        done: &mut Maintenance,
    ) -> Result<()> {
        let home = store.read(|tx| Ok(tx.home.clone()))?;
        let is_ours = |header: &Header| {
            header.successor.is_none() && header.is_clustered == store.is_routed()
        };
        let Some(home) = home.filter(|home| is_ours(&home.header)) else { return Ok(()) };
        for zone in &home.header.closing_zones {
            store.finish_zone(zone)?;
            done.zones_finished += 1;
        }
        let kept_for = u64::try_from(self.0.options.keep_deletions.as_micros()).unwrap_or(u64::MAX);
        done.deletions_purged +=
            self.now().checked_sub(kept_for).map_or(Ok(0), |before| store.purge(before))?;
        if home.header.setup.building.is_empty() {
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
