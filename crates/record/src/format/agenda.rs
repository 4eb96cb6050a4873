//! Which stores have work waiting, and since when.
//!
//! The *agenda* lists tasks by kind and time, so maintenance reads only those that are due. It lies
//! in the database's own partition, which on PostgreSQL every writer of it has to lock. So each store
//! also notes that it is listed, in a [`Due`] row of its own, and a writer who finds that adds nothing.
//!
//! A visit first *claims* the row. From then on writers list the store again, and one who has relied
//! on the row conflicts. So whatever a visit doesn't see has a task of its own.
//!
//! The agenda holds no paths, so a task that outlives its store tells nothing about it.
//!
//! # Example
//!
//! Store 7 deletes a record on day 1, and two more on day 2. Deletions are kept for 90 days:
//!
//! ```text
//!                        7, DUE, Purge     0, AGENDA, Purge
//! day 1: delete          1                 (1, 7)
//! day 2: delete twice    1                 (1, 7)             they only read the row
//! day 91: claim          1, claimed        (1, 7)             a delete would now add a task
//!         purge one      1, claimed        (1, 7)
//!         release        2                 (1, 7) (2, 7)      the oldest deletion that is left
//!         strike         2                 (2, 7)
//! ```

use super::areas::StoreArea;
use super::ids::{self, StoreId, Timestamp};
use super::layout::{DatabaseArea, StoreKeys};
use super::tenants::TenantPath;
use crate::error::{OrCorrupt, Result};
use crate::kv;
use crate::kv::tuple::{pack, unpack};
use crate::kv::{KeyRange, Subspace};

pub(crate) const AGENDA: &str = "the agenda of maintenance";

/// A kind of work. One can make work for another, so a pass takes them in an order of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Chore {
    /// Looking at every store, after a migration or a salvage. It is the database's own.
    Survey = 0,
    /// Building indexes, and deleting the rest of large zones.
    Finish = 1,
    /// Forgetting old deletions, requests and removed types.
    Purge = 2,
    /// Clearing the keys of what has been dropped.
    Sweep = 3,
    /// Taking what is left of deleted records out of the indexes.
    Erase = 4,
    /// Taking it out of the files. It is the database's own.
    Rewrite = 5,
    /// Deleting the records whose time has come. Its task has the first such time.
    Expire = 6,
    /// Following up deletions that had too many referrers for one transaction.
    Cascade = 7,
    /// Removing the assets that no record refers to. Its task has the time at which the first may go.
    Release = 8,
}

/// A row of the agenda.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Task {
    pub(crate) chore: Chore,
    /// When its cause happened. How long it then waits is for whoever does it to say.
    pub(crate) since: Timestamp,
    /// [`StoreId::ABSENT`] if it is the database's own.
    pub(crate) store: StoreId,
}

/// A store's note that the agenda has a task for it.
pub(crate) struct Due {
    pub(crate) since: Timestamp,
    /// Tells a claim from the next, so that a slow visit doesn't end one that has seen more.
    claim: Option<u64>,
    pub(crate) path: TenantPath,
}

/// A visit that has begun. Those that begin with no writer between them share one.
#[derive(Clone, Copy)]
pub(crate) struct Claim {
    id: u64,
    pub(crate) since: Timestamp,
}

impl Chore {
    pub(crate) const ALL: [Self; 9] = [
        Self::Survey,
        Self::Finish,
        Self::Purge,
        Self::Sweep,
        Self::Erase,
        Self::Rewrite,
        Self::Expire,
        Self::Cascade,
        Self::Release,
    ];

    pub(crate) fn tasks(self) -> Subspace {
        DatabaseArea::Agenda.space().child(self as u32)
    }

    pub(crate) fn due_key(self, keys: &StoreKeys) -> Vec<u8> {
        keys.area(StoreArea::Due).pack(self as u32)
    }

    /// Never written. Writers who list a store don't conflict with each other, but all do with a claim.
    fn fence(self, keys: &StoreKeys) -> KeyRange {
        KeyRange::key(keys.area(StoreArea::Due).pack((self as u32, None::<()>)))
    }
}

impl Task {
    pub(crate) fn of_database(chore: Chore, since: Timestamp) -> Self {
        Self { chore, since, store: StoreId::ABSENT }
    }

    pub(crate) fn key(self) -> Vec<u8> {
        self.chore.tasks().pack((self.since, self.store))
    }

    pub(crate) fn decode(chore: Chore, key: &[u8]) -> Result<Self> {
        let (since, store) = chore.tasks().unpack(key).or_corrupt(AGENDA)?;
        Ok(Self { chore, since, store })
    }

    pub(crate) fn add(self, tx: &mut kv::Transaction) -> Result<()> {
        Ok(tx.set(self.key(), [])?)
    }

    /// Notes the task in its store, and returns whether the agenda lacks it.
    pub(crate) fn note(self, tx: &mut kv::Transaction, path: &TenantPath) -> Result<bool> {
        let keys = StoreKeys::new(self.store);
        tx.add_read_conflict(self.chore.fence(&keys));
        // A row that is damaged must not stop the store's writers.
        let stored = tx.snapshot().get(self.chore.due_key(&keys))?;
        let due = stored.and_then(|stored| Due::decode(&stored).ok());
        if due.is_some_and(|due| due.claim.is_none() && due.since <= self.since) {
            return Ok(false);
        }
        let due = Due { since: self.since, claim: None, path: path.clone() };
        due.write(tx, &keys, self.chore).map(|()| true)
    }
}

impl Due {
    pub(crate) fn read(
        tx: &kv::Transaction,
        keys: &StoreKeys,
        chore: Chore,
    ) -> Result<Option<Self>> {
        tx.get(chore.due_key(keys))?.map(|stored| Self::decode(&stored)).transpose()
    }

    /// Begins a visit, if there is any work.
    pub(crate) fn claim(
        tx: &mut kv::Transaction,
        keys: &StoreKeys,
        chore: Chore,
    ) -> Result<Option<Claim>> {
        let Some(due) = Self::read(tx, keys, chore)? else { return Ok(None) };
        let claim = Claim { id: due.claim.unwrap_or_else(ids::random), since: due.since };
        if due.claim.is_none() {
            tx.add_write_conflict(chore.fence(keys));
            Self { claim: Some(claim.id), ..due }.write(tx, keys, chore)?;
        }
        Ok(Some(claim))
    }

    /// Ends a visit. The row stays if a writer has listed the store again.
    pub(crate) fn release(
        tx: &mut kv::Transaction,
        keys: &StoreKeys,
        chore: Chore,
        claim: Claim,
    ) -> Result<()> {
        if Self::read(tx, keys, chore)?.is_some_and(|due| due.claim == Some(claim.id)) {
            tx.clear(chore.due_key(keys))?;
        }
        Ok(())
    }

    fn decode(stored: &[u8]) -> Result<Self> {
        let (since, claim, segments): (_, _, Vec<String>) = unpack(stored).or_corrupt(AGENDA)?;
        Ok(Self { since, claim, path: TenantPath::new(segments) })
    }

    fn write(&self, tx: &mut kv::Transaction, keys: &StoreKeys, chore: Chore) -> Result<()> {
        Ok(tx.set(chore.due_key(keys), pack((self.since, self.claim, self.path.segments())))?)
    }
}

/// Lists what a store has noted, after its rows have come from elsewhere.
pub(crate) fn list_noted(tx: &mut kv::Transaction, store: StoreId) -> Result<()> {
    let keys = StoreKeys::new(store);
    let noted = tx.get_many(&Chore::ALL.map(|chore| chore.due_key(&keys)))?;
    for (chore, stored) in Chore::ALL.into_iter().zip(noted) {
        if let Some(stored) = stored {
            Task { chore, since: Due::decode(&stored)?.since, store }.add(tx)?;
        }
    }
    Ok(())
}
