//! Keeping the runs of a [skip list](super::list) short, and dropping those that are empty.
//!
//! As in any skip list, chance decides when a run is cut, which here also keeps concurrent writers
//! from all cutting the same one. The half that moves is the one without the writer's own item: under
//! ever-rising scores that is the half where nobody else is writing either.

use std::time::UNIX_EPOCH;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::list::{LIST, SkipList, Turn};
use super::node::{Node, ROOT};
use crate::error::{OrCorrupt, Result};
use crate::format::ids::random;
use crate::kv;
use crate::kv::{Bytes, Counters, KeyRange};

// Unit tests reach several levels with a few hundred items.
const SHORTEST_SPLIT: i128 = if cfg!(test) { 4 } else { 48 };
const ONE_SPLIT_IN: u64 = if cfg!(test) { 2 } else { 32 };
pub(super) const MOST_RUNS: usize = if cfg!(test) { 4 } else { 64 };

/// Half of a run, on its way to becoming a run of its own.
struct Half {
    boundary: Vec<u8>,
    is_upper: bool,
    count: i128,
    node: u64,
}

/// An item draws the same lot for a second, so a writer that loses a conflict tries the same cut again.
/// Halving a node conflicts with most writes, and among busy writers only the precedence of a
/// transaction that keeps losing gets it done.
fn draws_a_split(item: &[u8]) -> bool {
    let second = UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs());
    xxh3_64_with_seed(item, second).is_multiple_of(ONE_SPLIT_IN)
}

impl SkipList {
    pub(super) fn maybe_split(
        &self,
        tx: &mut kv::Transaction,
        mut path: Vec<Turn>,
        item: &[u8],
    ) -> Result<()> {
        let Some(bottom) = path.last().filter(|_| draws_a_split(item)) else {
            return Ok(());
        };
        if self.counts_of(tx, bottom.id)?.get(bottom.node.runs[bottom.run].slot) < SHORTEST_SPLIT {
            return Ok(());
        }
        self.depend_on(tx, &path);
        let mut half = self.halve_items(tx, &path, item)?;
        loop {
            self.fence(tx, self.range_of_half(&path, &half));
            let mut turn = path.pop().or_corrupt(LIST)?;
            let mut moved = Counters::one(turn.node.runs[turn.run].slot, -half.count);
            moved.add(
                turn.node.divide(turn.run, &half.boundary, half.is_upper, half.node),
                half.count,
            )?;
            turn.run += usize::from(!half.is_upper);
            self.add_counts(tx, turn.id, moved)?;
            if turn.node.runs.len() <= MOST_RUNS {
                return self.store(tx, turn.id, &turn.node);
            }
            if turn.id == ROOT {
                path.push(self.push_down(tx, &mut turn)?);
            }
            half = self.halve_node(tx, turn)?;
        }
    }

    /// Drops the highest run on `path` that has become empty. Its range goes to a neighbour.
    pub(super) fn prune(&self, tx: &mut kv::Transaction, mut path: Vec<Turn>) -> Result<()> {
        let mut occupied = path.len();
        while let Some(turn) = path[..occupied].last()
            && self.counts_of(tx, turn.id)?.get(turn.node.runs[turn.run].slot) == 0
        {
            occupied -= 1;
        }
        if occupied == path.len() || path[0].node.is_implied() {
            return Ok(());
        }
        path.truncate(occupied + 1);
        self.depend_on(tx, &path);
        self.fence(tx, self.range_of(&path));
        let Turn { id, mut node, run } = path.pop().or_corrupt(LIST)?;
        self.drop_nodes_under(tx, &node, run)?;
        node.runs.remove(run);
        // Only the root can lose its last run: any other node would have been dropped whole.
        if node.runs.is_empty() || (id == ROOT && node.is_implied()) {
            return Ok(tx.clear(self.nodes.pack(id))?);
        }
        self.store(tx, id, &node)
    }

    fn halve_items(&self, tx: &kv::Transaction, path: &[Turn], own_item: &[u8]) -> Result<Half> {
        let rows = tx.snapshot().range(self.range_of(path)).expecting(256);
        let items: Vec<Bytes> =
            rows.map(|row| Ok(row?.0.tail(self.items.prefix().len()))).collect::<Result<_>>()?;
        let (lower, upper) = items.split_at(items.len() / 2);
        let (below, above) = lower.last().zip(upper.first()).or_corrupt(LIST)?;
        // The shortest boundary that parts the two keeps nodes small.
        let shared = below.iter().zip(above.iter()).take_while(|(a, b)| a == b).count();
        let boundary = above[..=shared].to_vec();
        let is_upper = own_item < &boundary[..];
        Ok(Half {
            boundary,
            is_upper,
            count: if is_upper { upper.len() } else { lower.len() } as i128,
            node: 0,
        })
    }

    fn halve_node(
        &self,
        tx: &mut kv::Transaction,
        Turn { id, mut node, run }: Turn,
    ) -> Result<Half> {
        let middle = node.runs.len() / 2;
        let end = node.runs.len();
        let boundary = node.start(middle).or_corrupt(LIST)?.to_vec();
        let is_upper = run < middle;
        let moved = node.take(if is_upper { middle..end } else { 0..middle });
        let new_id = random();
        let count = self.move_counts(tx, &moved, id, new_id)?;
        self.store(tx, id, &node)?;
        self.store(tx, new_id, &moved)?;
        Ok(Half { boundary, is_upper, count, node: new_id })
    }

    /// Gives the root's runs to a new node, and returns the turn through the new root above it.
    fn push_down(&self, tx: &mut kv::Transaction, old_root: &mut Turn) -> Result<Turn> {
        self.fence(tx, self.items.range());
        old_root.id = random();
        let count = self.move_counts(tx, &old_root.node, ROOT, old_root.id)?;
        self.add_counts(tx, ROOT, Counters::one(0, count))?;
        let level = old_root.node.level.checked_add(1).or_corrupt(LIST)?;
        Ok(Turn { id: ROOT, node: Node::with_one_run(level, old_root.id), run: 0 })
    }

    /// Moves the counts of `node`'s runs, and returns their sum.
    ///
    /// It subtracts rather than sets, so that other writers' additions to the runs that stay survive.
    fn move_counts(
        &self,
        tx: &mut kv::Transaction,
        node: &Node,
        from: u64,
        to: u64,
    ) -> Result<i128> {
        let counts = self.counts_of(tx, from)?;
        let mut taken = Counters::default();
        let mut given = Counters::default();
        for run in &node.runs {
            taken.add(run.slot, counts.get(run.slot).saturating_neg())?;
            given.add(run.slot, counts.get(run.slot))?;
        }
        let sum = given.iter().map(|(_, count)| count).fold(0, i128::saturating_add);
        self.add_counts(tx, from, taken)?;
        self.add_counts(tx, to, given)?;
        Ok(sum)
    }

    /// Their counters are all zero, and so are gone already.
    fn drop_nodes_under(&self, tx: &mut kv::Transaction, parent: &Node, run: usize) -> Result<()> {
        let Some((id, node)) = self.child(tx, parent, run)? else { return Ok(()) };
        (0..node.runs.len()).try_for_each(|run| self.drop_nodes_under(tx, &node, run))?;
        Ok(tx.clear(self.nodes.pack(id))?)
    }

    fn range_of_half(&self, path: &[Turn], half: &Half) -> KeyRange {
        let whole = self.range_of(path);
        let boundary = self.key(&half.boundary);
        if half.is_upper { whole.intersect(boundary..) } else { whole.before(&boundary) }
    }

    /// The ranges that we fence are right only while the nodes that bound them stay as they are.
    pub(super) fn depend_on(&self, tx: &kv::Transaction, path: &[Turn]) {
        for key in path.iter().map(|turn| self.nodes.pack(turn.id)) {
            tx.add_read_conflict(&key..=&key);
        }
    }

    pub(super) fn fence(&self, tx: &mut kv::Transaction, range: KeyRange) {
        tx.add_read_conflict(range.clone());
        tx.add_write_conflict(range);
    }

    pub(super) fn store(&self, tx: &mut kv::Transaction, id: u64, node: &Node) -> Result<()> {
        Ok(tx.set(self.nodes.pack(id), node.encode())?)
    }
}
