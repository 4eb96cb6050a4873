//! Finding ascending keys in one table.
//!
//! A table's index and its filter each come in *partitions*, which a *top index* lists by their last
//! keys. A partition of the index lists blocks of rows in the same way. The cursor keeps the last block
//! of each kind, which also serves the next key unless that lies past its end.
//!
//! A block of rows goes into fjall's cache only if the keys lie close together, as a small tenant's do.
//! Otherwise the wanted row is [cached](super::super::cache) by itself, and its neighbours would only
//! push the indexes out.

use std::fs::File;
use std::sync::Arc;

use lsm_tree::file_accessor::FileAccessor;
use lsm_tree::table::block::BlockType;
use lsm_tree::table::block::decoder::ParsedItem;
use lsm_tree::table::filter::block::FilterBlock;
use lsm_tree::table::util::load_block;
use lsm_tree::table::{Block, BlockHandle, DataBlock, IndexBlock, KeyedBlockHandle};
use lsm_tree::{
    AbstractTree, AnyTree, CompressionType, DescriptorTable, Error, GlobalTableId, InternalValue,
    Result, SeqNo, Slice, Table, TreeId,
};

use crate::engine::fjall::cache::touch;

/// Reads blocks through fjall's own open files and cache.
pub(super) struct Blocks {
    tree: TreeId,
    files: FileAccessor,
}

pub(super) struct Cursor<'a> {
    blocks: &'a Blocks,
    table: &'a Table,
    filter: Option<Held<FilterBlock>>,
    index: Option<Held<IndexBlock>>,
    rows: Option<Held<DataBlock>>,
}

struct Held<B> {
    block: B,
    last_key: Slice,
}

impl Blocks {
    pub(super) fn of(tree: &AnyTree) -> Self {
        let files = tree.tree_config().descriptor_table.clone();
        let files = files.unwrap_or_else(|| Arc::new(DescriptorTable::new(1)));
        Self { tree: tree.id(), files: FileAccessor::DescriptorTable(files) }
    }

    fn cached(&self, table: &Table, handle: &BlockHandle, kind: BlockType) -> Result<Block> {
        let compression = match kind {
            BlockType::Index => table.metadata.index_block_compression,
            BlockType::Data => table.metadata.data_block_compression,
            _ => CompressionType::None,
        };
        load_block(
            self.id_of(table),
            &table.path,
            &self.files,
            &table.cache,
            handle,
            kind,
            compression,
        )
    }

    /// Reads a block of rows, and doesn't add it to the cache.
    fn lone(&self, table: &Table, handle: &BlockHandle) -> Result<Block> {
        if let Some(block) = table.cache.get_block(self.id_of(table), handle.offset()) {
            return Ok(block);
        }
        let file = match self.files.access_for_table(&self.id_of(table)) {
            Some(file) => file,
            None => {
                let file = Arc::new(File::open(&*table.path)?);
                self.files.insert_for_table(self.id_of(table), Arc::clone(&file));
                file
            }
        };
        let block = Block::from_file(&file, *handle, table.metadata.data_block_compression)?;
        match block.header.block_type {
            BlockType::Data => Ok(block),
            other => Err(Error::InvalidTag(("BlockType", other.into()))),
        }
    }

    fn id_of(&self, table: &Table) -> GlobalTableId {
        (self.tree, table.id()).into()
    }
}

impl<'a> Cursor<'a> {
    pub(super) fn new(blocks: &'a Blocks, table: &'a Table) -> Self {
        Self { blocks, table, filter: None, index: None, rows: None }
    }

    pub(super) fn is_in(&self, table: &Table) -> bool {
        self.table.id() == table.id()
    }

    /// Asks the table's filter.
    pub(super) fn may_have(&mut self, key: &[u8], hash: u64) -> Result<bool> {
        if let Some(filter) = &self.table.pinned_filter_block {
            return filter.maybe_contains_hash(hash);
        }
        let regions = &self.table.regions;
        if Held::serving(&self.filter, key).is_none() {
            let partition = match (regions.filter_tli, regions.filter) {
                (Some(top), _) => find(&self.index_at(&top)?, key),
                (None, whole) => whole.map(|whole| self.only_partition(whole)),
            };
            let Some(partition) = partition else { return Ok(true) };
            let filter = self.blocks.cached(self.table, partition.as_ref(), BlockType::Filter)?;
            self.filter = Some(Held::new(FilterBlock::new(filter), &partition));
        }
        Held::serving(&self.filter, key).map_or(Ok(true), |filter| filter.maybe_contains_hash(hash))
    }

    /// Returns the latest version of `key` in the table.
    pub(super) fn get(&mut self, key: &[u8]) -> Result<Option<InternalValue>> {
        // An index in one piece is too large for the cache, and fjall holds it.
        if self.table.regions.index.is_none() {
            return self.table.get(key, SeqNo::MAX, super::Builder::get_hash(key));
        }
        let is_near_the_last = Held::serving(&self.index, key).is_some();
        if !is_near_the_last {
            let Some(partition) = find(&self.index_at(&self.table.regions.tli)?, key) else {
                return Ok(None);
            };
            let index = self.index_at(partition.as_ref())?;
            touch(index.as_slice());
            self.index = Some(Held::new(index, &partition));
        }
        if Held::serving(&self.rows, key).is_none() {
            let Some(rows) = Held::serving(&self.index, key).and_then(|index| find(index, key))
            else {
                return Ok(None);
            };
            let block = if is_near_the_last {
                self.blocks.cached(self.table, rows.as_ref(), BlockType::Data)?
            } else {
                self.blocks.lone(self.table, rows.as_ref())?
            };
            self.rows = Some(Held::new(DataBlock::new(block), &rows));
        }
        Ok(Held::serving(&self.rows, key).and_then(|rows| rows.point_read(key, SeqNo::MAX)))
    }

    fn index_at(&self, handle: &BlockHandle) -> Result<IndexBlock> {
        self.blocks.cached(self.table, handle, BlockType::Index).map(IndexBlock::new)
    }

    fn only_partition(&self, whole: BlockHandle) -> KeyedBlockHandle {
        KeyedBlockHandle::new(self.table.metadata.key_range.max().clone(), 0, whole)
    }
}

impl<B> Held<B> {
    fn new(block: B, handle: &KeyedBlockHandle) -> Self {
        Self { block, last_key: handle.end_key().clone() }
    }

    fn serving<'h>(held: &'h Option<Self>, key: &[u8]) -> Option<&'h B> {
        held.as_ref().filter(|held| *key <= *held.last_key).map(|held| &held.block)
    }
}

/// Returns the first block whose last key isn't below `key`.
fn find(index: &IndexBlock, key: &[u8]) -> Option<KeyedBlockHandle> {
    let mut entries = index.iter();
    entries
        .seek(key, SeqNo::MAX)
        .then(|| entries.next())?
        .map(|it| it.materialize(index.as_slice()))
}
