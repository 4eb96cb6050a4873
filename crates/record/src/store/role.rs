//! What a cluster means for a transaction. The rest of the crate asks the store's [`Role`], and no more.
//!
//! A cluster's node keeps these keys for each of its [replicas](crate::admin::replica):
//!
//! | Key under `store, REPLICA` | Value |
//! |---|---|
//! | `STATE` | epoch, duty; while it is filled also that epoch and the first key that it lacks |
//! | `PIN` | at the home: the position that a replica which is being filled needs the log from |
//! | `FLOOR` | the position of the last entry that has been trimmed |
//! | `LOG, epoch, versionstamp` | a piece of a recording |

use std::sync::Arc;

use super::database::Database;
use super::header::Header;
use super::reader::Reader;
use super::state::StoreState;
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::{Epoch, StoreId};
use crate::format::layout::{DatabaseArea, StoreKeys};
use crate::format::tenants::TenantPath;
use crate::kv;
use crate::kv::Subspace;
use crate::kv::tuple::{pack, unpack};
use crate::kv::unstable::Speculation;

pub(crate) const REPLICA: &str = "the state of a copy";

/// What a store is to the handle that has reached it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It belongs to no cluster.
    Standalone,
    /// It is the writable copy in this epoch. Its transactions fail once the epoch is over.
    Home(Epoch),
    /// It belongs to a cluster, and this handle may only read it. It may lag behind its home.
    Copy,
}

/// Decides whether a snapshot of a store may be read.
pub type ReadCheck = Arc<dyn Fn(&Reader<'_>) -> Result<()> + Send + Sync>;

/// What a cluster has made a handle of a database for.
pub(crate) struct Mandate {
    /// Set on a handle that writes one store.
    pub(crate) home_epoch: Option<Epoch>,
    pub(crate) read_check: ReadCheck,
}

/// A key of a replica.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    State = 0,
    Pin = 1,
    Floor = 2,
    Log = 3,
}

/// What a replica has been told to be, and in which epoch.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct ReplicaState {
    pub(crate) epoch: Epoch,
    pub(crate) duty: Duty,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Duty {
    Home,
    Copy,
    /// Since this epoch, and up to this key. The key lacks the store's prefix.
    Filling(Epoch, Vec<u8>),
}

impl Role {
    pub(super) fn of(db: &Database, header: &Header) -> Self {
        match db.0.mandate.as_ref().and_then(|mandate| mandate.home_epoch) {
            Some(epoch) => Self::Home(epoch),
            None if header.is_clustered => Self::Copy,
            None => Self::Standalone,
        }
    }

    /// Refuses a change that the store's other copies wouldn't get.
    pub(crate) fn check_writable(self) -> Result<()> {
        match self {
            Self::Standalone | Self::Home(_) => Ok(()),
            Self::Copy => Err(fenced("the store belongs to a cluster; change it through that")),
        }
    }
}

impl StoreState {
    /// Returns whether its versions are those of this database's commits, and not of a home elsewhere.
    pub(crate) fn issues_versions(&self, tx: &kv::Transaction) -> Result<bool> {
        if self.role != Role::Copy {
            return Ok(true);
        }
        // A node's own handle can read the home too.
        let Some(stored) = tx.get(Part::State.key(&self.keys))? else { return Ok(false) };
        Ok(ReplicaState::decode(&stored)?.duty == Duty::Home)
    }

    /// Fails with `Moved` if its role is that of a home whose epoch is over. A transaction begins with this.
    pub(crate) fn check_role(&self, tx: &kv::Transaction) -> Result<()> {
        let Role::Home(epoch) = self.role else { return Ok(()) };
        tx.prefetch([Part::Pin, Part::Floor].into_iter().map(|part| part.key(&self.keys)));
        let expected = ReplicaState { epoch, duty: Duty::Home }.encode();
        if tx.still_holds(Part::State.key(&self.keys), &expected)? {
            Ok(())
        } else {
            Err(superseded())
        }
    }
}

impl Part {
    pub(crate) fn space(self, keys: &StoreKeys) -> Subspace {
        keys.area(StoreArea::Replica).child(self as i32)
    }

    pub(crate) fn key(self, keys: &StoreKeys) -> Vec<u8> {
        keys.all().pack((StoreArea::Replica as i32, self as i32))
    }
}

impl ReplicaState {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let filling = match &self.duty {
            Duty::Filling(since, reached) => Some((since, reached)),
            Duty::Home | Duty::Copy => None,
        };
        pack((self.epoch, self.duty == Duty::Home, filling))
    }

    pub(crate) fn decode(stored: &[u8]) -> Result<Self> {
        let (epoch, is_home, filling) = unpack(stored).or_corrupt(REPLICA)?;
        let duty = match filling {
            Some((since, reached)) => Duty::Filling(since, reached),
            None if is_home => Duty::Home,
            None => Duty::Copy,
        };
        Ok(Self { epoch, duty })
    }
}

/// Where a node lists its replica of a tenant, which may not be whole enough to be listed as a store.
pub(crate) fn replica_key(path: &TenantPath) -> Vec<u8> {
    DatabaseArea::Replicas.space().pack(path.segments())
}

pub(crate) fn find_replica(tx: &kv::Transaction, path: &TenantPath) -> Result<Option<StoreId>> {
    tx.get(replica_key(path))?.map(|id| unpack(&id).or_corrupt(REPLICA)).transpose()
}

pub(crate) fn fenced(message: &str) -> Error {
    Error::new(ErrorKind::Moved, message)
}

pub(crate) fn superseded() -> Error {
    fenced("the store's place in the cluster has changed")
}
