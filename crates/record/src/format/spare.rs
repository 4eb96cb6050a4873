//! A second copy of the rows that no store can be used without: its path, and its schema.
//!
//! They all lie in the first partition, so one bad block there could cost every tenant. Their spares
//! lie in the last, under `u64::MAX` and then the same key. Only a [salvage](crate::admin::salvage) reads them.

use super::layout::DatabaseArea;
use crate::error::Result;
use crate::kv;
use crate::kv::tuple::Packed;
use crate::kv::{KeyRange, Subspace};
use crate::steps::Stepper;

/// The areas that have spares. The families are last, so that theirs show that all were copied.
pub(crate) const AREAS: [DatabaseArea; 3] =
    [DatabaseArea::Catalog, DatabaseArea::Tenants, DatabaseArea::Families];

pub(crate) fn space() -> Subspace {
    Subspace::new(u64::MAX)
}

pub(crate) fn key(original: &[u8]) -> Vec<u8> {
    space().pack(Packed(original))
}

pub(crate) fn range(originals: &KeyRange) -> KeyRange {
    (key(originals.start())..key(originals.end())).into()
}

/// Writes a row and its spare.
pub(crate) fn set_both(tx: &mut kv::Transaction, original: &[u8], value: &[u8]) -> Result<()> {
    tx.set(original, value)?;
    Ok(tx.set(key(original), value)?)
}

pub(crate) fn clear_both(tx: &mut kv::Transaction, original: &[u8]) -> Result<()> {
    tx.clear(original)?;
    Ok(tx.clear(key(original))?)
}

/// Gives each row a spare, beside other work.
pub(crate) fn copy_all(db: &kv::Database) -> Result<()> {
    AREAS.iter().try_for_each(|area| {
        Stepper::TO_THE_END.change_each(db, area.space().range(), |tx, original, value| {
            Ok(tx.set(key(original), value)?)
        })
    })
}

/// Replaces all spares, in a database that nobody else is using.
pub(crate) fn renew_all(db: &kv::Database) -> Result<()> {
    Stepper::TO_THE_END.change_each(db, space().range(), |tx, spare, _| Ok(tx.clear(spare)?))?;
    copy_all(db)
}
