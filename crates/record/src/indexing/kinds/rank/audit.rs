//! Checking a rank index's counts and nodes against its items.

use std::collections::BTreeSet;

use super::list::{LIST, SkipList};
use super::node::{Node, ROOT};
use super::{DISTINCT_SCORES, ENTRIES};
use crate::error::{ErrorKind, OrCorrupt, Result};
use crate::format::groups::groups;
use crate::indexing::Audit;
use crate::kv;
use crate::kv::tuple::{Packed, Unpacker};
use crate::kv::{Counters, KeyRange};
use crate::record::wire;

pub(super) fn check_lists(audit: &mut Audit<'_>) -> Result<()> {
    let tx = audit.transaction();
    let space = audit.subspace().clone();
    let def = &audit.first_member().1.def;
    let areas = 0..if def.dense { DISTINCT_SCORES + 3 } else { DISTINCT_SCORES };
    let mut areas = Vec::from_iter(areas.map(|area| {
        groups(tx, space.child(area), def.group_len, None)
            .map(|group| group.map(|group| group.packed))
            .peekable()
    }));
    // Each group that has a key in any area, once. An error sorts first.
    while let Some(group) = areas
        .iter_mut()
        .filter_map(|area| area.peek().cloned())
        .min_by_key(|group| group.clone().ok())
    {
        let group = group?;
        areas.iter_mut().for_each(|area| {
            drop(area.next_if(|next| next.as_ref().is_ok_and(|next| *next == group)))
        });
        let [entries, scores] =
            [ENTRIES, DISTINCT_SCORES].map(|area| SkipList::new(&space, area, Packed(&group)));
        let check = || -> Result<Option<&str>> {
            Ok(if !entries.is_sound(tx)? || (def.dense && !scores.is_sound(tx)?) {
                Some("its counts disagree with its entries")
            } else if def.dense && !lists_each_score(tx, &scores, &entries, def.key().len())? {
                Some("its distinct scores disagree with its entries")
            } else {
                None
            })
        };
        let fault = match check() {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                Some("a node is missing or damaged")
            }
            outcome => outcome?,
        };
        if let Some(fault) = fault {
            audit.report(format!("group {}: {fault}", wire::describe(def.group(), &group)));
        }
    }
    Ok(())
}

impl SkipList {
    pub(super) fn is_sound(&self, tx: &kv::Transaction) -> Result<bool> {
        let mut reached = BTreeSet::new();
        if self.recount(tx, ROOT, &self.root(tx)?, self.items.range(), &mut reached)?.is_none() {
            return Ok(false);
        }
        for space in [&self.nodes, &self.counts] {
            for row in tx.range(space) {
                if !reached.contains(&space.unpack(&row?.0).or_corrupt(LIST)?) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Returns the number of items under a node, or `None` if anything there is wrong.
    fn recount(
        &self,
        tx: &kv::Transaction,
        id: u64,
        node: &Node,
        range: KeyRange,
        reached: &mut BTreeSet<u64>,
    ) -> Result<Option<i128>> {
        let slots: BTreeSet<u16> = node.runs.iter().map(|run| run.slot).collect();
        let starts = (1..node.runs.len()).filter_map(|run| node.start(run));
        let is_in_order = starts.clone().is_sorted()
            && starts.clone().all(|start| range.contains(&self.key(start)));
        if !reached.insert(id) || slots.len() < node.runs.len() || !is_in_order {
            return Ok(None);
        }
        let mut counts = Counters::default();
        for (place, run) in node.runs.iter().enumerate() {
            let start = node.start(place).map_or(range.start().to_vec(), |start| self.key(start));
            let end = node.start(place + 1).map_or(range.end().to_vec(), |end| self.key(end));
            let count = match self.child(tx, node, place)? {
                Some((id, child)) => self.recount(tx, id, &child, (start..end).into(), reached)?,
                None => Some(
                    tx.range(start..end)
                        .expecting(256)
                        .try_fold(0, |count, row| row.map(|_| count + 1))?,
                ),
            };
            let Some(count) = count else { return Ok(None) };
            counts.add(run.slot, count)?;
        }
        Ok((counts == self.counts_of(tx, id)?).then(|| counts.iter().map(|(_, count)| count).sum()))
    }
}

fn lists_each_score(
    tx: &kv::Transaction,
    scores: &SkipList,
    entries: &SkipList,
    columns: usize,
) -> Result<bool> {
    let mut listed = tx.range(&scores.items);
    let mut previous = Vec::new();
    for row in tx.range(&entries.items) {
        let item = row?.0.tail(entries.items.prefix().len());
        let expected = scores.key(Unpacker::new(&item).skip(columns).or_corrupt(LIST)?);
        if expected != previous
            && listed
                .next()
                .transpose()?
                .is_none_or(|(key, value)| *key != *expected || !value.is_empty())
        {
            return Ok(false);
        }
        previous = expected;
    }
    Ok(listed.next().is_none())
}
