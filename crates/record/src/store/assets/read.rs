//! Reading an asset's content. Each chunk has a checksum, so a range is verified without the rest.

use std::fmt;
use std::io::{self, BufRead, Read, Seek, SeekFrom};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{CHUNK_BYTES, PIECE_BYTES, stowed};
use crate::error::{Error, ErrorKind, Result};
use crate::format::areas::StoreArea;
use crate::kv;
use crate::store::RecordStore;
use crate::store::state::StoreState;
use crate::typed::Asset;

/// The content of an asset, from [`RecordStore::open_asset`].
///
/// It holds no transaction between reads, so it can stay open for any time. If the asset is removed meanwhile,
/// a read fails. Such an [`io::Error`] has a Lodger [`Error`] inside.
pub struct AssetReader {
    store: RecordStore,
    asset: Asset,
    position: u64,
    /// What has last been read, and where that begins.
    piece: Vec<u8>,
    piece_at: u64,
}

pub(super) fn chunk_key(state: &StoreState, blob: u64, number: u64) -> Vec<u8> {
    state.keys.area(StoreArea::Chunks).pack((blob, number))
}

fn checksum(blob: u64, number: u64, content: &[u8]) -> [u8; 8] {
    xxh3_64_with_seed(content, blob.wrapping_add(number)).to_le_bytes()
}

pub(super) fn seal(blob: u64, number: u64, content: &[u8]) -> Vec<u8> {
    [&checksum(blob, number, content), content].concat()
}

/// Returns up to `most` bytes from `offset`, which is the start of a chunk, as far as the end of one.
pub(crate) fn read_piece(
    tx: &kv::Transaction,
    state: &StoreState,
    asset: &Asset,
    offset: u64,
    most: usize,
) -> Result<Vec<u8>> {
    let blob = stowed(tx, state, asset)?.ok_or_else(|| absent(state, asset))?.blob;
    let end = asset.size.min(offset.saturating_add(most as u64));
    let numbers = offset / CHUNK_BYTES as u64..end.div_ceil(CHUNK_BYTES as u64);
    let keys = Vec::from_iter(numbers.clone().map(|number| chunk_key(state, blob, number)));
    let mut piece = Vec::with_capacity(end.saturating_sub(offset) as usize);
    for (number, stored) in numbers.zip(tx.snapshot().get_many(&keys)?) {
        let start = number * CHUNK_BYTES as u64;
        let length = (asset.size - start).min(CHUNK_BYTES as u64) as usize;
        match stored.as_deref().and_then(<[u8]>::split_first_chunk) {
            Some((sum, content))
                if content.len() == length && *sum == checksum(blob, number, content) =>
            {
                piece.extend_from_slice(content)
            }
            _ => {
                let message = format!(
                    "the {asset} is damaged after byte {start}; putting its content again mends it"
                );
                return Err(Error::new(ErrorKind::Corrupt, message));
            }
        }
    }
    Ok(piece)
}

fn absent(state: &StoreState, asset: &Asset) -> Error {
    let message = if state.header.schema.is_device {
        format!("the {asset} isn't on this device; fetch it from the server")
    } else {
        format!("the store doesn't have the {asset}")
    };
    Error::new(ErrorKind::NotFound, message)
}

impl RecordStore {
    /// Opens an asset to read and seek in, or fails with `NotFound`.
    pub fn open_asset(&self, asset: &Asset) -> Result<AssetReader> {
        self.at_home(|home| {
            home.read(|tx| {
                tx.has_asset(asset)?.then_some(()).ok_or_else(|| absent(&tx.state, asset))
            })
        })?;
        Ok(AssetReader {
            store: self.clone(),
            asset: asset.clone(),
            position: 0,
            piece: Vec::new(),
            piece_at: 0,
        })
    }

    /// It reads past the caches, which are for records.
    pub(crate) fn read_piece(&self, asset: &Asset, offset: u64, most: usize) -> Result<Vec<u8>> {
        self.at_home(|home| {
            home.long_read(|tx| read_piece(tx.kv(), &tx.state, asset, offset, most))
        })
    }
}

impl BufRead for AssetReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position >= self.asset.size {
            return Ok(&[]);
        }
        let piece_end = self.piece_at + self.piece.len() as u64;
        if !(self.piece_at..piece_end).contains(&self.position) {
            // After a seek, little may be wanted.
            let most = if self.position == piece_end { PIECE_BYTES } else { CHUNK_BYTES };
            let start = self.position - self.position % CHUNK_BYTES as u64;
            self.piece =
                self.store.read_piece(&self.asset, start, most).map_err(io::Error::other)?;
            self.piece_at = start;
        }
        Ok(&self.piece[(self.position - self.piece_at) as usize..])
    }

    fn consume(&mut self, bytes: usize) {
        self.position = self.position.saturating_add(bytes as u64);
    }
}

impl Read for AssetReader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let bytes = self.fill_buf()?.read(out)?;
        self.consume(bytes);
        Ok(bytes)
    }
}

impl Seek for AssetReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.asset.size.checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        let outside =
            || io::Error::new(io::ErrorKind::InvalidInput, "that is before the start of the asset");
        self.position = position.ok_or_else(outside)?;
        Ok(self.position)
    }
}

impl fmt::Debug for AssetReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AssetReader({}, at {})", self.asset, self.position)
    }
}
