//! What a cluster's node stores about its [seats](crate::admin::replica), which every transaction there
//! obeys.
//!
//! | Key under `store, SEAT` | Value |
//! |---|---|
//! | `STATE` | epoch, role; while it is filled also that epoch and the first key that it lacks |
//! | `PIN` | at the home: the position that a seat which is being filled needs the log from |
//! | `FLOOR` | the position of the last entry that has been trimmed |
//! | `LOG, epoch, versionstamp` | a piece of a recording |

use super::state::Home;
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::layout::{DatabaseArea, StoreArea, StoreKeys};
use crate::format::tenants::TenantPath;
use crate::kv;
use crate::kv::Subspace;
use crate::kv::tuple::{pack, unpack};

pub(crate) const SEAT: &str = "the state of a copy";

#[derive(Clone, Copy)]
pub(crate) enum Part {
    State = 0,
    Pin = 1,
    Floor = 2,
    Log = 3,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Role {
    Home,
    Copy,
    /// In this epoch, up to this key. The key lacks the store's prefix.
    Filling(u64, Vec<u8>),
}

pub(crate) fn space(keys: &StoreKeys, part: Part) -> Subspace {
    keys.area(StoreArea::Seat).child(part as i32)
}

pub(crate) fn encode(epoch: u64, role: &Role) -> Vec<u8> {
    let filling =
        if let Role::Filling(since, reached) = role { Some((since, reached)) } else { None };
    pack((epoch, *role == Role::Home, filling))
}

pub(crate) fn decode(stored: &[u8]) -> Result<(u64, Role)> {
    let (epoch, is_home, filling): (u64, bool, Option<(u64, Vec<u8>)>) =
        unpack(stored).or_corrupt(SEAT)?;
    let role = if is_home { Role::Home } else { Role::Copy };
    Ok((epoch, filling.map_or(role, |(since, reached)| Role::Filling(since, reached))))
}

/// Fails with `Moved` unless the store is at home here in `epoch`.
pub(crate) fn check_tenure(tx: &kv::Transaction, home: Option<&Home>, epoch: u64) -> Result<()> {
    let keys = &home.ok_or_else(superseded)?.keys;
    tx.prefetch([Part::Pin, Part::Floor].into_iter().map(|it| space(keys, it).prefix().to_vec()));
    let holds = tx.still_holds(space(keys, Part::State).prefix(), &encode(epoch, &Role::Home))?;
    if holds { Ok(()) } else { Err(superseded()) }
}

/// Returns whether the store's versions are this database's, and not those of a home elsewhere.
pub(crate) fn issues_versions(tx: &kv::Transaction, home: &Home) -> Result<bool> {
    if !home.header.is_clustered {
        return Ok(true);
    }
    let stored = tx.get(space(&home.keys, Part::State).prefix())?;
    stored.map_or(Ok(false), |stored| Ok(decode(&stored)?.1 == Role::Home))
}

pub(crate) fn has_seat(tx: &kv::Transaction, path: &TenantPath) -> Result<bool> {
    Ok(seated(tx, path)?.is_some())
}

pub(crate) fn key(path: &TenantPath) -> Vec<u8> {
    DatabaseArea::Seats.space().pack(path.segments())
}

pub(crate) fn seated(tx: &kv::Transaction, path: &TenantPath) -> Result<Option<u64>> {
    tx.get(key(path))?.map(|id| unpack(&id).or_corrupt(SEAT)).transpose()
}

pub(crate) fn fenced(message: &str) -> Error {
    Error::new(ErrorKind::Moved, message)
}

pub(crate) fn superseded() -> Error {
    fenced("the store's place in the cluster has changed")
}
