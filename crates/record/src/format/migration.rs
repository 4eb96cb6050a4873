//! Brings the rows of format 1 to format 2. No other file of this crate knows format 1.
//!
//! The engine has shut the older release out by now. Each step can be taken again after a crash,
//! and by several processes at once.

use super::agenda::{Chore, Task};
use super::ids::Timestamp;
use super::layout::DatabaseArea;
use super::spare;
use crate::error::{Error, ErrorKind, Result};
use crate::kv;

pub(crate) fn run(db: &kv::Database, now: impl Fn() -> Timestamp) -> Result<()> {
    match migrate(db, now) {
        // The stores that the damage has missed can still be used and backed up.
        Err(error) if error.kind() == ErrorKind::Corrupt => {
            tracing::warn!(%error, "can't copy the list of tenants and their schemas");
            Ok(())
        }
        outcome => outcome,
    }
}

fn migrate(db: &kv::Database, now: impl Fn() -> Timestamp) -> Result<()> {
    let lacks_spares = db.try_read(|tx| {
        let last_family = tx.range(&DatabaseArea::Families.space()).reverse().limit(1).next();
        let Some((family, _)) = last_family.transpose()? else { return Ok(false) };
        Ok::<_, Error>(tx.get(spare::key(&family))?.is_none())
    })?;
    if !lacks_spares {
        return Ok(());
    }
    // Format 1 has no agenda, and its files still hold what it has deleted.
    db.try_transact(|tx| {
        Task::of_database(Chore::Survey, Timestamp::default()).add(tx)?;
        Task::of_database(Chore::Erase, now()).add(tx)
    })?;
    spare::copy_all(db)
}
