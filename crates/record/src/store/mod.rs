//! A tenant's store, and the reads and writes of records in it.

mod envelope;
mod home;
mod quota;
mod reader;
mod replace;
mod writer;

use std::fmt;
use std::sync::Arc;

pub(crate) use envelope::Envelope;
pub(crate) use home::{Header, Home};
use parking_lot::Mutex;
pub use quota::Size;
pub(crate) use quota::size_change;
pub(crate) use reader::Access;
pub use reader::Reader;
pub(crate) use replace::Dating;
pub(crate) use writer::Expect;
pub use writer::Writer;

use crate::schema::Model;
use crate::tenant::directory;
use crate::{Database, Error, Result, Schema, TenantPath};

/// One tenant's records and indexes. The handle is cheap to open, clone and drop.
#[derive(Clone)]
pub struct RecordStore(Arc<Handle>);

struct Handle {
    db: Database,
    path: TenantPath,
    model: Arc<Model>,
    /// Where the store was last seen. Every transaction checks that it is still there.
    home: Mutex<Option<Arc<Home>>>,
}

impl RecordStore {
    /// Opens the store at `path`. That writes nothing: a new store is created by its first save.
    pub fn open(
        db: &Database,
        path: impl IntoIterator<Item = impl AsRef<str>>,
        schema: Schema,
    ) -> Result<Self> {
        let path = TenantPath::new(path);
        directory::check(&path)?;
        let model = db.0.catalog.compile(schema.definition()?, &db.0.options.extensions)?;
        let store = Self(Arc::new(Handle { db: db.clone(), path, model, home: Mutex::default() }));
        store.read(|_| Ok(()))?;
        Ok(store)
    }

    /// Opens a store with the schema that the database keeps for it, or fails with `NotFound`.
    pub fn open_existing(
        db: &Database,
        path: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let path = TenantPath::new(path);
        directory::check(&path)?;
        let home = db.0.kv.try_read(|tx| Home::find(db, tx, &path))?;
        let home = home.ok_or_else(|| directory::not_found(&path))?;
        Ok(Self::at(db, path, home))
    }

    pub(crate) fn at(db: &Database, path: TenantPath, home: Arc<Home>) -> Self {
        let model = Arc::clone(&home.model);
        Self(Arc::new(Handle { db: db.clone(), path, model, home: Mutex::new(Some(home)) }))
    }

    /// Returns the store's database.
    pub fn database(&self) -> &Database {
        &self.0.db
    }

    /// Returns the tenant's path.
    pub fn path(&self) -> &TenantPath {
        &self.0.path
    }

    /// Returns the schema that the store was opened with.
    pub fn schema(&self) -> Schema {
        Schema::of(Arc::clone(&self.0.model.definition))
    }

    /// Runs `work` on a snapshot of every commit that has returned. It never conflicts or waits.
    pub fn read<T>(&self, work: impl FnOnce(&Reader<'_>) -> Result<T>) -> Result<T> {
        self.try_read(work)
    }

    /// Like [`read`](Self::read), for work with an error type of its own.
    pub fn try_read<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Reader<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.0.db.try_read(|snapshot| work(&snapshot.store(self)?))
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
        self.0.db.try_transact(|tx| work(&mut tx.store(self)?))
    }
}

impl fmt::Debug for RecordStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RecordStore").field(&self.0.path.to_string()).finish()
    }
}
