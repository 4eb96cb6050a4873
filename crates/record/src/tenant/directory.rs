//! The map from tenant paths to store ids.

use std::collections::VecDeque;

use crate::error::OrCorrupt;
use crate::kv::KeyRange;
use crate::kv::tuple::{pack, unpack};
use crate::layout::{DatabaseArea, StoreKeys};
use crate::store::Home;
use crate::transfer::discard_arrival;
use crate::{Database, Error, ErrorKind, Result, TenantPath, kv, limits, replica};

const DIRECTORY: &str = "the tenant directory";

pub(crate) fn check(path: &TenantPath) -> Result<()> {
    if path.segments().is_empty() {
        return Err(Error::invalid("a tenant path needs at least one segment"));
    }
    limits::check_bytes("tenant path", pack(path.segments()).len(), limits::TENANT_PATH_BYTES)
}

/// What the directory says about a path.
#[derive(Clone, Copy)]
pub(crate) enum Listing {
    Here(u64),
    /// The store has moved away, or hasn't finished arriving.
    Elsewhere,
}

pub(crate) fn key(path: &TenantPath) -> Vec<u8> {
    DatabaseArea::Tenants.space().pack(path.segments())
}

pub(crate) fn find(tx: &kv::Transaction, path: &TenantPath) -> Result<Option<Listing>> {
    tx.get(key(path))?.map(|stored| decode(&stored)).transpose()
}

fn decode(stored: &[u8]) -> Result<Listing> {
    Ok(unpack::<Option<u64>>(stored)
        .or_corrupt(DIRECTORY)?
        .map_or(Listing::Elsewhere, Listing::Here))
}

pub(crate) fn list(tx: &mut kv::Transaction, path: &TenantPath, listing: Listing) -> Result<()> {
    Ok(tx.set(
        key(path),
        pack(if let Listing::Here(store) = listing { Some(store) } else { None }),
    )?)
}

/// Ends a store, and leaves its keys to the sweep.
///
/// Every transaction on a store reads its header, so those that are under way will conflict.
pub(crate) fn discard(tx: &mut kv::Transaction, store: u64) -> Result<()> {
    tx.clear(StoreKeys::new(store).header())?;
    Ok(tx.set(DatabaseArea::Trash.space().pack(store), [])?)
}

pub(crate) fn not_found(path: &TenantPath) -> Error {
    Error::new(ErrorKind::NotFound, format!("there is no store {:?}", path.to_string()))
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
    /// If the store has moved away, this frees the path for a new one.
    pub fn delete_tenant(&self, path: impl IntoIterator<Item = impl AsRef<str>>) -> Result<bool> {
        let path = TenantPath::new(path);
        check(&path)?;
        self.0.kv.try_transact(|tx| {
            if replica::has_seat(tx, &path)? {
                return Err(Error::new(
                    ErrorKind::Moved,
                    "the store belongs to a cluster; delete it there",
                ));
            }
            discard_arrival(self, tx, &path)?;
            let Some(listing) = find(tx, &path)? else { return Ok(false) };
            tx.clear(key(&path))?;
            let Listing::Here(store) = listing else { return Ok(false) };
            if Home::load(self, tx, store).is_ok_and(|home| home.header.successor.is_some()) {
                return Err(Error::new(
                    ErrorKind::Moved,
                    "the store is being moved; finish or cancel that first",
                ));
            }
            discard(tx, store).map(|()| true)
        })
    }
}

impl Tenants {
    const BATCH: usize = 1000;

    fn read(&mut self, range: KeyRange) -> Result<()> {
        let rows: Vec<(kv::Bytes, kv::Bytes)> =
            self.db.0.kv.read(|tx| tx.range(range.clone()).limit(Self::BATCH).collect())?;
        let directory = DatabaseArea::Tenants.space();
        for (key, listing) in &rows {
            let segments: Vec<String> = directory.unpack(key).or_corrupt(DIRECTORY)?;
            if let Listing::Here(_) = decode(listing)? {
                self.batch.push_back(TenantPath::new(segments));
            }
        }
        self.unread = rows.get(Self::BATCH - 1).map(|(last, _)| range.after(last));
        Ok(())
    }
}

impl Iterator for Tenants {
    type Item = Result<TenantPath>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.batch.is_empty() {
            let range = self.unread.take()?;
            if let Err(error) = self.read(range) {
                return Some(Err(error));
            }
        }
        self.batch.pop_front().map(Ok)
    }
}
