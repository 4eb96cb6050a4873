//! Finding single keys in fjall's memtables and tables, in about half the time of fjall's own `get`.
//!
//! A key's latest value is in the first layer that has the key: the memtables from the newest, and then
//! the runs of tables from the top. fjall searches each memtable's skip list and each table's filter and
//! index anew for every key. Here a [filter](memtable) spares most of the first, and keys that are read
//! together share the [blocks](cursor) of the rest.
//!
//! The layers are listed between two batches, so the tables hold nothing that is later than the
//! snapshot. The newest memtable soon does, and is read at the snapshot's sequence number.

mod cursor;
mod memtable;

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use lsm_tree::table::filter::standard_bloom::Builder;
use lsm_tree::{AbstractTree, AnyTree, InternalValue, SeqNo, Slice, Table};

use self::cursor::{Blocks, Cursor};
use self::memtable::FilteredMemtable;

/// The last run's filters are skipped once so many lookups in a row have found their key there.
const FINDS_BEFORE_TRUST: u8 = 4;

#[derive(Clone)]
pub(super) struct Layers {
    /// Newest first.
    memtables: Vec<Arc<FilteredMemtable>>,
    tables: Arc<Tables>,
    /// Whether no memtable has been sealed without our seeing it, or all such have been flushed.
    is_whole: bool,
}

struct Tables {
    /// fjall's number for this list of tables.
    id: u64,
    /// From the top. Each is in key order.
    runs: Vec<Vec<Table>>,
    blocks: Blocks,
    /// Counts down from the last key that the last run lacked. Filters pay only for such keys.
    distrust: AtomicU8,
}

/// Finds keys in ascending order.
pub(super) struct Lookup<'a> {
    layers: &'a Layers,
    seqno: SeqNo,
    /// One for each run that has been reached.
    cursors: Vec<Option<Cursor<'a>>>,
}

impl Layers {
    /// Must not be called while a batch is being written, and neither must [`follow`](Self::follow).
    pub(super) fn new(tree: &AnyTree, memtable_bytes: u64) -> Self {
        let memtable = FilteredMemtable::new(tree.active_memtable(), memtable_bytes);
        memtable.note_all();
        let is_whole = tree.sealed_memtable_count() == 0;
        Self { memtables: vec![Arc::new(memtable)], tables: Tables::of(tree), is_whole }
    }

    /// Follows a batch that has written `keys`.
    pub(super) fn follow<'k>(&mut self, tree: &AnyTree, keys: impl Iterator<Item = &'k [u8]>) {
        // Workers seal and flush meanwhile. In this order, no memtable can slip between two looks.
        let active = tree.active_memtable();
        let sealed = tree.sealed_memtable_count();
        if tree.current_version().id() != self.tables.id {
            self.tables = Tables::of(tree);
        }

        // The batch is in the memtable that was active before it, or in a later one.
        let mut candidates = 1;
        if !self.memtables[0].is(&active) {
            let next = Arc::new(self.memtables[0].next(active));
            if next.id() == self.memtables[0].id() + 1 {
                candidates = 2;
            } else {
                self.memtables.clear();
            }
            self.memtables.insert(0, next);
        }
        for hash in keys.map(Builder::get_hash) {
            self.memtables[..candidates].iter().for_each(|memtable| memtable.note(hash));
        }
        self.memtables.truncate(sealed + 1);
        self.is_whole = self.memtables.len() > sealed;
    }

    /// Returns `None` if only fjall knows all the layers.
    pub(super) fn lookup(&self, seqno: SeqNo) -> Option<Lookup<'_>> {
        self.is_whole.then_some(Lookup { layers: self, seqno, cursors: Vec::new() })
    }
}

impl Tables {
    fn of(tree: &AnyTree) -> Arc<Self> {
        let version = tree.current_version();
        let runs = version.iter_levels().flat_map(|level| level.iter());
        Arc::new(Self {
            id: version.id(),
            runs: runs.map(|run| run.to_vec()).collect(),
            blocks: Blocks::of(tree),
            distrust: FINDS_BEFORE_TRUST.into(),
        })
    }
}

impl Lookup<'_> {
    /// `key` must not be below the one before.
    pub(super) fn get(&mut self, key: &[u8]) -> lsm_tree::Result<Option<Slice>> {
        let hash = Builder::get_hash(key);
        let in_memory = self.layers.memtables.iter().find_map(|it| it.get(key, hash, self.seqno));
        let row = match in_memory {
            None => self.get_in_tables(key, hash)?,
            row => row,
        };
        Ok(row.filter(|row| !row.is_tombstone()).map(|row| row.value))
    }

    fn get_in_tables(&mut self, key: &[u8], hash: u64) -> lsm_tree::Result<Option<InternalValue>> {
        let Tables { runs, blocks, distrust, .. } = &*self.layers.tables;
        self.cursors.resize_with(runs.len(), || None);
        for (depth, (run, cursor)) in runs.iter().zip(&mut self.cursors).enumerate() {
            let place = run.partition_point(|table| **table.metadata.key_range.max() < *key);
            let table = run.get(place).filter(|table| **table.metadata.key_range.min() <= *key);
            let Some(table) = table else { continue };
            cursor.take_if(|cursor| !cursor.is_in(table));
            let cursor = cursor.get_or_insert_with(|| Cursor::new(blocks, table));

            let is_last = depth + 1 == runs.len();
            let doubts = if is_last { distrust.load(Relaxed) } else { FINDS_BEFORE_TRUST };
            let is_possible = doubts == 0 || cursor.may_have(key, hash)?;
            let row = if is_possible { cursor.get(key)? } else { None };
            let doubts_now =
                if row.is_some() { doubts.saturating_sub(1) } else { FINDS_BEFORE_TRUST };
            if is_last && doubts_now != doubts {
                distrust.store(doubts_now, Relaxed);
            }
            if row.is_some() {
                return Ok(row);
            }
        }
        Ok(None)
    }
}
