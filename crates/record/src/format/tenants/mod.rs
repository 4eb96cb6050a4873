//! The map from tenant paths to store ids.

pub(crate) mod deleted;
mod ids;
mod path;

pub(crate) use self::ids::StoreIds;
pub use self::path::TenantPath;

use super::layout::{DatabaseArea, StoreKeys};
use super::spare;
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::agenda::{Chore, Task};
use crate::format::ids::{StoreId, Timestamp};
use crate::kv::Subspace;
use crate::kv::tuple::{pack, unpack};
use crate::{kv, limits};

const TENANTS: &str = "the list of tenants";

pub(crate) fn check(path: &TenantPath) -> Result<()> {
    if path.segments().is_empty() {
        return Err(Error::invalid("a tenant path needs at least one segment"));
    }
    limits::check_bytes("tenant path", pack(path.segments()).len(), limits::TENANT_PATH_BYTES)
}

/// What the list says about a path.
#[derive(Clone, Copy)]
pub(crate) enum Listing {
    Here(StoreId),
    /// The store has moved away, or hasn't finished arriving.
    Elsewhere,
}

pub(crate) fn key(path: &TenantPath) -> Vec<u8> {
    DatabaseArea::Tenants.space().pack(path.segments())
}

pub(crate) fn find(tx: &kv::Transaction, path: &TenantPath) -> Result<Option<Listing>> {
    tx.get(key(path))?.map(|stored| decode(&stored)).transpose()
}

pub(crate) fn decode(stored: &[u8]) -> Result<Listing> {
    Ok(unpack::<Option<StoreId>>(stored)
        .or_corrupt(TENANTS)?
        .map_or(Listing::Elsewhere, Listing::Here))
}

pub(crate) fn list(tx: &mut kv::Transaction, path: &TenantPath, listing: Listing) -> Result<()> {
    let store = if let Listing::Here(store) = listing { Some(store) } else { None };
    spare::set_both(tx, &key(path), &pack(store))
}

pub(crate) fn unlist(tx: &mut kv::Transaction, path: &TenantPath) -> Result<()> {
    spare::clear_both(tx, &key(path))
}

/// Returns the path in a key of the list.
pub(crate) fn path_of(key: &[u8]) -> Result<TenantPath> {
    path_in(&DatabaseArea::Tenants.space(), key)
}

/// Returns the path in a key of any area that is keyed by path.
pub(crate) fn path_in(area: &Subspace, key: &[u8]) -> Result<TenantPath> {
    area.unpack::<Vec<String>>(key).or_corrupt(TENANTS).map(TenantPath::new)
}

/// Ends a store, and leaves its keys to the sweep.
///
/// Every transaction on a store reads its header, so those that are under way will conflict.
pub(crate) fn discard(tx: &mut kv::Transaction, store: StoreId, now: Timestamp) -> Result<()> {
    tx.clear(StoreKeys::new(store).header())?;
    for chore in [Chore::Sweep, Chore::Erase] {
        Task { chore, since: now, store }.add(tx)?;
    }
    Ok(tx.set(DatabaseArea::Trash.space().pack(store), [])?)
}

pub(crate) fn not_found(path: &TenantPath) -> Error {
    Error::new(ErrorKind::NotFound, format!("there is no store {:?}", path.to_string()))
}
