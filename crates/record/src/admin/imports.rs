//! The notes on stores that are being moved or restored here, and on what became of them.

use crate::error::{OrCorrupt, Result};
use crate::format::ids::{IncarnationId, StoreId};
use crate::format::layout::DatabaseArea;
use crate::format::tenants::{self, TenantPath};
use crate::kv;
use crate::kv::Durability;
use crate::kv::tuple::{pack, unpack};
use crate::store::database::Database;
use crate::store::state::StoreState;

pub(crate) fn key(path: &TenantPath) -> Vec<u8> {
    DatabaseArea::Imports.space().pack(path.segments())
}

pub(crate) fn importing(tx: &kv::Transaction, path: &TenantPath) -> Result<Option<StoreId>> {
    tx.get(key(path))?.map(|id| unpack(&id).or_corrupt("the list of arriving stores")).transpose()
}

pub(crate) fn outcome_key(incarnation_id: IncarnationId) -> Vec<u8> {
    DatabaseArea::Outcomes.space().pack(incarnation_id)
}

/// Returns whether an import went live or was abandoned. Either is final.
pub(crate) fn outcome(tx: &kv::Transaction, incarnation_id: IncarnationId) -> Result<Option<bool>> {
    tx.get(outcome_key(incarnation_id))?
        .map(|stored| unpack(&stored).or_corrupt("the outcome of a move"))
        .transpose()
}

pub(crate) fn forget_outcome(db: &Database, incarnation_id: IncarnationId) -> Result<()> {
    Ok(db.0.kv.transact(|tx| {
        tx.set_durability(Durability::Relaxed);
        tx.clear(outcome_key(incarnation_id))
    })?)
}

/// Abandons whatever has arrived at a path so far.
pub(crate) fn discard_import(
    db: &Database,
    tx: &mut kv::Transaction,
    path: &TenantPath,
) -> Result<()> {
    let Some(id) = importing(tx, path)? else { return Ok(()) };
    tx.set(outcome_key(StoreState::load(db, tx, id)?.header.incarnation_id), pack(false))?;
    tenants::discard(tx, id, db.now())?;
    Ok(tx.clear(key(path))?)
}
