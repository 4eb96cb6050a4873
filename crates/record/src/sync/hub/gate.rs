//! What a user may do in a store: what the application grants them in all of it, and what its shares add.
//!
//! A user who has only shares is a *recipient*. Shares are read in the transaction of each call. To one who has
//! neither, every answer is the same whether or not the store exists.

use crate::error::{Error, ErrorKind, Result};
use crate::format::version::Version;
use crate::record::key::RecordKey;
use crate::store::shares::Access;
use crate::store::{Reader, RecordStore, Writer};
use crate::sync::messages::{Reset, ResetReason};
use crate::typed::AnyRecord;

/// An edit of a device, which has been made in the transaction but can still be refused.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proposal {
    /// The record's type and primary key.
    pub key: RecordKey,
    /// The record before the edit, unless it is new.
    pub old: Option<AnyRecord>,
    /// The record afterwards, unless it is deleted.
    pub new: Option<AnyRecord>,
}

/// What the application decides about one user's call.
pub trait Gate {
    /// Returns the user's name.
    fn subject(&self) -> &str;

    /// Returns what they may do in the whole store.
    fn access(&self) -> Access;

    /// Returns the most that any device may do with a record type, by its full name.
    fn limit(&self, record_type: &str) -> Access;

    /// Is asked before a call that would create the store.
    fn check_creation(&self) -> Result<()>;

    /// Is asked about each edit once all of a push are made.
    fn validate(&self, tx: &mut Writer<'_>, proposal: &Proposal) -> Result<()>;
}

impl dyn Gate + '_ {
    pub(super) fn is_recipient(&self) -> bool {
        self.access() == Access::None
    }

    /// With no zone, it is for the whole store.
    pub(super) fn access_in(&self, tx: &Reader<'_>, zone: Option<&str>) -> Result<Access> {
        Ok(match zone.filter(|_| self.access() < Access::Write) {
            Some(zone) => tx.share_of(self.subject(), zone)?.max(self.access()),
            None => self.access(),
        })
    }

    /// Returns the last deletion that has been purged, of those that they may know about.
    pub(super) fn last_purged(&self, tx: &Reader<'_>, zone: Option<&str>) -> Result<Version> {
        match zone.filter(|_| self.is_recipient()) {
            Some(zone) => tx.last_purged_in(self.subject(), zone),
            None => Ok(tx.state.header.last_purged),
        }
    }

    /// Returns the most that they may do in any zone.
    pub(super) fn best_access(&self, tx: &Reader<'_>) -> Result<Access> {
        if self.access() == Access::Write {
            return Ok(Access::Write);
        }
        Ok(tx
            .shares_with(self.subject())?
            .iter()
            .map(|share| share.access)
            .fold(self.access(), Access::max))
    }

    pub(super) fn denied(&self, store: &RecordStore) -> Error {
        let message = format!(
            "the user {:?} has no access to the store {:?}, apart from any zones that are shared with them",
            self.subject(),
            store.path().to_string()
        );
        Error::new(ErrorKind::PermissionDenied, message)
    }

    /// Turns a user away. A device that has synced before may have a zone to delete.
    pub(super) fn revoked(&self, store: &RecordStore, history: &[u8]) -> Result<Reset> {
        if history.is_empty() {
            return Err(self.denied(store));
        }
        Ok(Reset { reason: ResetReason::Revoked.into(), survived: Vec::new() })
    }
}
