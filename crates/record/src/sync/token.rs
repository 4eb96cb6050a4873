//! What a sync token says, and whether a store can honour it.
//!
//! A token's holder has every change up to a *position*, except of records that had changed again by
//! the time it read, as those had moved further down the feed. So the token relies on the store's
//! whole history up to the end of the feed at that time, which it has *seen*. If that commit is no
//! longer part of the store's history, the holder may have things that the store lacks, and the only
//! true answer is `TokenExpired`.

use super::Version;
use crate::kv::Versionstamp;
use crate::store::Home;
use crate::token::{Scope, token_type};
use crate::{Error, ErrorKind, Result, kv};

token_type! {
    /// Says which changes a client has. It belongs to one store and one [`Feed`](super::Feed).
    SyncToken
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Progress {
    /// The id of the incarnation that issued the token. Zero if there was no store yet.
    pub(super) issuer: u64,
    pub(super) position: Version,
    /// The end of the feed when the first sync began. Earlier deletions are of no use to the holder.
    pub(super) began: Version,
    pub(super) seen: Version,
    /// A transaction's attempt, and the last of its uncommitted changes that the holder has. It means
    /// something only inside that attempt; elsewhere those changes come again, with real versions.
    pub(super) pending: Option<(u64, u32)>,
}

type Sealed = (u64, Version, Option<Version>, Option<Version>, Option<(u64, u32)>);

impl Progress {
    pub(super) fn seal(self, scope: Scope) -> SyncToken {
        let if_ahead = |version: Version| (version > self.position).then_some(version);
        let content: Sealed =
            (self.issuer, self.position, if_ahead(self.began), if_ahead(self.seen), self.pending);
        scope.seal(content).into()
    }

    /// Returns `None` if the holder has nothing yet.
    pub(super) fn open(
        token: &SyncToken,
        scope: Scope,
        tx: &kv::Transaction,
        home: Option<&Home>,
    ) -> Result<Option<Self>> {
        let refusal = "the sync token is damaged, or belongs to another store or feed";
        let (issuer, position, began, seen, pending): Sealed = scope.open(&token.0, refusal)?;
        if issuer == 0 {
            return Ok(None);
        }
        let progress = Self {
            issuer,
            position,
            began: began.unwrap_or(position),
            seen: seen.unwrap_or(position),
            pending,
        };
        let cause = match home {
            None => "the store has been deleted",
            Some(home) if home.header.incarnation_id != issuer => {
                "the store has been deleted and made again"
            }
            Some(_) if progress.seen == Version::default() => return Ok(Some(progress)),
            Some(_) if tx.includes_commit(progress.seen.stamp.version())? => {
                return Ok(Some(progress));
            }
            Some(_) => "changes that it covers were lost in a crash",
        };
        let message =
            format!("the sync token has expired, because {cause}; start again with no token");
        Err(Error::new(ErrorKind::TokenExpired, message))
    }

    /// Returns the last change that the holder has, as the transaction `attempt` numbers them.
    pub(super) fn last_change(self, attempt: u64, incarnation: u32) -> Version {
        match self.pending {
            Some((issuer, order)) if issuer == attempt => {
                Version { incarnation, stamp: Versionstamp::pending(order) }
            }
            _ => self.position,
        }
    }
}
