//! Which tenants a database has, and the stores that are on their way in or out.

use std::collections::VecDeque;

use super::imports::discard_import;
use crate::error::{Error, ErrorKind, Result};
use crate::format::layout::DatabaseArea;
use crate::format::tenants::{self, Listing, TenantPath};
use crate::kv;
use crate::kv::KeyRange;
use crate::store::database::Database;
use crate::store::role;
use crate::store::state::StoreState;

/// An iterator over tenant paths, in order. It reads them in batches, each from a new snapshot.
///
/// It goes on after an entry that is damaged, and ends after a read that fails.
#[derive(Debug)]
#[must_use]
pub struct Tenants {
    db: Database,
    /// `None` after the last batch, or a read that failed.
    unread: Option<KeyRange>,
    batch: VecDeque<Result<TenantPath>>,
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
        tenants::check(&path)?;
        self.0.kv.try_transact(|tx| {
            if role::has_replica(tx, &path)? {
                return Err(Error::new(
                    ErrorKind::Moved,
                    "the store belongs to a cluster; delete it there",
                ));
            }
            discard_import(self, tx, &path)?;
            let Some(listing) = tenants::find(tx, &path)? else { return Ok(false) };
            tenants::unlist(tx, &path)?;
            let Listing::Here(store) = listing else { return Ok(false) };
            if StoreState::load(self, tx, store).is_ok_and(|state| state.header.successor.is_some())
            {
                return Err(Error::new(
                    ErrorKind::Moved,
                    "the store is being moved; finish or cancel that first",
                ));
            }
            tenants::discard(tx, store).map(|()| true)
        })
    }
}

impl Tenants {
    const BATCH: usize = 1000;

    fn read(&mut self, range: KeyRange) -> Result<()> {
        let rows: Vec<(kv::Bytes, kv::Bytes)> =
            self.db.0.kv.read(|tx| tx.range(range.clone()).limit(Self::BATCH).collect())?;
        // A listing that is damaged is for whoever opens the store to report.
        let is_here = |listing| !matches!(tenants::decode(listing), Ok(Listing::Elsewhere));
        let here = rows.iter().filter(|(_, listing)| is_here(listing));
        self.batch.extend(here.map(|(key, _)| tenants::path_of(key)));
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
        self.batch.pop_front()
    }
}
