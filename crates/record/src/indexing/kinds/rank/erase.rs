//! Taking what deleted records have left out of a [skip list](super::list)'s nodes.
//!
//! A run starts at a prefix of the item that was its first when it was cut, and keeps that start when
//! the item goes. Here it gets a prefix of its present first item. No item changes its run by that.

use super::list::{LIST, SkipList};
use super::{DISTINCT_SCORES, ENTRIES};
use crate::error::{OrCorrupt, Result};
use crate::format::groups::groups;
use crate::kv;
use crate::kv::Subspace;
use crate::kv::tuple::{Packed, pack, unpack};
use crate::steps::StepLimit;

/// Takes one step. Its place is a list, by its area and group, and the next run in that, if any is left.
pub(super) fn step(
    tx: &mut kv::Transaction,
    space: &Subspace,
    group_len: usize,
    place: &[u8],
) -> Result<Option<Vec<u8>>> {
    let (mut area, mut group, mut run): (u32, Option<Vec<u8>>, Option<Vec<u8>>) =
        if place.is_empty() { (ENTRIES, None, None) } else { unpack(place)? };
    for _ in 0..StepLimit::SHORT.rows {
        if let Some((group, item)) = group.as_ref().zip(run.take()) {
            run = SkipList::new(space, area, Packed(group)).renew_start(tx, item)?;
            continue;
        }
        // Only a list that has been cut stores any node.
        let next = groups(tx, space.child(area + 1), group_len, group.take()).next().transpose()?;
        match next {
            Some(next) => (group, run) = (Some(next.packed), Some(Vec::new())),
            None if area == ENTRIES => area = DISTINCT_SCORES,
            None => return Ok(None),
        }
    }
    Ok(Some(pack((area, group, run))))
}

impl SkipList {
    /// Works on the run that would hold `item`, and returns an item of the one to go on with.
    fn renew_start(&self, tx: &mut kv::Transaction, item: Vec<u8>) -> Result<Option<Vec<u8>>> {
        let mut path = self.descend(tx, &item)?;
        let range = self.range_of(&path);
        let Some((first_key, _)) =
            tx.snapshot().range(range.clone()).limit(1).next().transpose()?
        else {
            // Two writers can each take one of its last two items, and neither drops it.
            let bottom = path.last().or_corrupt(LIST)?;
            let count = self.counts_of(tx, bottom.id)?.get(bottom.node.runs[bottom.run].slot);
            (count == 0).then_some(()).or_corrupt(LIST)?;
            let has_others = !path[0].node.is_implied();
            self.prune(tx, path)?;
            return Ok(has_others.then_some(item));
        };
        let next = path.iter().rev().find_map(|turn| turn.node.start(turn.run + 1)).map(Vec::from);

        let first = self.items.strip(&first_key)?;
        path.truncate(path.iter().rposition(|turn| turn.run > 0).map_or(0, |level| level + 1));
        let start = path.last().and_then(|turn| turn.node.start(turn.run)).unwrap_or_default();
        let shared = start.iter().zip(first).take_while(|(a, b)| a == b).count();
        if shared < start.len() {
            let renewed = first.get(..=shared).or_corrupt(LIST)?;
            self.depend_on(tx, &path);
            self.fence(tx, range.before(&self.key(renewed)));
            let mut turn = path.pop().or_corrupt(LIST)?;
            turn.node.set_start(turn.run, renewed);
            self.store(tx, turn.id, &turn.node)?;
        }
        Ok(next)
    }
}
