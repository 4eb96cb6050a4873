//! The file format of backups.
//!
//! After [`MAGIC`] and a format byte come frames: a length (4 bytes), that much protobuf, and a
//! checksum (8 bytes), with numbers big-endian. Each checksum is the XXH3 of its frame, seeded with
//! the one before, so frames that are missing or out of order show too. For each store there is a
//! manifest and then its chunks, or a note that it has moved away. An omission takes back whatever
//! has been written of its store. Deleted stores leave a hash each.
//! A cluster adds rows of its directory. An empty frame ends the file.

use std::io::{self, Read, Write};

use prost::Message;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::chunk::{Chunk, Manifest, RawRow};
use crate::error::{Error, ErrorKind, Result};

const MAGIC: &[u8] = b"Lodger backup\r\n\x1a";
const FORMAT: u8 = 2;
/// Each format has only added kinds of frames, and fields.
const OLDEST_FORMAT: u8 = 1;
/// A chunk ends after the value that takes it past its size.
const LONGEST_FRAME: u64 = 2 * crate::kv::limits::VALUE_BYTES as u64;

#[derive(Clone, PartialEq, prost::Oneof)]
#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub(super) enum Frame {
    #[prost(message, tag = "1")]
    Manifest(Manifest),
    #[prost(message, tag = "2")]
    Chunk(Chunk),
    #[prost(message, tag = "3")]
    Moved(Moved),
    #[prost(message, tag = "4")]
    Omission(Omission),
    #[prost(message, tag = "5")]
    Directory(DirectoryRows),
    #[prost(message, tag = "6")]
    Deleted(Deleted),
}

/// The hashes of the paths of deleted stores.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Deleted {
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub(super) hashes: Vec<Vec<u8>>,
}

/// ID sequences and lookup keys, as a cluster's directory stores them.
#[derive(Clone, PartialEq, Message)]
pub(super) struct DirectoryRows {
    #[prost(message, repeated, tag = "1")]
    pub(super) rows: Vec<RawRow>,
}

/// A path whose store lives in another database.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Moved {
    #[prost(string, repeated, tag = "1")]
    pub(super) path: Vec<String>,
}

/// A store that couldn't be read, or with no path, a part of the list of stores.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Omission {
    #[prost(string, repeated, tag = "1")]
    pub(super) path: Vec<String>,
    #[prost(string, tag = "2")]
    pub(super) reason: String,
}

#[derive(Clone, PartialEq, Message)]
struct Encoded {
    #[prost(oneof = "Frame", tags = "1, 2, 3, 4, 5, 6")]
    frame: Option<Frame>,
}

pub(super) struct FrameWriter<W: Write> {
    out: io::BufWriter<W>,
    checksum: u64,
    /// A write that fails may have left half a frame, so all later ones fail too.
    state: Result<()>,
}

impl<W: Write> FrameWriter<W> {
    pub(super) fn start(out: W) -> Result<Self> {
        let mut out = io::BufWriter::new(out);
        out.write_all(&[MAGIC, &[FORMAT]].concat()).map_err(write_failed)?;
        Ok(Self { out, checksum: 0, state: Ok(()) })
    }

    pub(super) fn write(&mut self, frame: Frame) -> Result<()> {
        self.write_encoded(&Encoded { frame: Some(frame) }.encode_to_vec())
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.write_encoded(&[])?;
        self.out.flush().map_err(write_failed)
    }

    fn write_encoded(&mut self, encoded: &[u8]) -> Result<()> {
        self.state.clone()?;
        self.checksum = xxh3_64_with_seed(encoded, self.checksum);
        let parts =
            [&(encoded.len() as u32).to_be_bytes()[..], encoded, &self.checksum.to_be_bytes()];
        self.state = parts.iter().try_for_each(|it| self.out.write_all(it)).map_err(write_failed);
        self.state.clone()
    }
}

pub(super) struct FrameReader<R> {
    input: io::BufReader<R>,
    checksum: u64,
}

impl<R: Read> FrameReader<R> {
    pub(super) fn start(input: R) -> Result<Self> {
        let mut reader = Self { input: io::BufReader::new(input), checksum: 0 };
        let refusal = match reader.take(MAGIC.len() as u64 + 1)?.split_last() {
            Some((OLDEST_FORMAT..=FORMAT, MAGIC)) => return Ok(reader),
            Some((format, MAGIC)) => format!(
                "the backup has format {format}, and this version of Lodger reads up to {FORMAT}"
            ),
            _ => "the file is not a Lodger backup".to_owned(),
        };
        Err(Error::new(ErrorKind::UnsupportedFormat, refusal))
    }

    /// Returns `None` at the end of a file that is whole.
    pub(super) fn next(&mut self) -> Result<Option<Frame>> {
        let damaged = |how: &str| Error::new(ErrorKind::Corrupt, format!("the backup {how}"));
        let len = u32::from_be_bytes(self.take(4)?.try_into().map_err(|_| damaged("is cut off"))?);
        let encoded = self.take(u64::from(len).min(LONGEST_FRAME))?;
        self.checksum = xxh3_64_with_seed(&encoded, self.checksum);
        if u64::from_be_bytes(
            self.take(8)?.try_into().map_err(|_| damaged("is cut off or damaged"))?,
        ) != self.checksum
        {
            return Err(damaged("is damaged: a checksum is wrong"));
        }
        match &encoded[..] {
            [] if self.take(1)?.is_empty() => Ok(None),
            [] => Err(damaged("goes on after its end")),
            encoded => match Encoded::decode(encoded) {
                Ok(Encoded { frame: Some(frame) }) => Ok(Some(frame)),
                Ok(Encoded { frame: None }) => Err(Error::new(
                    ErrorKind::UnsupportedFormat,
                    "the backup has a kind of frame that needs a newer version of Lodger",
                )),
                Err(_) => Err(damaged("is damaged: a frame can't be read")),
            },
        }
    }

    /// Returns fewer bytes at the end of the file.
    fn take(&mut self, len: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.input.by_ref().take(len).read_to_end(&mut bytes).map_err(read_failed)?;
        Ok(bytes)
    }
}

fn write_failed(error: io::Error) -> Error {
    Error::io("can't write the backup", error)
}

pub(super) fn read_failed(error: io::Error) -> Error {
    Error::io("can't read the backup", error)
}
