//! The map from tenant paths to store ids.

use std::collections::VecDeque;

use crate::error::OrCorrupt;
use crate::kv::KeyRange;
use crate::kv::tuple::{pack, unpack};
use crate::layout::{DatabaseArea, StoreKeys};
use crate::{Database, Error, Result, TenantPath, kv, limits};

const DIRECTORY: &str = "the tenant directory";

pub(crate) fn check(path: &TenantPath) -> Result<()> {
    if path.segments().is_empty() {
        return Err(Error::invalid("a tenant path needs at least one segment"));
    }
    limits::check_bytes("tenant path", pack(path.segments()).len(), limits::TENANT_PATH_BYTES)
}

fn key(path: &TenantPath) -> Vec<u8> {
    DatabaseArea::Tenants.space().pack(path.segments())
}

pub(crate) fn find(tx: &kv::Transaction, path: &TenantPath) -> Result<Option<u64>> {
    tx.get(key(path))?.map(|id| unpack(&id).or_corrupt(DIRECTORY)).transpose()
}

pub(crate) fn link(tx: &mut kv::Transaction, path: &TenantPath, store: u64) -> Result<()> {
    Ok(tx.set(key(path), pack(store))?)
}

/// Makes a store unreachable, and leaves its keys to the sweep.
///
/// Every transaction on a store reads its header, so those that are under way will conflict.
pub(crate) fn unlink(tx: &mut kv::Transaction, path: &TenantPath, store: u64) -> Result<()> {
    tx.clear(key(path))?;
    tx.clear(StoreKeys::new(store).header())?;
    Ok(tx.set(DatabaseArea::Trash.space().pack(store), [])?)
}

/// An iterator over tenant paths, in order. It reads them in batches, each from a new snapshot.
#[derive(Debug)]
#[must_use]
pub struct Tenants {
    db: Database,
    /// `None` after the last batch, or an error.
    unread: Option<KeyRange>,
    batch: VecDeque<TenantPath>,
}

impl Database {
    /// Returns the paths of all stores.
    pub fn tenants(&self) -> Tenants {
        self.tenants_under(&TenantPath::default())
    }

    /// Returns the paths of the stores whose first segments are `prefix`.
    pub fn tenants_under(&self, prefix: impl IntoIterator<Item = impl AsRef<str>>) -> Tenants {
        let paths = DatabaseArea::Tenants.space().child(TenantPath::new(prefix).segments());
        Tenants { db: self.clone(), unread: Some(paths.range()), batch: VecDeque::new() }
    }

    /// Deletes the store at exactly this path, and returns whether there was one.
    ///
    /// That takes the same time for any size: the space is freed by [`maintain`](Self::maintain).
    /// Handles that are still open see an empty store, which their next save creates anew.
    pub fn delete_tenant(&self, path: impl IntoIterator<Item = impl AsRef<str>>) -> Result<bool> {
        let path = TenantPath::new(path);
        check(&path)?;
        self.0.kv.try_transact(|tx| match find(tx, &path)? {
            Some(store) => unlink(tx, &path, store).map(|()| true),
            None => Ok(false),
        })
    }
}

impl Tenants {
    const BATCH: usize = 1000;

    fn read(&mut self, range: KeyRange) -> Result<()> {
        let rows: Vec<(kv::Bytes, kv::Bytes)> =
            self.db.0.kv.read(|tx| tx.range(range.clone()).limit(Self::BATCH).collect())?;
        let directory = DatabaseArea::Tenants.space();
        for (key, _) in &rows {
            let segments: Vec<String> = directory.unpack(key).or_corrupt(DIRECTORY)?;
            self.batch.push_back(TenantPath::new(segments));
        }
        self.unread = rows.get(Self::BATCH - 1).map(|(last, _)| range.after(last));
        Ok(())
    }
}

impl Iterator for Tenants {
    type Item = Result<TenantPath>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.batch.is_empty() {
            let range = self.unread.take()?;
            if let Err(error) = self.read(range) {
                return Some(Err(error));
            }
        }
        self.batch.pop_front().map(Ok)
    }
}
