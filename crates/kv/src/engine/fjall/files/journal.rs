//! Reading a journal: the batches that can be trusted, and the gaps between them.
//!
//! | Part of a batch | Bytes |
//! |---|---|
//! | Start | `1`, the number of items (4), the sequence number (8) |
//! | Each item | `2`, whether it is a removal (1), no compression (`0`), the keyspace (8), the key's length (2), the value's length (4) twice, the key, the value |
//! | End | `3`, the XXH3 of the items (8), `FJL\x03` |
//!
//! The checksum doesn't cover the sequence number. fjall sizes a new journal in advance, so one can
//! end in zeros, and one that was [emptied](empty_all) while in use can start with them.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::super::state::{self, State};
use super::{Fault, KEYS, Result, numbered, take};
use crate::Damage;

const START: u8 = 1;
const ITEM: u8 = 2;
const END: u8 = 3;
const START_BYTES: usize = 13;

/// A journal that is open, and so can be read even if fjall deletes it meanwhile.
pub(crate) struct JournalFile {
    path: PathBuf,
    file: File,
}

pub(crate) struct Journal {
    pub(crate) path: PathBuf,
    pub(crate) bytes: Vec<u8>,
    pub(crate) pieces: Vec<Piece>,
}

pub(crate) enum Piece {
    Batch(Batch),
    /// Bytes that are no batch. Zeros at the end of the file don't count.
    Gap(Range<usize>),
}

/// A batch whose checksum is right.
pub(crate) struct Batch {
    pub(crate) place: Range<usize>,
    pub(crate) seqno: u64,
    pub(crate) state: State,
}

/// One write of a batch.
pub(crate) struct Item<'j> {
    pub(crate) key: &'j [u8],
    /// `None` for a removal.
    pub(crate) value: Option<&'j [u8]>,
}

/// Opens all journals, oldest first. There is always one.
pub(crate) fn open_all(data: &Path) -> Result<Vec<JournalFile>> {
    let mut journals = Vec::new();
    for path in numbered(data, ".jnl")? {
        match File::open(&path).map_err(|error| Fault::of(&path, error)) {
            Ok(file) => journals.push(JournalFile { path, file }),
            // A running fjall has just deleted it, because the tables hold all of it.
            Err(Fault::Damaged(_)) => {}
            Err(fault) => return Err(fault),
        }
    }
    if journals.is_empty() {
        return Err(Damage::missing(&data.join("*.jnl")).into());
    }
    Ok(journals)
}

/// Returns the length of all journals, with their holes.
pub(crate) fn total_bytes(data: &Path) -> Result<u64> {
    let files = numbered(data, ".jnl")?.into_iter().filter_map(|path| path.metadata().ok());
    Ok(files.map(|file| file.len()).sum())
}

/// Empties every journal. The tables must hold all of their batches, and none may be under way.
///
/// fjall can go on writing at its old offset, which leaves a hole that takes no space.
pub(crate) fn empty_all(data: &Path) -> Result<()> {
    for path in numbered(data, ".jnl")? {
        let emptied = File::options().write(true).truncate(true).open(&path);
        match emptied.and_then(|file| file.sync_all()).map_err(|error| Fault::of(&path, error)) {
            Ok(()) | Err(Fault::Damaged(_)) => {}
            Err(fault) => return Err(fault),
        }
    }
    Ok(())
}

impl JournalFile {
    /// `salt` is that of the database's last known batch, and follows the batches that are read.
    pub(crate) fn read(mut self, salt: &mut u64) -> Result<Journal> {
        let mut bytes = Vec::new();
        self.file.read_to_end(&mut bytes).map_err(|error| Fault::of(&self.path, error))?;
        let pieces = split(&bytes, salt);
        Ok(Journal { path: self.path, bytes, pieces })
    }
}

impl Piece {
    pub(crate) fn start(&self) -> usize {
        match self {
            Self::Batch(batch) => batch.place.start,
            Self::Gap(gap) => gap.start,
        }
    }
}

impl Journal {
    pub(crate) fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Batch(batch) => Some(batch),
            Piece::Gap(_) => None,
        })
    }

    /// Returns the items of a batch. Of a gap it returns those that still parse, unchecked.
    pub(crate) fn items(&self, place: &Range<usize>) -> impl Iterator<Item = Item<'_>> {
        let mut input = self.bytes[place.clone()].get(START_BYTES..).unwrap_or_default();
        std::iter::from_fn(move || take_item(&mut input))
    }

    /// Returns the length without the zeros at the end.
    pub(crate) fn used_len(&self) -> usize {
        used_len(&self.bytes)
    }
}

fn used_len(bytes: &[u8]) -> usize {
    bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)
}

fn split(bytes: &[u8], salt: &mut u64) -> Vec<Piece> {
    let bytes = &bytes[..used_len(bytes)];
    let mut pieces = Vec::new();
    let mut newest = None;
    let mut read_to = 0;
    let mut start = 0;
    while let Some(skipped) = bytes[start..].iter().position(|&byte| byte == START) {
        start += skipped;
        let follows_gap = start > read_to;
        // In a gap we may be inside a value, and a user's value can look like a batch. It can't have
        // our salt, unless it is a copy of an older batch.
        let is_ours = |state: State| {
            (*salt == state::NO_SALT || state.salt == *salt) && Some(state.last) > newest
        };
        let parsed = parse(&bytes[start..]);
        let Some(parsed) = parsed.filter(|it| !follows_gap || it.state.is_some_and(is_ours)) else {
            start += 1;
            continue;
        };
        if follows_gap {
            pieces.push(Piece::Gap(read_to..start));
        }
        read_to = start + parsed.len;
        // A batch with no state belongs to no commit.
        if let Some(state) = parsed.state {
            *salt = state.salt;
            newest = Some(state.last);
            pieces.push(Piece::Batch(Batch { place: start..read_to, seqno: parsed.seqno, state }));
        }
        start = read_to;
    }
    if read_to < bytes.len() {
        pieces.push(Piece::Gap(read_to..bytes.len()));
    }
    pieces
}

struct Parsed {
    len: usize,
    seqno: u64,
    state: Option<State>,
}

/// Returns the batch that `bytes` start with, if it is whole.
fn parse(bytes: &[u8]) -> Option<Parsed> {
    let mut input = bytes.strip_prefix(&[START])?;
    let count = u32::from_le_bytes(take(&mut input)?);
    let seqno = u64::from_le_bytes(take(&mut input)?);

    let mut last = None;
    for _ in 0..count {
        last = Some(take_item(&mut input)?);
    }
    let items = &bytes[START_BYTES..bytes.len() - input.len()];

    input = input.strip_prefix(&[END])?;
    let checksum = u64::from_le_bytes(take(&mut input)?);
    input = input.strip_prefix(b"FJL\x03")?;
    if checksum != xxh3_64(items) {
        return None;
    }
    // Items are in key order, and no key is greater than that of the state.
    let state = last.filter(|item| item.key == state::KEY).and_then(|item| item.value);
    Some(Parsed { len: bytes.len() - input.len(), seqno, state: state.and_then(State::decode) })
}

fn take_item<'j>(input: &mut &'j [u8]) -> Option<Item<'j>> {
    let [ITEM, is_removal @ (0 | 1), 0] = take(input)? else { return None };
    let keyspace = u64::from_le_bytes(take(input)?);
    let key_len = u16::from_le_bytes(take(input)?);
    let value_len = u32::from_le_bytes(take(input)?);
    let stored_len = u32::from_le_bytes(take(input)?);
    if keyspace != KEYS || value_len != stored_len {
        return None;
    }
    let key = input.split_off(..usize::from(key_len))?;
    let value = input.split_off(..value_len as usize)?;
    Some(Item { key, value: (is_removal == 0).then_some(value) })
}
