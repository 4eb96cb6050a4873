//! A skip list with counts, laid out for an LSM tree and for optimistic writers.
//!
//! The bottom level is the items, one key each. Each level above cuts the one below into *runs*,
//! and a [`Node`] lists the runs inside one run of the next level, with a count for each. Adding
//! the counts to the left of a path from the top gives a rank, and following them finds a position.
//!
//! | Key | Value |
//! |---|---|
//! | `area, group, item` | nothing |
//! | `area + 1, group, node id` | the node: where its runs start. It changes rarely |
//! | `area + 2, group, node id` | counters: the items in each run. They change with every write |
//!
//! A scan pays for every past version of the keys that it crosses, so the counters are reached only
//! by point reads, and the only scan is over one bottom run of a few dozen items.
//!
//! A writer descends by snapshot reads and changes the counters by atomic additions, neither of which
//! conflicts. That is right as long as its item still belongs to the same runs when it commits, which
//! one rule ensures:
//!
//! - Every writer takes a read conflict on its own item's key.
//! - Whoever [moves](super::reshape) a range of items to another run takes a read and a write
//!   conflict on that range.
//!
//! So a move and a write inside its range never both commit, and all other writers pass each other.
//!
//! # Example
//!
//! Real runs have a few dozen items. With tiny ones, a list of nine looks like this:
//!
//! ```text
//! root    [ start: 5                    | m: 4              ]
//! nodes   [ start: 2 | e: 3             ] [ m: 3     | t: 1 ]
//! items     a  c       e  g  k              m  p  r    t
//! ```
//!
//! The rank of `r` is 5 for the root's run to its left, nothing in the second node, where it lies in the
//! first run, and 2 for a scan of `m` and `p`: 7. Inserting `f` sets its key, and adds 1 to the root's
//! first counter and to that of `e`. A writer of `b` adds to the same root counter, and both commit. If
//! somebody splits the run of `e` at `g` meanwhile, a writer of `h` conflicts, and descends again.

use super::node::{Node, ROOT};
use crate::error::{OrCorrupt, Result};
use crate::kv;
use crate::kv::tuple::Packed;
use crate::kv::{Atomic, Bytes, Counters, KeyRange, Subspace};

pub(super) const LIST: &str = "a rank index";

pub(crate) struct SkipList {
    pub(crate) items: Subspace,
    pub(super) nodes: Subspace,
    pub(super) counts: Subspace,
}

/// One level of a descent.
pub(super) struct Turn {
    pub(super) id: u64,
    pub(super) node: Node,
    /// The run that the descent took.
    pub(super) run: usize,
}

impl SkipList {
    pub(crate) fn new(index: &Subspace, area: u32, group: Packed<'_>) -> Self {
        let [items, nodes, counts] = [0, 1, 2].map(|part| index.child((area + part, group)));
        Self { items, nodes, counts }
    }

    pub(crate) fn key(&self, item: &[u8]) -> Vec<u8> {
        self.items.pack(Packed(item))
    }

    /// The item must be absent.
    pub(super) fn insert(&self, tx: &mut kv::Transaction, item: &[u8]) -> Result<()> {
        tx.set(self.key(item), [])?;
        let path = self.count_in(tx, item, 1)?;
        self.maybe_split(tx, path, item)
    }

    /// The item must be present.
    pub(super) fn remove(&self, tx: &mut kv::Transaction, item: &[u8]) -> Result<()> {
        tx.clear(self.key(item))?;
        let path = self.count_in(tx, item, -1)?;
        self.prune(tx, path)
    }

    pub(crate) fn len(&self, tx: &kv::Transaction) -> Result<u64> {
        tx.add_read_conflict(&self.items);
        total(self.counts_of(tx, ROOT)?.iter().map(|(_, count)| count))
    }

    /// Returns how many items sort before `bound`, which needn't be one.
    pub(crate) fn count_before(&self, tx: &kv::Transaction, bound: &[u8]) -> Result<u64> {
        let end = self.key(bound);
        tx.add_read_conflict(self.items.range().before(&end));
        let path = self.descend(tx, bound)?;
        let keys: Vec<Vec<u8>> = path.iter().map(|turn| self.counts.pack(turn.id)).collect();
        let mut before = 0;
        for (turn, stored) in path.iter().zip(tx.snapshot().get_many(&keys)?) {
            let counts = Counters::decode(stored.as_deref()).or_corrupt(LIST)?;
            before += total(turn.node.runs[..turn.run].iter().map(|run| counts.get(run.slot)))?;
        }
        let mut rest_of_run = tx.snapshot().range(self.range_of(&path).before(&end)).expecting(128);
        Ok(rest_of_run.try_fold(before, |before, row| row.map(|_| before + 1))?)
    }

    /// Returns the key of the item that has `position` items before it.
    pub(crate) fn select(&self, tx: &kv::Transaction, position: u64) -> Result<Option<Bytes>> {
        let mut rest = i128::from(position);
        let mut path: Vec<Turn> = Vec::new();
        while let Some((id, node)) = self.node_below(tx, &path)? {
            let counts = self.counts_of(tx, id)?;
            let holder = node.runs.iter().position(|run| {
                let is_inside = rest < counts.get(run.slot);
                rest -= if is_inside { 0 } else { counts.get(run.slot) };
                is_inside
            });
            if holder.is_none() && id == ROOT {
                tx.add_read_conflict(&self.items);
                return Ok(None);
            }
            path.push(Turn { id, node, run: holder.or_corrupt(LIST)? });
        }
        let rest = usize::try_from(rest).or_corrupt(LIST)?;
        let (key, _) = tx
            .snapshot()
            .range(self.range_of(&path))
            .limit(rest + 1)
            .nth(rest)
            .or_corrupt(LIST)??;
        tx.add_read_conflict(self.items.prefix()..=&*key);
        Ok(Some(key))
    }

    /// Adds `delta` to the count of every run that holds `item`.
    fn count_in(&self, tx: &mut kv::Transaction, item: &[u8], delta: i128) -> Result<Vec<Turn>> {
        let key = self.key(item);
        tx.add_read_conflict(&key..=&key);
        let path = self.descend(tx, item)?;
        for turn in &path {
            self.add_counts(tx, turn.id, Counters::one(turn.node.runs[turn.run].slot, delta))?;
        }
        Ok(path)
    }

    pub(super) fn descend(&self, tx: &kv::Transaction, item: &[u8]) -> Result<Vec<Turn>> {
        let mut path = Vec::new();
        while let Some((id, node)) = self.node_below(tx, &path)? {
            path.push(Turn { id, run: node.run_holding(item), node });
        }
        Ok(path)
    }

    /// Returns the node that a descent reaches next, or `None` at the bottom.
    fn node_below(&self, tx: &kv::Transaction, path: &[Turn]) -> Result<Option<(u64, Node)>> {
        match path.last() {
            None => Ok(Some((ROOT, self.root(tx)?))),
            Some(turn) => self.child(tx, &turn.node, turn.run),
        }
    }

    /// A short list stores no root, and so costs its items and one counter.
    pub(super) fn root(&self, tx: &kv::Transaction) -> Result<Node> {
        tx.snapshot()
            .get(self.nodes.pack(ROOT))?
            .map_or(Ok(Node::with_one_run(1, 0)), |stored| Node::decode(&stored))
    }

    pub(super) fn child(
        &self,
        tx: &kv::Transaction,
        parent: &Node,
        run: usize,
    ) -> Result<Option<(u64, Node)>> {
        if parent.level == 1 {
            return Ok(None);
        }
        let id = parent.runs[run].node;
        let node = Node::decode(&tx.snapshot().get(self.nodes.pack(id))?.or_corrupt(LIST)?)?;
        (node.level == parent.level - 1).then_some(Some((id, node))).or_corrupt(LIST)
    }

    pub(super) fn counts_of(&self, tx: &kv::Transaction, id: u64) -> Result<Counters> {
        Counters::decode(tx.snapshot().get(self.counts.pack(id))?.as_deref()).or_corrupt(LIST)
    }

    pub(super) fn add_counts(
        &self,
        tx: &mut kv::Transaction,
        id: u64,
        deltas: Counters,
    ) -> Result<()> {
        Ok(tx.atomic(self.counts.pack(id), Atomic::AddCounters(deltas))?)
    }

    /// Returns the keys of the run at the end of `path`.
    pub(super) fn range_of(&self, path: &[Turn]) -> KeyRange {
        let start = path.iter().rev().find_map(|turn| turn.node.start(turn.run));
        let end = path.iter().rev().find_map(|turn| turn.node.start(turn.run + 1));
        (self.key(start.unwrap_or(&[]))..self.key(end.unwrap_or(&[0xff]))).into()
    }
}

fn total(mut counts: impl Iterator<Item = i128>) -> Result<u64> {
    counts
        .try_fold(0u64, |sum, count| sum.checked_add(count.try_into().ok()?))
        .filter(|sum| sum >> 56 == 0)
        .or_corrupt(LIST)
}
