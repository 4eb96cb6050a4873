//! Mending the list of tenants, and finding out what each store id stands for.

use std::collections::BTreeMap;

use super::Loss;
use super::doubt::{self, Doubt};
use crate::error::{Error, Result};
use crate::format::groups::groups;
use crate::format::ids::StoreId;
use crate::format::layout::DatabaseArea;
use crate::format::spare;
use crate::format::tenants::{self, Listing, TenantPath};
use crate::kv::tuple::{pack, unpack};
use crate::kv::{Bytes, Subspace};
use crate::steps::Stepper;
use crate::store::database::Database;
use crate::{kv, limits};

/// Every store id that has keys, or that the first partition mentions.
pub(super) struct Census {
    pub(super) stores: BTreeMap<StoreId, Standing>,
    /// Whether a store that isn't listed is known not to be a tenant's.
    pub(super) is_whole: bool,
}

/// What the first partition says about a store.
#[derive(Default)]
pub(super) struct Standing {
    pub(super) path: Option<TenantPath>,
    pub(super) is_deleted: bool,
    /// The key that says that it is being moved or restored here.
    pub(super) import: Option<Bytes>,
    /// The key that says that it is a cluster's copy.
    pub(super) replica: Option<Bytes>,
}

/// Puts spares in the place of rows that are lost, and reports the paths that have lost both.
pub(super) fn restore_from_spares(db: &Database, doubt: &Doubt) -> Result<Vec<Loss>> {
    let mut has_spares = false;
    let spares = spare::space();
    Stepper::TO_THE_END.change_each(&db.0.kv, spares.range(), |tx, key, value| {
        has_spares = true;
        let original = spares.strip(key)?;
        let is_better = match (doubt.covers(original), doubt.covers(key)) {
            (true, false) => true,
            (false, true) => false,
            _ => tx.get(original)?.is_none(),
        };
        Ok(if is_better { tx.set(original, value) } else { Ok(()) }?)
    })?;

    let name = |key: &[u8]| {
        let path = tenants::path_of(key).ok().filter(|path| tenants::check(path).is_ok());
        path.map(|path| format!("{:?}", path.to_string()))
    };
    let gaps = doubt.within(DatabaseArea::Tenants.space().range());
    let gaps = gaps.filter(|gap| !has_spares || doubt.touches(spare::range(gap)));
    let report = |gap| format!("tenants may be missing, {}", doubt::describe(&gap, name));
    Ok(gaps.map(report).map(Loss::of_anyone).collect())
}

impl Census {
    /// Also makes sure that none of the ids is given out again.
    pub(super) fn take(db: &Database, is_whole: bool) -> Result<Self> {
        let mut census = Self { stores: BTreeMap::new(), is_whole };
        census.read_listings(db)?;
        db.0.kv.try_read_for(limits::LONG_READ, |tx| census.read_others(tx))?;

        let unused = census.stores.last_key_value().map_or(1, |(last, _)| last.0 + 1);
        let counter = DatabaseArea::NextId.space();
        db.0.kv.try_transact(|tx| {
            let stored = tx.get(counter.prefix())?.and_then(|stored| unpack::<u64>(&stored).ok());
            Ok::<_, Error>(tx.set(counter.prefix(), pack(unused.max(stored.unwrap_or(0))))?)
        })?;
        Ok(census)
    }

    fn read_listings(&mut self, db: &Database) -> Result<()> {
        Stepper::TO_THE_END.change_each(
            &db.0.kv,
            DatabaseArea::Tenants.space().range(),
            |tx, key, stored| {
                match (tenants::path_of(key), tenants::decode(stored)) {
                    (Ok(path), Ok(Listing::Here(id))) => self.standing(id).path = Some(path),
                    (Ok(_), Ok(Listing::Elsewhere)) => {}
                    _ => {
                        self.is_whole = false;
                        tx.clear(key)?;
                    }
                }
                Ok(())
            },
        )
    }

    fn read_others(&mut self, tx: &kv::Transaction) -> Result<()> {
        for partition in groups(tx, Subspace::default(), 1, Some(pack(0))) {
            let partition = partition?.packed;
            if let Ok(id) = unpack(&partition)
                && partition != spare::space().prefix()
            {
                self.standing(id);
            }
        }
        let trash = DatabaseArea::Trash.space();
        for row in tx.range(&trash) {
            if let Ok(id) = trash.unpack(&row?.0) {
                self.standing(id).is_deleted = true;
            }
        }
        for row in tx.range(&DatabaseArea::Imports.space()) {
            let (key, id) = row?;
            self.standing(unpack(&id)?).import = Some(key);
        }
        for row in tx.range(&DatabaseArea::Replicas.space()) {
            let (key, id) = row?;
            self.standing(unpack(&id)?).replica = Some(key);
        }
        Ok(())
    }

    fn standing(&mut self, id: StoreId) -> &mut Standing {
        self.stores.entry(id).or_default()
    }
}
