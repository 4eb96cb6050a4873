//! Upgrading all stores ahead of their first use.

use super::stores::for_each_store;
use crate::error::{ErrorKind, Result};
use crate::format::tenants::TenantPath;
use crate::kv::Durability;
use crate::schema::Schema;
use crate::steps::Stepper;
use crate::store::database::Database;
use crate::store::failures::Failures;
use crate::store::{Build, RecordStore};

impl Database {
    /// Upgrades every store that has an older version of `schema`, builds the new indexes, and returns
    /// how many stores it upgraded. Without it, each store is upgraded when it is first used.
    ///
    /// It works beside other work, and can be cut off and called again. It goes on past stores that
    /// fail, and then fails and names them.
    pub fn upgrade_stores(&self, schema: &Schema) -> Result<u64> {
        let definition = schema.definition()?;
        self.0.kv.try_read(|tx| self.0.catalog.check(tx, definition))?;
        let mut upgraded = 0;
        let mut upgrade = |path: &TenantPath| {
            if RecordStore::open_existing(self, path)?.definition().family() != definition.family()
            {
                return Ok(());
            }
            let store = RecordStore::at(self, path.clone(), definition)?;
            if self.read(|snapshot| Ok(snapshot.store(&store)?.state.is_behind))? {
                store.write(|tx| {
                    tx.set_durability(Durability::Relaxed);
                    Ok(())
                })?;
                upgraded += 1;
            }
            store.build(Build::pending())
        };
        let mut failures = Failures::default();
        for_each_store(self.tenants(), Stepper::TO_THE_END, &mut failures, |_, path| {
            match upgrade(path) {
                // It is for its new database to look after.
                Err(error) if error.kind() == ErrorKind::Moved => Ok(()),
                outcome => outcome,
            }
        })?;
        self.flush()?;
        failures.finish()?;
        Ok(upgraded)
    }
}
