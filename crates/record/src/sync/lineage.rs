//! A store's earlier incarnations, and which of their commits it still has.
//!
//! While a store stays in one database, the engine knows which versions a crash took back. When it
//! leaves, that knowledge goes with it, under `HISTORY, incarnation id`.

use std::ops::Range;

use crate::error::{OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::{Incarnation, IncarnationId};
use crate::format::layout::StoreKeys;
use crate::format::version::Version;
use crate::kv;
use crate::kv::tuple::{pack, unpack};
use crate::store::feed::head;
use crate::store::state::StoreState;

/// How an incarnation ended.
pub(crate) struct Ending {
    /// Its last change, or that of an earlier one if it made none.
    last: Version,
    number: Incarnation,
    /// Commits that it may have made and then lost.
    gaps: Vec<Range<u64>>,
}

impl Ending {
    /// Returns how its present incarnation would end, if it did now.
    ///
    /// Only the database that `is_issuer` of its versions knows the gaps. A copy in a cluster takes
    /// them from the row that the home has written for the same incarnation.
    pub(crate) fn here(tx: &kv::Transaction, state: &StoreState, is_issuer: bool) -> Result<Self> {
        let last = head(tx, state)?;
        let number = state.header.incarnation;
        let mut gaps = if last.incarnation != number {
            Vec::new()
        } else if is_issuer {
            tx.lost_versions(state.keys.header())?
        } else {
            Self::load(tx, state, state.header.incarnation_id)?.map_or_else(Vec::new, |it| it.gaps)
        };
        gaps.retain(|gap| gap.start < last.stamp.version());
        Ok(Self { last, number, gaps })
    }

    pub(crate) fn key(keys: &StoreKeys, incarnation: IncarnationId) -> Vec<u8> {
        keys.area(StoreArea::History).pack(incarnation)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let gaps = Vec::from_iter(self.gaps.iter().map(|gap| (gap.start, gap.end - gap.start)));
        pack((self.last, self.number, gaps))
    }

    fn load(tx: &kv::Transaction, state: &StoreState, id: IncarnationId) -> Result<Option<Self>> {
        let Some(stored) = tx.get(Self::key(&state.keys, id))? else { return Ok(None) };
        let (last, number, gaps): (_, _, Vec<(u64, u64)>) =
            unpack(&stored).or_corrupt("the store's history")?;
        let gaps = gaps.into_iter().map(|(start, len)| start..start.saturating_add(len)).collect();
        Ok(Some(Self { last, number, gaps }))
    }
}

/// Returns whether the store has the history that the incarnation `issuer` had at `seen`, or `None`
/// if it doesn't descend from that incarnation at all.
pub(super) fn has_history(
    tx: &kv::Transaction,
    state: &StoreState,
    issuer: IncarnationId,
    seen: Version,
) -> Result<Option<bool>> {
    if issuer == state.header.incarnation_id && !state.issues_versions(tx)? {
        // This is a copy, which has the commits of its home up to some point.
        return Ok(Some(seen <= head(tx, state)?));
    }
    // What an incarnation took over from earlier ones was durable before it issued any token.
    if issuer == state.header.incarnation_id {
        return Ok(Some(
            seen.incarnation < state.header.incarnation
                || tx.includes_commit(state.keys.header(), seen.stamp.version())?,
        ));
    }
    Ok(Ending::load(tx, state, issuer)?.map(|Ending { last, number, gaps }| {
        let is_lost = seen.incarnation == number
            && gaps.iter().any(|gap| gap.contains(&seen.stamp.version()));
        seen <= last && !is_lost
    }))
}
