//! Sharing a zone from a device.

use super::{Gate, tenant_deleted, was_deleted};
use crate::error::Result;
use crate::store::RecordStore;
use crate::store::shares::{Access, Share};
use crate::sync::messages::{ListSharesResponse, ShareResponse, ZoneShare};

/// Answers a device that makes, changes or revokes a share of `store`.
pub fn share(store: &RecordStore, share: &ZoneShare, gate: &dyn Gate) -> Result<ShareResponse> {
    let Share { zone, subject, access, .. } = share.try_into()?;
    let gives_up_own = access == Access::None && subject == gate.subject();
    if gate.access() < Access::Write && !gives_up_own {
        return Err(gate.denied(store));
    }
    if access != Access::None {
        check_exists_or_may(store, gate)?;
    }
    store.share(&zone, &subject, access).map(|()| ShareResponse {})
}

/// Answers a device that asks for the shares of `store`.
pub fn list_shares(store: &RecordStore, gate: &dyn Gate) -> Result<ListSharesResponse> {
    if gate.access() < Access::Write {
        return Err(gate.denied(store));
    }
    let shares = store.at_home(|home| home.read(|tx| tx.shares()))?;
    Ok(ListSharesResponse { shares: shares.into_iter().map(Into::into).collect(), next: None })
}

/// For a write that has no history to show that its device knows of a deletion.
pub(super) fn check_exists_or_may(store: &RecordStore, gate: &dyn Gate) -> Result<()> {
    let absent = store.at_home(|home| {
        home.read(|tx| (!tx.exists()).then(|| was_deleted(store, tx)).transpose())
    })?;
    match absent {
        None => Ok(()),
        Some(true) => Err(tenant_deleted()),
        Some(false) => gate.check_creation(),
    }
}
