//! A store's place on one node, and the changes of its role.

use std::sync::Arc;

use lodger_schema::Definition;
use parking_lot::Mutex;

use super::log::{Log, Position};
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::layout::{StoreArea, StoreKeys};
use crate::format::random;
use crate::format::tenants::{self, Listing, TenantPath};
use crate::kv;
use crate::kv::Durability;
use crate::kv::tuple::{pack, unpack};
use crate::schema::Schema;
use crate::schema::store_schema::StoreSchema;
use crate::store::Reader;
use crate::store::database::{Database, ReadCheck, Shared};
use crate::store::role::{
    self, Duty, Part, REPLICA, encode, fenced, replica_id, space, superseded,
};
use crate::store::state::{Header, StoreState};
use crate::sync::Ending;

/// How many epochs back a writer can learn what became of its commit.
const EPOCHS_KEPT: usize = 8;

/// A server that may have lost commits skips at least this many versions, so a commit that lies
/// further before the end of its epoch may be one of those.
const SHORTEST_LEAP: u64 = 1 << 32;

/// Above every key of a store.
pub(super) const FULL: &[u8] = b"\xff";

/// One node's copy of a store.
pub struct Replica {
    pub(super) db: Database,
    pub(super) path: TenantPath,
    pub(super) id: u64,
    pub(super) keys: StoreKeys,
    /// Its position and the schema that it has been sent, as far as we know. Whoever holds the
    /// lock brings it the entries of all who are waiting.
    pub(super) known: Mutex<(Option<Position>, Option<StoreSchema>)>,
}

/// What the replicas of a new store all start from.
pub struct NewStore(Header, Arc<Definition>);

impl NewStore {
    /// Describes an empty store. Its schema must be in the catalog of each node.
    pub fn new(schema: &Schema) -> Result<Self> {
        let definition = Arc::clone(schema.definition()?);
        Ok(Self(Header { is_clustered: true, ..Header::new(&definition) }, definition))
    }
}

impl Replica {
    /// Fails with `Moved` if the node has none.
    pub fn open(db: &Database, path: &TenantPath) -> Result<Self> {
        let id = db.0.kv.try_read(|tx| replica_id(tx, path))?;
        Ok(Self::new(db, path, id.ok_or_else(|| fenced("the node has no copy of the store"))?))
    }

    /// Makes a replica with an empty store, in place of any from an earlier epoch.
    pub fn create(
        db: &Database,
        path: &TenantPath,
        epoch: u64,
        new_store: &NewStore,
    ) -> Result<Self> {
        let state = StoreState::plan(db, &new_store.1, new_store.0.clone())?;
        let replica = Self::new(db, path, state.id);
        replica.take_place(epoch, Duty::Copy, |tx| state.create(tx, path)).map(|()| replica)
    }

    /// Makes a replica that is to be [filled](Self::fill) from a home, whose log is pinned at `start`.
    pub fn begin_filling(
        db: &Database,
        path: &TenantPath,
        epoch: u64,
        start: Position,
    ) -> Result<Self> {
        let replica = Self::new(db, path, db.0.store_ids.next(&db.0.kv)?);
        let begin = |tx: &mut kv::Transaction| {
            tenants::list(tx, path, Listing::Elsewhere)?;
            replica.log().note(tx, Part::Floor, start)
        };
        replica.take_place(epoch, Duty::Filling(epoch, Vec::new()), begin).map(|()| replica)
    }

    /// Makes a replica of an ordinary store.
    pub fn adopt(db: &Database, path: &TenantPath, epoch: u64) -> Result<Self> {
        commit(db, |tx| {
            let state = StoreState::find(db, tx, path)?.ok_or_else(|| tenants::not_found(path))?;
            let replica = Self::new(db, path, state.id);
            if !state.header.is_clustered {
                state.changed(|header| header.is_clustered = true).write_header(tx)?;
                tx.set(role::key(path), pack(state.id))?;
                replica.set_state(tx, epoch, &Duty::Copy)?;
            }
            Ok(replica)
        })
    }

    /// Removes the node's replica, if it has one that is from no later epoch.
    pub fn remove(db: &Database, path: &TenantPath, epoch: u64) -> Result<()> {
        commit(db, |tx| vacate(db, tx, path, epoch))
    }

    /// Returns whether it is being filled in this epoch.
    pub fn is_filling(&self, epoch: u64) -> Result<bool> {
        let state = self.db.0.kv.try_read(|tx| self.state(tx))?;
        Ok(matches!(state, (now, Duty::Filling(since, _)) if [now, since] == [epoch; 2]))
    }

    /// Returns the epoch in which it is the home, if it is.
    pub fn home_epoch(&self) -> Result<Option<u64>> {
        let (epoch, duty) = self.db.0.kv.try_read(|tx| self.state(tx))?;
        Ok((duty == Duty::Home).then_some(epoch))
    }

    /// Shuts out all earlier epochs, and returns its position. A replica that has been filled in the
    /// epoch `filled_in` becomes a copy.
    pub fn fence(&self, epoch: u64, filled_in: Option<u64>) -> Result<Position> {
        commit(&self.db, |tx| {
            match self.state(tx)? {
                (later, _) if later > epoch => return Err(superseded()),
                (_, Duty::Filling(since, reached))
                    if Some(since) == filled_in && reached == FULL =>
                {
                    tenants::list(tx, &self.path, Listing::Here(self.id))?;
                }
                (_, Duty::Home | Duty::Copy) if filled_in.is_none() => {}
                _ => return Err(fenced("the node's copy of the store is incomplete")),
            }
            self.set_state(tx, epoch, &Duty::Copy)
        })?;
        // Only now can no other commit get in.
        self.position()
    }

    /// Makes it the home, with an entry in the log whose position it returns.
    ///
    /// Another node counts versions in its own way, so a change of node begins a new incarnation.
    pub fn promote(&self, epoch: u64, node: &str) -> Result<Position> {
        let receipt = commit(&self.db, |tx| {
            self.duty_in(tx, epoch)?;
            let (issuer, mut ends) = self.epochs(tx)?;
            let is_issuer = issuer.is_none_or(|issuer| issuer == node);
            let state = StoreState::load(&self.db, tx, self.id)?;
            let (key, ending) = Ending::row(tx, &state, is_issuer)?;
            tx.set(self.keys.all().pack(kv::tuple::Packed(&key)), ending)?;
            if !is_issuer {
                let incarnation = state.header.incarnation.checked_add(1).or_corrupt(REPLICA)?;
                let renew = |it: &mut Header| {
                    (it.incarnation, it.incarnation_id) = (incarnation, random::id())
                };
                state.changed(renew).write_header(tx)?;
            }
            ends.push(self.log().head(tx.reader())?);
            let ends = &ends[ends.len().saturating_sub(EPOCHS_KEPT)..];
            tx.set(self.keys.area(StoreArea::Epochs).prefix(), pack((node, ends)))?;
            let recording = tx.recording(self.keys.all());
            self.log().append(tx, epoch, None, &recording)?;
            tx.clear(space(&self.keys, Part::Pin).prefix())?;
            self.set_state(tx, epoch, &Duty::Home).map(|()| tx.receipt())
        })?;
        Ok((epoch, receipt.version().or_corrupt(REPLICA)?))
    }

    /// Returns whether a commit from an earlier epoch is part of the store, if that is still known.
    pub fn has_inherited(&self, commit: Position) -> Result<Option<bool>> {
        let (_, ends) = self.db.0.kv.try_read(|tx| self.epochs(tx))?;
        let end = ends.into_iter().find(|end| end.0 == commit.0);
        let is_near = |end: &Position| end.1.saturating_sub(commit.1) < SHORTEST_LEAP;
        Ok(end.filter(is_near).map(|end| commit <= end))
    }

    /// Makes the home log every commit for the rest of its epoch, and keep the log from here on.
    pub fn pin(&self, epoch: u64) -> Result<Position> {
        commit(&self.db, |tx| {
            self.duty_in(tx, epoch)?;
            let head = self.log().head(tx.snapshot())?;
            if self.log().noted(tx.reader(), Part::Pin)?.is_none() {
                self.log().note(tx, Part::Pin, head)?;
            }
            Ok(head)
        })
    }

    /// Drops the log up to an entry that every live copy has.
    pub fn trim(&self, epoch: u64, last: Position) -> Result<()> {
        self.db.0.kv.try_transact(|tx| {
            tx.set_durability(Durability::Relaxed);
            self.duty_in(tx, epoch).and_then(|_| self.log().trim(tx, last))
        })
    }

    /// Returns a handle of its database that acts as the home in `epoch`. It commits through `hook`,
    /// and reads what passes `check`.
    pub fn as_home(&self, epoch: u64, hook: Arc<dyn kv::CommitHook>, check: ReadCheck) -> Database {
        let (kv, common) = (self.db.0.kv.with_commit_hook(hook), Arc::clone(&self.db.0.common));
        Database(Arc::new(Shared { kv, home_epoch: Some(epoch), read_check: Some(check), common }))
    }

    /// Returns a handle of `db`, which is the replica's database or a standby of it, whose snapshots
    /// fail with `Moved` unless they show this replica as a whole copy in `epoch`.
    pub fn as_copy(&self, db: &Database, epoch: u64) -> Database {
        let replica = Self::new(db, &self.path, self.id);
        let check = move |tx: &Reader<'_>| match &tx.state {
            Some(state) if state.id == replica.id => replica.duty_in(tx.kv(), epoch).map(drop),
            _ => Err(superseded()),
        };
        let (kv, common) = (db.0.kv.clone(), Arc::clone(&db.0.common));
        Database(Arc::new(Shared {
            kv,
            home_epoch: None,
            read_check: Some(Arc::new(check)),
            common,
        }))
    }

    /// For a commit hook: makes a commit depend on the home's epoch, and logs it if anyone may need it.
    /// Returns the size of its entry.
    pub fn record(
        &self,
        tx: &mut kv::Transaction,
        epoch: u64,
        has_copies: bool,
    ) -> kv::Result<usize> {
        if tx.get(space(&self.keys, Part::State).prefix())?.as_deref()
            != Some(&encode(epoch, &Duty::Home))
        {
            return Err(kv::Error::new(kv::ErrorKind::Fenced, superseded().to_string()));
        }
        // A copy must never hold what its home could lose.
        tx.set_durability(Durability::Synced);
        if !has_copies && tx.get(space(&self.keys, Part::Pin).prefix())?.is_none() {
            return Ok(0);
        }
        let recording = tx.recording(self.keys.all());
        self.log().append(tx, epoch, None, &recording).map(|()| recording.len())
    }

    fn new(db: &Database, path: &TenantPath, id: u64) -> Self {
        let (db, path) = (db.clone(), path.clone());
        Self { db, path, id, keys: StoreKeys::new(id), known: Mutex::default() }
    }

    pub(super) fn log(&self) -> Log<'_> {
        Log(&self.keys)
    }

    fn take_place(
        &self,
        epoch: u64,
        duty: Duty,
        prepare: impl Fn(&mut kv::Transaction) -> Result<()>,
    ) -> Result<()> {
        commit(&self.db, |tx| {
            vacate(&self.db, tx, &self.path, epoch)?;
            if let Some(Listing::Here(_)) = tenants::find(tx, &self.path)? {
                let message =
                    format!("the node has a store {:?} of its own", self.path.to_string());
                return Err(Error::new(ErrorKind::AlreadyExists, message));
            }
            self.db.0.store_ids.check_unused(tx, &self.keys)?;
            tx.set(role::key(&self.path), pack(self.id))?;
            self.set_state(tx, epoch, &duty).and_then(|()| prepare(tx))
        })
    }

    fn state(&self, tx: &kv::Transaction) -> Result<(u64, Duty)> {
        let stored = tx.get(space(&self.keys, Part::State).prefix())?.ok_or_else(superseded)?;
        role::decode(&stored)
    }

    pub(super) fn duty_in(&self, tx: &kv::Transaction, epoch: u64) -> Result<Duty> {
        Some(self.state(tx)?)
            .filter(|(now, _)| *now == epoch)
            .map(|(_, duty)| duty)
            .ok_or_else(superseded)
    }

    pub(super) fn set_state(
        &self,
        tx: &mut kv::Transaction,
        epoch: u64,
        duty: &Duty,
    ) -> Result<()> {
        Ok(tx.set(space(&self.keys, Part::State).prefix(), encode(epoch, duty))?)
    }

    /// Returns the node of the present incarnation, and the last position of each recent epoch.
    fn epochs(&self, tx: &kv::Transaction) -> Result<(Option<String>, Vec<Position>)> {
        let stored = tx.get(self.keys.area(StoreArea::Epochs).prefix())?;
        stored.map_or(Ok(Default::default()), |stored| unpack(&stored).or_corrupt(REPLICA))
    }
}

fn vacate(db: &Database, tx: &mut kv::Transaction, path: &TenantPath, epoch: u64) -> Result<()> {
    let Some(id) = replica_id(tx, path)? else { return Ok(()) };
    let replica = Replica::new(db, path, id);
    if replica.state(tx)?.0 > epoch {
        return Err(superseded());
    }
    tx.clear(role::key(path))?;
    tx.clear(space(&replica.keys, Part::State).prefix())?;
    tenants::unlist(tx, path)?;
    tenants::discard(tx, id)
}

/// The directory relies on whatever a replica has agreed to.
pub(super) fn commit<T>(
    db: &Database,
    mut work: impl FnMut(&mut kv::Transaction) -> Result<T>,
) -> Result<T> {
    db.0.kv.try_transact(|tx| {
        tx.set_durability(Durability::Synced);
        work(tx)
    })
}
