//! A tenant's store, and the reads and writes of records in it.

pub(crate) mod assets;
mod build;
pub(crate) mod database;
mod duties;
mod expiry;
pub(crate) mod failures;
pub(crate) mod feed;
pub(crate) mod header;
pub(crate) mod lineage;
mod locate;
pub(crate) mod options;
pub(crate) mod outbox;
mod paging;
mod quota;
mod reader;
pub(crate) mod references;
mod replace;
mod rezone;
pub(crate) mod role;
mod routed;
mod schedule;
pub(crate) mod shares;
mod single;
pub(crate) mod state;
pub(crate) mod stats;
pub(crate) mod sweep;
mod transaction;
#[cfg(feature = "tokio")]
mod unblocked;
mod unreadable;
mod upgrade;
mod upkeep;
mod writer;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lodger_schema::Definition;
use parking_lot::Mutex;

pub(crate) use self::build::Scratch;
#[cfg(feature = "search")]
pub(crate) use self::build::Unready;
pub use self::build::{Build, IndexStatus};
use self::database::Database;
pub use self::quota::Size;
pub(crate) use self::quota::{asset_amount, recount, total};
pub(crate) use self::reader::Access;
pub use self::reader::Reader;
pub(crate) use self::replace::{NewRecord, Times, VersionSource};
pub use self::routed::{Attempt, Intent, Router};
use self::state::StoreState;
pub use self::transaction::{Snapshot, Transaction};
pub(crate) use self::writer::Expect;
pub use self::writer::Writer;
use crate::error::{Error, ErrorKind, Result};
use crate::format::tenants::{self, TenantPath};
use crate::schema::Schema;
use crate::schema::compiled::CompiledSchema;

/// One tenant's records and indexes. The handle is cheap to open, clone and drop.
///
/// ```
/// # use lodger::*;
/// # use lodger_notes::{Note, notes};
/// # let (db, store, note) = lodger_notes::setting()?;
/// let store = RecordStore::open(&db, ["user", "ada"], notes::schema())?;
/// store.save(&note)?;
///
/// // The closure runs again if another commit changes the note meanwhile.
/// store.write(|tx| match tx.load::<Note>(("work", "n1"))? {
///     Some(note) => tx.save(&Note { stars: note.stars + 1, ..note }),
///     None => Ok(()),
/// })?;
/// assert_eq!(store.load::<Note>(("work", "n1"))?.map(|note| note.stars), Some(4));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct RecordStore(Arc<Handle>);

struct Handle {
    db: Database,
    path: TenantPath,
    /// The program's schema, with the ids that a new store gets.
    program_schema: Arc<CompiledSchema>,
    /// Where the store was last seen. Every transaction checks that it is still there.
    state: Mutex<Option<Arc<StoreState>>>,
    /// Whether a read has tried to write what was [outdated](StoreState::is_outdated). It can do without.
    has_tried_refresh: AtomicBool,
    /// In a cluster this handle only passes each call on, and `db` is the directory.
    router: Option<Arc<dyn Router>>,
}

impl RecordStore {
    /// Opens the store at `path`. A new store is created by its first save, and until then nothing is written.
    ///
    /// A store with an older version of `schema` is upgraded, or the call fails with
    /// `IncompatibleSchema`. One with a newer version stays as it is, and can be read and written.
    pub fn open(
        db: &Database,
        path: impl IntoIterator<Item = impl AsRef<str>>,
        schema: Schema,
    ) -> Result<Self> {
        let store = Self::open_lazily(db, path, schema)?;
        store.finish_opening().map(|()| store)
    }

    /// Like [`open`](Self::open), but leaves the upgrade to the first read or write. If that is a write
    /// and it is refused, the store keeps its schema.
    pub fn open_lazily(
        db: &Database,
        path: impl IntoIterator<Item = impl AsRef<str>>,
        schema: Schema,
    ) -> Result<Self> {
        let path = TenantPath::new(path);
        tenants::check(&path)?;
        Self::at(db, path, schema.definition()?)
    }

    /// Upgrades a store that was opened lazily, unless the handle has seen it up to date.
    pub(crate) fn finish_opening(&self) -> Result<()> {
        if self.0.state.lock().as_ref().is_some_and(|state| !state.is_behind) {
            return Ok(());
        }
        self.read(|tx| {
            if tx.exists() {
                Ok(())
            } else {
                self.0.db.0.catalog.check(tx.kv(), self.definition()).map(drop)
            }
        })
    }

    /// Opens a store with the schema that the database keeps for it, or fails with `NotFound`.
    pub fn open_existing(
        db: &Database,
        path: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let path = TenantPath::new(path);
        tenants::check(&path)?;
        db.0.kv.try_read(|tx| {
            let state =
                StoreState::find(db, tx, &path)?.ok_or_else(|| tenants::not_found(&path))?;
            let store = Self::at(db, path, &state.stored_schema.definition)?;
            *store.0.state.lock() = Some(state.seen_with(db, tx, store.definition())?);
            Ok(store)
        })
    }

    pub(crate) fn at(
        db: &Database,
        path: TenantPath,
        definition: &Arc<Definition>,
    ) -> Result<Self> {
        let program_schema = db.0.catalog.compile_new(definition)?;
        Ok(Self(Arc::new(Handle {
            db: db.clone(),
            path,
            program_schema,
            state: Mutex::default(),
            has_tried_refresh: false.into(),
            router: None,
        })))
    }

    /// Reads the store with no limit on the time, and past the caches.
    pub(crate) fn long_read<T>(&self, read: impl FnOnce(&Reader<'_>) -> Result<T>) -> Result<T> {
        self.database().0.kv.try_read_for(crate::limits::LONG_READ, |tx| {
            read(&Reader::new(Access::Shared(tx), self, None)?)
        })
    }

    pub(crate) fn definition(&self) -> &Arc<Definition> {
        &self.0.program_schema.definition
    }

    /// Returns the store's database, or in a cluster the directory's.
    pub fn database(&self) -> &Database {
        &self.0.db
    }

    /// Returns the tenant's path.
    pub fn path(&self) -> &TenantPath {
        &self.0.path
    }

    /// Returns the schema that the store was opened with.
    pub fn schema(&self) -> Schema {
        Schema::of(Arc::clone(self.definition()))
    }

    /// Runs `work` on a snapshot of every commit that has returned. It never conflicts, and waits
    /// only if it has to upgrade the store first, or for the build of an index that it needs.
    pub fn read<T>(&self, work: impl FnOnce(&Reader<'_>) -> Result<T>) -> Result<T> {
        self.try_read(work)
    }

    /// Like [`read`](Self::read), for work with an error type of its own.
    pub fn try_read<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Reader<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        if let Some(router) = &self.0.router {
            return self.read_through(&**router, work);
        }
        let untried = self.0.db.try_read(|snapshot| match snapshot.store(self)? {
            reader if reader.needs_upgrade() => Ok(Err((work, reader.state.is_behind))),
            reader => work(&reader).map(Ok),
        })?;
        untried.or_else(|(work, is_behind)| {
            self.0.has_tried_refresh.store(true, Relaxed);
            let upgraded = self.write(|_| Ok(()));
            if is_behind {
                upgraded.map_err(|error| match error.kind() {
                    ErrorKind::PermissionDenied => {
                        error.within("the store has an older schema, and can't be upgraded")
                    }
                    _ => error,
                })?;
            }
            self.0.db.try_read(|snapshot| work(&snapshot.store(self)?))
        })
    }

    /// Runs `work` in a transaction and commits it. After a conflict, `work` runs again, so it
    /// should have no other effects.
    ///
    /// If `work` fails or panics, nothing is committed.
    pub fn write<T>(&self, work: impl FnMut(&mut Writer<'_>) -> Result<T>) -> Result<T> {
        self.try_write(work)
    }

    /// Like [`write`](Self::write), for work with an error type of its own.
    pub fn try_write<T, E: From<Error>>(
        &self,
        mut work: impl FnMut(&mut Writer<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        if let Some(router) = &self.0.router {
            return self.write_through(&**router, &mut work);
        }
        self.0.db.try_transact(|tx| work(&mut tx.store(self)?))
    }
}

impl fmt::Debug for RecordStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RecordStore").field(&self.0.path.to_string()).finish()
    }
}
