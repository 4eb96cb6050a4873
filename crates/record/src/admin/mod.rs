//! Opening a database, and work on whole stores: listing, deleting, maintaining, checking, moving, copying and salvaging.

pub(crate) mod imports;
pub(crate) mod maintenance;
mod open;
pub(crate) mod replica;
pub(crate) mod salvage;
mod stores;
pub(crate) mod tenants;
pub(crate) mod transfer;
mod upgrades;
pub(crate) mod verify;
