//! Reading a table past its damage.
//!
//! A table is a row of blocks, each with a checksum in its header: first the blocks of rows, then
//! an index of those, filters, and a description. A list of these sections ends the file.
//!
//! The blocks of rows can be found in two ways: from the index, or by stepping from one header to
//! the next. One bad spot spoils only one of them, so it costs at most the block that it lies in.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use lsm_tree::coding::Decode;
use lsm_tree::table::block::decoder::ParsedItem;
use lsm_tree::table::block::{BlockType, Header};
use lsm_tree::table::{Block, BlockHandle, BlockOffset, DataBlock, IndexBlock, KeyedBlockHandle};
use lsm_tree::{Cache, Checksum, CompressionType, InternalValue, SeqNo, Slice, Table};
use xxhash_rust::xxh3::Xxh3Default;

use super::list::Listed;
use super::{Fault, Result};
use crate::Damage;

/// A table has fewer than ten. fjall allocates for their number before it checks it.
const MAX_SECTIONS: u32 = 1000;

/// What the file says about itself.
pub(crate) struct Description {
    pub(crate) first_key: Slice,
    pub(crate) last_key: Slice,
    pub(crate) lowest_seqno: SeqNo,
    row_compression: CompressionType,
    index_compression: CompressionType,
}

/// A stretch of the table's rows: one block, or all that lies behind a header that can't be read.
pub(crate) struct Extent {
    pub(crate) offset: u64,
    block: Option<BlockHandle>,
    /// `None` if the index is lost.
    pub(crate) last_key: Option<Slice>,
}

/// A table, of which any part may be damaged.
pub(crate) struct TableFile {
    file: File,
    compression: CompressionType,
    seqno_offset: SeqNo,
    pub(crate) description: Option<Description>,
    /// In key order.
    pub(crate) extents: Vec<Extent>,
}

/// Compares the file with the checksum that its list has for it.
pub(crate) fn check(path: &Path, checksum: u128) -> Result<()> {
    let failed = |error| Fault::of(path, error);
    let mut input = BufReader::with_capacity(1 << 20, File::open(path).map_err(failed)?);
    let mut hasher = Xxh3Default::new();
    // A sector that the disk can't read is damage like any other.
    while let Ok(bytes @ [_, ..]) = input.fill_buf() {
        hasher.update(bytes);
        let len = bytes.len();
        input.consume(len);
    }
    if hasher.digest128() == checksum { Ok(()) } else { Err(damage(path, input.get_ref()).into()) }
}

/// Reads all that fjall will when it opens the table.
pub(crate) fn load(listed: &Listed, cache: &Arc<Cache>) -> Result<Table> {
    let Listed { path, checksum, seqno_offset } = listed;
    let file = File::open(path).map_err(|error| Fault::of(path, error))?;
    let checksum = Checksum::from_raw(*checksum);
    let cache = Arc::clone(cache);
    let recover =
        |_| Table::recover(path.clone(), checksum, *seqno_offset, 0, cache, None, true, true).ok();
    sections(&file).and_then(recover).ok_or_else(|| explain(path, checksum.into_u128()))
}

/// Says why a table couldn't be read.
pub(crate) fn explain(path: &Path, checksum: u128) -> Fault {
    let sound = || Fault::of(path, io::Error::other("it is sound, but reading it has failed"));
    check(path, checksum).err().unwrap_or_else(sound)
}

/// Finds the first block that is unsound, or else blames the list of sections behind them.
fn damage(path: &Path, file: &File) -> Damage {
    let mut offset = 0;
    // One stray byte lies before the description.
    let sound_block = |offset| {
        let (handle, header) = header_at(file, offset).or_else(|| header_at(file, offset + 1))?;
        Block::from_file(file, handle, compression_by_size(&header)).ok().map(|_| handle)
    };
    while let Some(handle) = sound_block(offset) {
        offset = end_of(&handle);
    }
    Damage::at(path, offset, "a part of the table fails its checksum, or is cut off")
}

impl TableFile {
    pub(crate) fn open(listed: &Listed) -> Result<Self> {
        let file = File::open(&listed.path).map_err(|error| Fault::of(&listed.path, error))?;
        let sections = sections(&file);
        let description = sections.as_ref().and_then(|sections| describe(&file, sections));
        let index = sections
            .as_ref()
            .zip(description.as_ref())
            .and_then(|(sections, it)| read_index(&file, sections, it.index_compression));

        let (extents, guessed_compression) = match index {
            Some(index) => (index.into_iter().map(Extent::from).collect(), CompressionType::None),
            None => walk(&file, sections.as_ref()),
        };
        let compression = description.as_ref().map_or(guessed_compression, |it| it.row_compression);
        Ok(Self { file, compression, seqno_offset: listed.seqno_offset, description, extents })
    }

    /// Returns the rows of an extent, unless it is damaged. Of one key, the newest comes first.
    pub(crate) fn rows(&self, extent: &Extent) -> Option<Vec<InternalValue>> {
        let block =
            DataBlock::new(Block::from_file(&self.file, extent.block?, self.compression).ok()?);
        let rows = block.iter().map(|row| {
            let mut row = row.materialize(block.as_slice());
            row.key.seqno += self.seqno_offset;
            row
        });
        Some(rows.collect())
    }
}

impl From<KeyedBlockHandle> for Extent {
    fn from(entry: KeyedBlockHandle) -> Self {
        Self {
            offset: *entry.offset(),
            last_key: Some(entry.end_key().clone()),
            block: Some(entry.into_inner()),
        }
    }
}

/// Finds the blocks of rows by their headers, and tells from their sizes how they are compressed.
fn walk(file: &File, sections: Option<&sfa::Reader>) -> (Vec<Extent>, CompressionType) {
    let end = sections.and_then(|it| it.toc().section(b"data")).map(sfa::TocEntry::len);
    let mut extents = Vec::new();
    let mut compression = CompressionType::None;
    let mut offset = 0;
    while Some(offset) != end {
        let Some((handle, header)) = header_at(file, offset) else {
            extents.push(Extent { offset, block: None, last_key: None });
            break;
        };
        if header.block_type != BlockType::Data {
            break;
        }
        if compression == CompressionType::None {
            compression = compression_by_size(&header);
        }
        extents.push(Extent { offset, block: Some(handle), last_key: None });
        offset = end_of(&handle);
    }
    (extents, compression)
}

fn sections(mut file: &File) -> Option<sfa::Reader> {
    let mut read_at = |place| {
        let mut bytes = [0; 8];
        file.seek(place).and_then(|_| file.read_exact(&mut bytes)).ok().map(|()| bytes)
    };
    let offset = u64::from_le_bytes(read_at(SeekFrom::End(-16))?);
    let [b'T', b'O', b'C', b'!', count @ ..] = read_at(SeekFrom::Start(offset))? else {
        return None;
    };
    if u32::from_le_bytes(count) > MAX_SECTIONS {
        return None;
    }
    sfa::Reader::from_reader(&mut BufReader::new(file)).ok()
}

/// Reads a section that is one block.
fn section(
    file: &File,
    sections: &sfa::Reader,
    name: &[u8],
    compression: CompressionType,
) -> Option<Block> {
    let (handle, _) = header_at(file, sections.toc().section(name)?.pos())?;
    Block::from_file(file, handle, compression).ok()
}

fn describe(file: &File, sections: &sfa::Reader) -> Option<Description> {
    let block = DataBlock::new(section(file, sections, b"meta", CompressionType::None)?);
    let field = |name: &[u8]| block.point_read(name, SeqNo::MAX).map(|row| row.value);
    let compression = |name| CompressionType::decode_from(&mut &field(name)?[..]).ok();
    Some(Description {
        first_key: field(b"key#min")?,
        last_key: field(b"key#max")?,
        lowest_seqno: SeqNo::from_le_bytes(*field(b"seqno#min")?.first_chunk()?),
        row_compression: compression(b"compression#data")?,
        index_compression: compression(b"compression#index")?,
    })
}

/// Returns the place and the last key of each block of rows.
fn read_index(
    file: &File,
    sections: &sfa::Reader,
    compression: CompressionType,
) -> Option<Vec<KeyedBlockHandle>> {
    let entries = |block| {
        let block = IndexBlock::new(block);
        Vec::from_iter(block.iter().map(|entry| entry.materialize(block.as_slice())))
    };
    let top_level = entries(section(file, sections, b"tli", compression)?);
    if sections.toc().section(b"index").is_none() {
        return Some(top_level);
    }
    let mut index = Vec::new();
    for part in top_level {
        index.extend(entries(Block::from_file(file, part.into_inner(), compression).ok()?));
    }
    Some(index)
}

fn header_at(mut file: &File, offset: u64) -> Option<(BlockHandle, Header)> {
    let mut bytes = [0; Header::serialized_len()];
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes)).ok()?;
    let header = Header::decode_from(&mut &bytes[..]).ok()?;
    let len = header.data_length.checked_add(bytes.len() as u32)?;
    Some((BlockHandle::new(BlockOffset(offset), len), header))
}

fn end_of(block: &BlockHandle) -> u64 {
    *block.offset() + u64::from(block.size())
}

/// It is wrong only for a block that LZ4 has left at exactly its size.
fn compression_by_size(header: &Header) -> CompressionType {
    if header.data_length == header.uncompressed_length {
        CompressionType::None
    } else {
        CompressionType::Lz4
    }
}
