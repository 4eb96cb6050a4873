//! The file format of backups.
//!
//! After [`MAGIC`] and a format byte come frames: a length (4 bytes), that much protobuf, and a
//! checksum (8 bytes), with numbers big-endian. Each checksum is the XXH3 of its frame, seeded with
//! the one before, so frames that are missing or out of order show too. For each store there is a
//! manifest and then its parcels. A frame with neither ends the file.

use std::io::{self, Read, Write};

use prost::Message;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::parcel::{Manifest, Parcel};
use crate::{Error, ErrorKind, Result};

const MAGIC: &[u8] = b"Lodger backup\r\n\x1a";
const FORMAT: u8 = 1;
/// A parcel ends after the value that takes it past its size.
const LONGEST_FRAME: u64 = 2 * crate::kv::limits::VALUE_BYTES as u64;

#[derive(Clone, PartialEq, Message)]
pub(super) struct Frame {
    #[prost(message, optional, tag = "1")]
    pub(super) manifest: Option<Manifest>,
    #[prost(message, optional, tag = "2")]
    pub(super) parcel: Option<Parcel>,
}

pub(super) struct FrameWriter<W: Write> {
    out: io::BufWriter<W>,
    checksum: u64,
}

impl<W: Write> FrameWriter<W> {
    pub(super) fn start(out: W) -> Result<Self> {
        let mut out = io::BufWriter::new(out);
        out.write_all(&[MAGIC, &[FORMAT]].concat()).map_err(write_failed)?;
        Ok(Self { out, checksum: 0 })
    }

    pub(super) fn write(&mut self, frame: &Frame) -> Result<()> {
        let encoded = frame.encode_to_vec();
        self.checksum = xxh3_64_with_seed(&encoded, self.checksum);
        let parts =
            [&(encoded.len() as u32).to_be_bytes()[..], &encoded, &self.checksum.to_be_bytes()];
        parts.iter().try_for_each(|part| self.out.write_all(part)).map_err(write_failed)
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.write(&Frame::default())?;
        self.out.flush().map_err(write_failed)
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
            Some((&FORMAT, MAGIC)) => return Ok(reader),
            Some((format, MAGIC)) => format!(
                "the backup has format {format}, and this version of Lodger reads only {FORMAT}"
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
            encoded => Frame::decode(encoded)
                .map(Some)
                .map_err(|_| damaged("is damaged: a frame can't be read")),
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
