//! A store's earlier incarnations, and which of their commits it still has.
//!
//! While a store stays in one database, the engine knows which versions a crash took back. When it
//! leaves, that knowledge goes with it, under `HISTORY, incarnation id`.

use std::ops::Range;

use crate::error::{OrCorrupt, Result};
use crate::format::layout::StoreArea;
use crate::format::version::Version;
use crate::kv;
use crate::kv::tuple::{pack, unpack};
use crate::store::feed::head;
use crate::store::role::issues_versions;
use crate::store::state::StoreState;

/// How an incarnation ended.
pub(crate) struct Ending {
    /// Its last change, or that of an earlier one if it made none.
    last: Version,
    number: u32,
    /// Commits that it may have made and then lost.
    gaps: Vec<Range<u64>>,
}

impl Ending {
    /// Returns the key within the store, and the value, that would end its present incarnation here.
    ///
    /// Only the database that `is_issuer` of its versions knows the gaps. A copy in a cluster takes
    /// them from the row that the home has written for the same incarnation.
    pub(crate) fn row(
        tx: &kv::Transaction,
        state: &StoreState,
        is_issuer: bool,
    ) -> Result<(Vec<u8>, Vec<u8>)> {
        let (last, number) = (head(tx, state)?, state.header.incarnation);
        let mut gaps = match is_issuer {
            _ if last.incarnation != number => Vec::new(),
            true => tx.lost_versions(state.keys.header())?,
            false => {
                Self::load(tx, state, state.header.incarnation_id)?.map_or(vec![], |it| it.gaps)
            }
        };
        gaps.retain(|gap| gap.start < last.stamp.version());
        let gaps: Vec<(u64, u64)> =
            gaps.into_iter().map(|gap| (gap.start, gap.end - gap.start)).collect();
        Ok((
            pack((StoreArea::History as i32, state.header.incarnation_id)),
            pack((last, number, gaps)),
        ))
    }

    fn load(tx: &kv::Transaction, state: &StoreState, incarnation_id: u64) -> Result<Option<Self>> {
        let Some(stored) = tx.get(state.keys.area(StoreArea::History).pack(incarnation_id))? else {
            return Ok(None);
        };
        let (last, number, gaps): (Version, u32, Vec<(u64, u64)>) =
            unpack(&stored).or_corrupt("the store's history")?;
        Ok(Some(Self {
            last,
            number,
            gaps: gaps.into_iter().map(|(start, len)| start..start.saturating_add(len)).collect(),
        }))
    }
}

/// Returns whether the store has the history that the incarnation `issuer` had at `seen`, or `None`
/// if it doesn't descend from that incarnation at all.
pub(super) fn has_history(
    tx: &kv::Transaction,
    state: &StoreState,
    issuer: u64,
    seen: Version,
) -> Result<Option<bool>> {
    if issuer == state.header.incarnation_id && !issues_versions(tx, state)? {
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
