//! Mending the catalog of schemas.

use std::sync::Arc;

use lodger_schema::Definition;

use crate::error::Result;
use crate::format::layout::DatabaseArea;
use crate::kv::tuple::{pack, unpack};
use crate::schema::catalog::Catalog;
use crate::steps::Stepper;
use crate::store::database::Database;

/// Adds the schemas that the caller has `supplied`, and takes those that are lost out of their families.
///
/// A schema that a store has, and that its family lacks, joins when the store is mended.
pub(super) fn mend(db: &Database, supplied: &[Arc<Definition>]) -> Result<()> {
    db.0.kv.try_transact(|tx| supplied.iter().try_for_each(|schema| Catalog::keep(tx, schema)))?;
    Stepper::TO_THE_END.change_each(
        &db.0.kv,
        DatabaseArea::Families.space().range(),
        |tx, family, stored| {
            let mut surviving = Vec::new();
            for hash in unpack::<Vec<Vec<u8>>>(stored).unwrap_or_default() {
                if Catalog::has(tx, &hash)? {
                    surviving.push(hash);
                }
            }
            Ok(if surviving.is_empty() {
                tx.clear(family)
            } else {
                tx.set(family, pack(surviving))
            }?)
        },
    )
}

/// Returns every schema, with the newer versions of a family before the older.
pub(super) fn candidates(db: &Database) -> Result<Vec<Arc<Definition>>> {
    let known = db.schemas()?;
    let known = known.iter().rev().map(|schema| schema.definition().cloned());
    let mut candidates: Vec<Arc<Definition>> = known.collect::<Result<_>>()?;
    db.0.kv.try_read(|tx| {
        let catalog = DatabaseArea::Catalog.space();
        for row in tx.range(&catalog) {
            let hash: Vec<u8> = catalog.unpack(&row?.0)?;
            if candidates.iter().all(|known| known.hash()[..] != hash) {
                candidates.push(db.0.catalog.definition(tx, &hash)?);
            }
        }
        Ok(candidates)
    })
}
