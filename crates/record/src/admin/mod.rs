//! Work on whole stores: listing, deleting, maintaining, checking, moving, copying and salvaging.

pub(crate) mod background;
pub(crate) mod imports;
pub(crate) mod maintenance;
pub(crate) mod replica;
pub(crate) mod salvage;
mod stores;
pub(crate) mod tenants;
pub(crate) mod transfer;
pub(crate) mod verify;
