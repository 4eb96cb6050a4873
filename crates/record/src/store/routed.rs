//! The handle of a store in a cluster, whose [`Router`] finds the store anew for each call.

use std::sync::Arc;

use super::database::Database;
use super::{Handle, Reader, RecordStore, Writer};
use crate::error::{Error, OrCorrupt, Result};
use crate::format::tenants::{self, TenantPath};
use crate::schema::Schema;

/// Finds a store for each call.
pub trait Router: Send + Sync {
    /// Runs `attempt` on a handle of the store where it now lives, and again if that has changed or
    /// failed. An attempt returns the bytes that it has read and written.
    fn run(&self, store: &RecordStore, intent: Intent, attempt: Attempt<'_>) -> Result<()>;
}

/// One try at a call.
pub type Attempt<'a> = &'a mut dyn FnMut(&RecordStore) -> Result<u64>;

/// What a call needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// Any copy that the handle allows.
    Read,
    /// The home, if the store exists.
    ReadHome,
    /// The home. The store is created if need be.
    Write,
}

/// Keeps the errors that may mean a stale route or a failed node apart from the closure's own.
enum Failure<E> {
    Ours(Error),
    Theirs(E),
}

impl<E> From<Error> for Failure<E> {
    fn from(error: Error) -> Self {
        Self::Ours(error)
    }
}

impl RecordStore {
    pub(crate) fn routed(
        directory: &Database,
        path: TenantPath,
        schema: &Schema,
        router: Arc<dyn Router>,
    ) -> Result<Self> {
        tenants::check(&path)?;
        let program_schema = directory.0.catalog.compile_new(schema.definition()?)?;
        let db = directory.clone();
        let (state, has_tried_refresh) = Default::default();
        Ok(Self(Arc::new(Handle {
            db,
            path,
            program_schema,
            state,
            has_tried_refresh,
            router: Some(router),
        })))
    }

    pub(crate) fn is_routed(&self) -> bool {
        self.0.router.is_some()
    }

    /// Runs work that is safe to repeat on the store's home.
    pub(crate) fn at_home<T>(&self, mut work: impl FnMut(&Self) -> Result<T>) -> Result<T> {
        let Some(router) = &self.0.router else { return work(self) };
        let mut answer = None;
        router.run(self, Intent::ReadHome, &mut |local| {
            work(local).map(|it| answer.replace(it)).map(|_| 0)
        })?;
        answer.or_corrupt("a route")
    }

    pub(super) fn read_through<T, E: From<Error>>(
        &self,
        router: &dyn Router,
        work: impl FnOnce(&Reader<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut work = Some(work);
        let mut outcome = None;
        let mut read = |tx: &Reader<'_>| {
            outcome = work.take().map(|work| work(tx));
            Ok(tx.usage().bytes_read)
        };
        route_read(self, router, &mut read)?;
        outcome.or_corrupt("a route")?
    }

    pub(super) fn write_through<T, E: From<Error>>(
        &self,
        router: &dyn Router,
        work: &mut dyn FnMut(&mut Writer<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut outcome = None;
        router.run(self, Intent::Write, &mut |local| {
            let mut bytes = 0;
            let written = local.0.db.try_transact(|tx| {
                let mut tx = tx.store(local)?;
                let value = work(&mut tx).map_err(Failure::Theirs);
                bytes = tx.usage().bytes_read + tx.usage().bytes_written;
                value
            });
            outcome = Some(match written {
                Ok(value) => Ok(value),
                // The error may tell of what the closure has read, so that must hold as any read does.
                Err(Failure::Theirs(error)) => local.read(|_| Ok(Err(error)))?,
                Err(Failure::Ours(error)) => return Err(error),
            });
            Ok(bytes)
        })?;
        outcome.or_corrupt("a route")?
    }
}

/// It isn't generic, or `try_read` would be instantiated without end.
fn route_read(
    store: &RecordStore,
    router: &dyn Router,
    read: &mut dyn FnMut(&Reader<'_>) -> Result<u64>,
) -> Result<()> {
    router.run(store, Intent::Read, &mut |local| local.read(&mut *read))
}
