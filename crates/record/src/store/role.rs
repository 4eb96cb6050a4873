//! What a cluster's node stores about its [replicas](crate::admin::replica), which every transaction there
//! obeys.
//!
//! | Key under `store, REPLICA` | Value |
//! |---|---|
//! | `STATE` | epoch, role; while it is filled also that epoch and the first key that it lacks |
//! | `PIN` | at the home: the position that a replica which is being filled needs the log from |
//! | `FLOOR` | the position of the last entry that has been trimmed |
//! | `LOG, epoch, versionstamp` | a piece of a recording |

use super::state::StoreState;
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::layout::{DatabaseArea, StoreArea, StoreKeys};
use crate::format::tenants::TenantPath;
use crate::kv;
use crate::kv::Subspace;
use crate::kv::tuple::{pack, unpack};

pub(crate) const REPLICA: &str = "the state of a copy";

#[derive(Clone, Copy)]
pub(crate) enum Part {
    State = 0,
    Pin = 1,
    Floor = 2,
    Log = 3,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Duty {
    Home,
    Copy,
    /// In this epoch, up to this key. The key lacks the store's prefix.
    Filling(u64, Vec<u8>),
}

pub(crate) fn space(keys: &StoreKeys, part: Part) -> Subspace {
    keys.area(StoreArea::Replica).child(part as i32)
}

pub(crate) fn encode(epoch: u64, duty: &Duty) -> Vec<u8> {
    let filling =
        if let Duty::Filling(since, reached) = duty { Some((since, reached)) } else { None };
    pack((epoch, *duty == Duty::Home, filling))
}

pub(crate) fn decode(stored: &[u8]) -> Result<(u64, Duty)> {
    let (epoch, is_home, filling): (u64, bool, Option<(u64, Vec<u8>)>) =
        unpack(stored).or_corrupt(REPLICA)?;
    let duty = if is_home { Duty::Home } else { Duty::Copy };
    Ok((epoch, filling.map_or(duty, |(since, reached)| Duty::Filling(since, reached))))
}

/// Fails with `Moved` unless the store is at home here in `epoch`.
pub(crate) fn check_home_epoch(
    tx: &kv::Transaction,
    state: Option<&StoreState>,
    epoch: u64,
) -> Result<()> {
    let keys = &state.ok_or_else(superseded)?.keys;
    tx.prefetch([Part::Pin, Part::Floor].into_iter().map(|it| space(keys, it).prefix().to_vec()));
    let holds = tx.still_holds(space(keys, Part::State).prefix(), &encode(epoch, &Duty::Home))?;
    if holds { Ok(()) } else { Err(superseded()) }
}

/// Returns whether the store's versions are this database's, and not those of a home elsewhere.
pub(crate) fn issues_versions(tx: &kv::Transaction, state: &StoreState) -> Result<bool> {
    if !state.header.is_clustered {
        return Ok(true);
    }
    let stored = tx.get(space(&state.keys, Part::State).prefix())?;
    stored.map_or(Ok(false), |stored| Ok(decode(&stored)?.1 == Duty::Home))
}

pub(crate) fn has_replica(tx: &kv::Transaction, path: &TenantPath) -> Result<bool> {
    Ok(replica_id(tx, path)?.is_some())
}

pub(crate) fn key(path: &TenantPath) -> Vec<u8> {
    DatabaseArea::Replicas.space().pack(path.segments())
}

pub(crate) fn replica_id(tx: &kv::Transaction, path: &TenantPath) -> Result<Option<u64>> {
    tx.get(key(path))?.map(|id| unpack(&id).or_corrupt(REPLICA)).transpose()
}

pub(crate) fn fenced(message: &str) -> Error {
    Error::new(ErrorKind::Moved, message)
}

pub(crate) fn superseded() -> Error {
    fenced("the store's place in the cluster has changed")
}
