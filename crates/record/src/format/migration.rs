//! Brings the rows of format 1 to format 2. No other file of this crate knows format 1.
//!
//! The engine has shut the older release out by now. Each step can be taken again after a crash,
//! and by several processes at once.

use super::layout::DatabaseArea;
use super::spare;
use crate::error::{Error, ErrorKind, Result};
use crate::kv;

pub(crate) fn run(db: &kv::Database) -> Result<()> {
    match add_spares(db) {
        // The stores that the damage has missed can still be used and backed up.
        Err(error) if error.kind() == ErrorKind::Corrupt => {
            tracing::warn!(%error, "can't copy the list of tenants and their schemas");
            Ok(())
        }
        outcome => outcome,
    }
}

fn add_spares(db: &kv::Database) -> Result<()> {
    let lacks_spares = db.try_read(|tx| {
        let last_family = tx.range(&DatabaseArea::Families.space()).reverse().limit(1).next();
        let Some((family, _)) = last_family.transpose()? else { return Ok(false) };
        Ok::<_, Error>(tx.get(spare::key(&family))?.is_none())
    })?;
    if lacks_spares { spare::copy_all(db) } else { Ok(()) }
}
