//! Which tenants a database has, and the stores that are on their way in or out.

use std::collections::VecDeque;

use super::imports::discard_import;
use crate::error::{Error, ErrorKind, Result};
use crate::format::agenda::{Chore, Task};
use crate::format::layout::DatabaseArea;
use crate::format::tenants::deleted;
use crate::format::tenants::{self, Listing, TenantPath};
use crate::kv::{KeyRange, Subspace};
use crate::steps::StepLimit;
use crate::store::database::Database;
use crate::store::role::find_replica;
use crate::store::shares;
use crate::store::state::StoreState;

/// An iterator over tenant paths, in order. It reads them in batches, each from a new snapshot.
///
/// It goes on after an entry that is damaged, and leaves a database after a read that fails.
#[derive(Debug)]
#[must_use]
pub struct Tenants {
    /// What is left to read, in one database or in each of a cluster's directory.
    unread: VecDeque<(Database, KeyRange)>,
    area: Subspace,
    /// Says by its value whether a path is listed.
    keeps: fn(&[u8]) -> bool,
    batch: VecDeque<Result<TenantPath>>,
}

impl Database {
    /// Returns the paths of all stores.
    pub fn tenants(&self) -> Tenants {
        self.tenants_under(&TenantPath::default())
    }

    /// Returns the paths of the stores whose first segments are `prefix`.
    pub fn tenants_under(&self, prefix: impl IntoIterator<Item = impl AsRef<str>>) -> Tenants {
        // A listing that is damaged is for whoever opens the store to report.
        let is_here = |listing: &[u8]| !matches!(tenants::decode(listing), Ok(Listing::Elsewhere));
        let area = DatabaseArea::Tenants.space();
        Tenants::new(std::slice::from_ref(self), area, &TenantPath::new(prefix), is_here)
    }

    /// Deletes the store at exactly this path, and returns whether there was one.
    ///
    /// That takes the same time for any size: [maintenance](Self::maintain) frees its space and erases it.
    /// Handles that are still open see an empty store, which their next save creates anew.
    /// If the store has moved away, this frees the path for a new one.
    pub fn delete_tenant(&self, path: impl IntoIterator<Item = impl AsRef<str>>) -> Result<bool> {
        let path = TenantPath::new(path);
        tenants::check(&path)?;
        self.0.kv.try_transact(|tx| {
            if find_replica(tx, &path)?.is_some() {
                return Err(Error::new(
                    ErrorKind::Moved,
                    "the store belongs to a cluster; delete it there",
                ));
            }
            discard_import(self, tx, &path)?;
            let Some(listing) = tenants::find(tx, &path)? else { return Ok(false) };
            tenants::unlist(tx, &path)?;
            deleted::note(tx, &deleted::hash(&path))?;
            let Listing::Here(store) = listing else {
                // Its path was all that was left here.
                return Task::of_database(Chore::Erase, self.now()).add(tx).map(|()| false);
            };
            if StoreState::load(self, tx, store).is_ok_and(|state| state.header.successor.is_some())
            {
                return Err(Error::new(
                    ErrorKind::Moved,
                    "the store is being moved; finish or cancel that first",
                ));
            }
            shares::remove_pointers(tx, store, &path)?;
            tenants::discard(tx, store, self.now()).map(|()| true)
        })
    }
}

impl Tenants {
    pub(crate) fn new(
        databases: &[Database],
        area: Subspace,
        prefix: &TenantPath,
        keeps: fn(&[u8]) -> bool,
    ) -> Self {
        let range = area.child(prefix.segments()).range();
        let unread = databases.iter().map(|db| (db.clone(), range.clone())).collect();
        Self { unread, area, keeps, batch: VecDeque::new() }
    }

    fn read(&mut self, db: Database, range: KeyRange) -> Result<()> {
        let step = db.0.kv.try_read(|tx| StepLimit::USUAL.first_of(tx, &range))?;
        for (key, _) in step.rows.iter().filter(|(_, value)| (self.keeps)(value)) {
            self.batch.push_back(tenants::path_in(&self.area, key));
        }
        if let Some(rest) = step.rest_of(&range) {
            self.unread.push_front((db, rest));
        }
        Ok(())
    }
}

impl Iterator for Tenants {
    type Item = Result<TenantPath>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.batch.is_empty() {
            let (db, range) = self.unread.pop_front()?;
            if let Err(error) = self.read(db, range) {
                return Some(Err(error));
            }
        }
        self.batch.pop_front()
    }
}
