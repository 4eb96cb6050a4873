//! What is kept of a deleted store: a hash of its path.
//!
//! A device that finds no store would otherwise take it for lost, and send everything back.

use sha2::{Digest, Sha256};

use super::TenantPath;
use crate::error::Result;
use crate::format::layout::DatabaseArea;
use crate::kv;
use crate::kv::tuple::pack;

pub(crate) fn hash(path: &TenantPath) -> Vec<u8> {
    Sha256::digest(pack(path.segments()))[..16].to_vec()
}

pub(crate) fn note(tx: &mut kv::Transaction, hash: &[u8]) -> Result<()> {
    Ok(tx.set(DatabaseArea::DeletedTenants.space().pack(hash), [])?)
}

/// Returns whether any store with this path has ever been deleted.
pub(crate) fn is_noted(tx: &kv::Transaction, path: &TenantPath) -> Result<bool> {
    Ok(tx.get(DatabaseArea::DeletedTenants.space().pack(&hash(path)[..]))?.is_some())
}
