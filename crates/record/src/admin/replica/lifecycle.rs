//! A store's place on one node, and the changes of its role.

use std::sync::Arc;

use lodger_schema::Definition;
use parking_lot::Mutex;

use super::follow::Known;
use super::log::{Log, Position};
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::{CommitVersion, Epoch, StoreId};
use crate::format::layout::StoreKeys;
use crate::format::tenants::{self, Listing, TenantPath};
use crate::kv;
use crate::kv::Durability;
use crate::kv::tuple::{pack, unpack};
use crate::kv::unstable::{CommitHook, Replication, with_commit_hook};
use crate::schema::Schema;
use crate::store::Reader;
use crate::store::database::Database;
use crate::store::header::Header;
use crate::store::lineage::Ending;
use crate::store::role::{
    Duty, Mandate, Part, REPLICA, ReadCheck, ReplicaState, fenced, find_replica, replica_key,
    superseded,
};
use crate::store::state::StoreState;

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
    pub(super) id: StoreId,
    pub(super) keys: StoreKeys,
    /// Its position and the schema that it has been sent, as far as we know. Whoever holds the
    /// lock brings it the entries of all who are waiting.
    pub(super) known: Mutex<Known>,
}

/// What the replicas of a new store all start from.
pub struct NewStore {
    header: Header,
    definition: Arc<Definition>,
}

/// What a store remembers of its last epochs.
#[derive(Default)]
struct Epochs {
    /// The node whose database has issued the versions of the present incarnation.
    issuer: Option<String>,
    /// The last position of each.
    ends: Vec<Position>,
}

impl NewStore {
    /// Describes an empty store. Its schema must be in the catalog of each node.
    pub fn new(schema: &Schema) -> Result<Self> {
        let definition = Arc::clone(schema.definition()?);
        Ok(Self { header: Header { is_clustered: true, ..Header::new(&definition)? }, definition })
    }
}

impl Replica {
    /// Fails with `Moved` if the node has none.
    pub fn open(db: &Database, path: &TenantPath) -> Result<Self> {
        let id = db.0.kv.try_read(|tx| find_replica(tx, path))?;
        Ok(Self::new(db, path, id.ok_or_else(|| fenced("the node has no copy of the store"))?))
    }

    /// Makes a replica with an empty store, in place of any from an earlier epoch.
    pub fn create(
        db: &Database,
        path: &TenantPath,
        epoch: Epoch,
        new_store: &NewStore,
    ) -> Result<Self> {
        let NewStore { header, definition } = new_store;
        let state = StoreState::plan(db, header.clone(), |_| Ok(Arc::clone(definition)))?;
        let replica = Self::new(db, path, state.id);
        replica.take_place(epoch, Duty::Copy, |tx| state.create(tx, path))?;
        Ok(replica)
    }

    /// Makes a replica that is to be [filled](Self::fill) from a home, whose log is pinned at `start`.
    pub fn begin_filling(
        db: &Database,
        path: &TenantPath,
        epoch: Epoch,
        start: Position,
    ) -> Result<Self> {
        let replica = Self::new(db, path, db.0.store_ids.next(&db.0.kv)?);
        let begin = |tx: &mut kv::Transaction| {
            tenants::list(tx, path, Listing::Elsewhere)?;
            replica.log().note(tx, Part::Floor, start)
        };
        replica.take_place(epoch, Duty::Filling(epoch, Vec::new()), begin)?;
        Ok(replica)
    }

    /// Makes a replica of an ordinary store.
    pub fn adopt(db: &Database, path: &TenantPath, epoch: Epoch) -> Result<Self> {
        commit(db, |tx| {
            let state = StoreState::find(db, tx, path)?.ok_or_else(|| tenants::not_found(path))?;
            let replica = Self::new(db, path, state.id);
            if !state.header.is_clustered {
                state.changed(|header| header.is_clustered = true).write_header(tx)?;
                tx.set(replica_key(path), pack(state.id))?;
                replica.set_state(tx, epoch, Duty::Copy)?;
            }
            Ok(replica)
        })
    }

    /// Removes the node's replica, if it has one that is from no later epoch.
    pub fn remove(db: &Database, path: &TenantPath, epoch: Epoch) -> Result<()> {
        commit(db, |tx| vacate(db, tx, path, epoch))
    }

    /// Returns whether it is being filled in this epoch.
    pub fn is_filling(&self, epoch: Epoch) -> Result<bool> {
        let state = self.db.0.kv.try_read(|tx| self.state(tx))?;
        Ok(state.epoch == epoch && matches!(state.duty, Duty::Filling(since, _) if since == epoch))
    }

    /// Returns the epoch in which it is the home, if it is.
    pub fn home_epoch(&self) -> Result<Option<Epoch>> {
        let ReplicaState { epoch, duty } = self.db.0.kv.try_read(|tx| self.state(tx))?;
        Ok((duty == Duty::Home).then_some(epoch))
    }

    /// Shuts out all earlier epochs, and returns its position. A replica that has been filled in the
    /// epoch `filled_in` becomes a copy.
    pub fn fence(&self, epoch: Epoch, filled_in: Option<Epoch>) -> Result<Position> {
        commit(&self.db, |tx| {
            let state = self.state(tx)?;
            if state.epoch > epoch {
                return Err(superseded());
            }
            match state.duty {
                Duty::Filling(since, reached) if Some(since) == filled_in && reached == FULL => {
                    tenants::list(tx, &self.path, Listing::Here(self.id))?;
                }
                Duty::Home | Duty::Copy if filled_in.is_none() => {}
                _ => return Err(fenced("the node's copy of the store is incomplete")),
            }
            self.set_state(tx, epoch, Duty::Copy)
        })?;
        // Only now can no other commit get in.
        self.position()
    }

    /// Makes it the home, with an entry in the log whose position it returns.
    ///
    /// Another node counts versions in its own way, so a change of node begins a new incarnation.
    pub fn promote(&self, epoch: Epoch, node: &str) -> Result<Position> {
        let receipt = commit(&self.db, |tx| {
            self.duty_in(tx, epoch)?;
            let Epochs { issuer, mut ends } = self.epochs(tx)?;
            let is_issuer = issuer.is_none_or(|issuer| issuer == node);

            // Note where the incarnation stands, and begin the next if the node is another.
            let state = StoreState::load(&self.db, tx, self.id)?;
            let ending = Ending::here(tx, &state, is_issuer)?;
            tx.set(Ending::key(&state.keys, state.header.incarnation_id), ending.encode())?;
            if !is_issuer {
                let mut header = state.header.clone();
                header.reincarnate()?;
                state.changed(|old| *old = header).write_header(tx)?;
            }

            // Note where the last epoch has ended.
            ends.push(self.log().head(tx.reader())?);
            let ends = &ends[ends.len().saturating_sub(EPOCHS_KEPT)..];
            tx.set(self.keys.area(StoreArea::Epochs).prefix(), pack((node, ends)))?;

            // The copies get those writes as they get any other.
            let recording = tx.recording(self.keys.all());
            self.log().append(tx, epoch, None, &recording)?;
            tx.clear(Part::Pin.key(&self.keys))?;
            self.set_state(tx, epoch, Duty::Home).map(|()| tx.receipt())
        })?;
        Ok(Position { epoch, version: CommitVersion(receipt.version().or_corrupt(REPLICA)?) })
    }

    /// Returns whether a commit from an earlier epoch is part of the store, if that is still known.
    pub fn has_inherited(&self, commit: Position) -> Result<Option<bool>> {
        let Epochs { ends, .. } = self.db.0.kv.try_read(|tx| self.epochs(tx))?;
        let end = ends.into_iter().find(|end| end.epoch == commit.epoch);
        let is_near =
            |end: &Position| end.version.0.saturating_sub(commit.version.0) < SHORTEST_LEAP;
        Ok(end.filter(is_near).map(|end| commit <= end))
    }

    /// Makes the home log every commit for the rest of its epoch, and keep the log from here on.
    pub fn pin(&self, epoch: Epoch) -> Result<Position> {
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
    pub fn trim(&self, epoch: Epoch, last: Position) -> Result<()> {
        self.db.0.kv.try_transact(|tx| {
            tx.set_durability(Durability::Relaxed);
            self.duty_in(tx, epoch).and_then(|_| self.log().trim(tx, last))
        })
    }

    /// Returns a handle of its database that acts as the home in `epoch`. It commits through `hook`,
    /// and reads what passes `check`.
    pub fn as_home(&self, epoch: Epoch, hook: Arc<dyn CommitHook>, check: ReadCheck) -> Database {
        let mandate = Mandate { home_epoch: Some(epoch), read_check: check };
        self.db.with_mandate(with_commit_hook(&self.db.0.kv, hook), mandate)
    }

    /// Returns a handle of `db`, which is the replica's database or a standby of it, whose snapshots
    /// fail with `Moved` unless they show this replica as a whole copy in `epoch`.
    pub fn as_copy(&self, db: &Database, epoch: Epoch) -> Database {
        let replica = Self::new(db, &self.path, self.id);
        let check = move |tx: &Reader<'_>| {
            if tx.state.id != replica.id {
                return Err(superseded());
            }
            replica.duty_in(tx.kv(), epoch).map(drop)
        };
        db.with_mandate(db.0.kv.clone(), Mandate { home_epoch: None, read_check: Arc::new(check) })
    }

    /// For a commit hook: makes a commit depend on the home's epoch, and logs it if anyone may need it.
    /// Returns the size of its entry.
    pub fn record(
        &self,
        tx: &mut kv::Transaction,
        epoch: Epoch,
        has_copies: bool,
    ) -> kv::Result<usize> {
        let expected = ReplicaState { epoch, duty: Duty::Home }.encode();
        if tx.get(Part::State.key(&self.keys))?.as_deref() != Some(&expected) {
            return Err(kv::Error::new(kv::ErrorKind::Fenced, superseded().to_string()));
        }
        // A copy must never hold what its home could lose.
        tx.set_durability(Durability::Synced);
        if !has_copies && tx.get(Part::Pin.key(&self.keys))?.is_none() {
            return Ok(0);
        }
        let recording = tx.recording(self.keys.all());
        self.log().append(tx, epoch, None, &recording)?;
        Ok(recording.len())
    }

    fn new(db: &Database, path: &TenantPath, id: StoreId) -> Self {
        Self {
            db: db.clone(),
            path: path.clone(),
            id,
            keys: StoreKeys::new(id),
            known: Mutex::default(),
        }
    }

    pub(super) fn log(&self) -> Log<'_> {
        Log(&self.keys)
    }

    fn take_place(
        &self,
        epoch: Epoch,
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
            tx.set(replica_key(&self.path), pack(self.id))?;
            self.set_state(tx, epoch, duty.clone()).and_then(|()| prepare(tx))
        })
    }

    fn state(&self, tx: &kv::Transaction) -> Result<ReplicaState> {
        ReplicaState::decode(&tx.get(Part::State.key(&self.keys))?.ok_or_else(superseded)?)
    }

    pub(super) fn duty_in(&self, tx: &kv::Transaction, epoch: Epoch) -> Result<Duty> {
        let state = self.state(tx)?;
        if state.epoch == epoch { Ok(state.duty) } else { Err(superseded()) }
    }

    pub(super) fn set_state(
        &self,
        tx: &mut kv::Transaction,
        epoch: Epoch,
        duty: Duty,
    ) -> Result<()> {
        Ok(tx.set(Part::State.key(&self.keys), ReplicaState { epoch, duty }.encode())?)
    }

    fn epochs(&self, tx: &kv::Transaction) -> Result<Epochs> {
        let Some(stored) = tx.get(self.keys.area(StoreArea::Epochs).prefix())? else {
            return Ok(Epochs::default());
        };
        let (issuer, ends) = unpack(&stored).or_corrupt(REPLICA)?;
        Ok(Epochs { issuer, ends })
    }
}

fn vacate(db: &Database, tx: &mut kv::Transaction, path: &TenantPath, epoch: Epoch) -> Result<()> {
    let Some(id) = find_replica(tx, path)? else { return Ok(()) };
    let replica = Replica::new(db, path, id);
    if replica.state(tx)?.epoch > epoch {
        return Err(superseded());
    }
    tx.clear(replica_key(path))?;
    tx.clear(Part::State.key(&replica.keys))?;
    tenants::unlist(tx, path)?;
    tenants::discard(tx, id, db.now())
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
