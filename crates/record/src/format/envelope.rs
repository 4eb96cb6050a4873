//! The system fields that come before the protobuf encoding in a [stored record](crate::record::stored).
//!
//! | Bytes | Field |
//! |---|---|
//! | 1 | the length of the system fields |
//! | 8 | the commit's version, big-endian |
//! | varint | the order within the commit |
//! | varint | the incarnation |
//! | varint | the modification time, in microseconds since 1970 |
//! | varint | that minus the creation time, wrapping |
//! | 0 or 1 | flags, left out if none is set. A record with an unknown one is refused |
//!
//! The one flag says that the name of the user who has saved the record comes next, after its length as a varint.

use prost::encoding::{decode_varint, encode_varint};

use super::version::Version;
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::ids::{Incarnation, Timestamp};
use crate::kv::Versionstamp;

const HAS_AUTHOR: u8 = 1;

/// The start of a stored record.
pub(crate) struct Preamble<'a> {
    pub(crate) envelope: Envelope,
    pub(crate) author: Option<&'a [u8]>,
    pub(crate) length: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Envelope {
    pub(crate) version: Version,
    pub(crate) created: Timestamp,
    pub(crate) modified: Timestamp,
}

impl Envelope {
    pub(crate) const USUAL_BYTES: usize = 32;
    /// Where the commit's version lies.
    pub(crate) const VERSION_AT: usize = 1;

    pub(crate) fn decode(stored: &[u8]) -> Result<Preamble<'_>> {
        let read = || {
            let (&length, rest) = stored.split_first()?;
            let (&commit, mut rest) = rest.get(..length.into())?.split_first_chunk()?;
            let mut varint = || decode_varint(&mut rest).ok();
            let stamp = Versionstamp::new(u64::from_be_bytes(commit), varint()?.try_into().ok()?);
            let version = Version { incarnation: Incarnation(varint()?.try_into().ok()?), stamp };
            let modified = Timestamp(varint()?);
            let created = Timestamp(modified.0.wrapping_sub(varint()?));
            Some((Self { version, created, modified }, 1 + usize::from(length), rest))
        };
        match read().or_corrupt("a stored record")? {
            (envelope, length, []) => Ok(Preamble { envelope, author: None, length }),
            (envelope, length, [HAS_AUTHOR]) => {
                let mut rest = &stored[length..];
                let author = prost::decode_length_delimiter(&mut rest).ok();
                let author = author
                    .and_then(|bytes| rest.split_off(..bytes))
                    .or_corrupt("a stored record")?;
                Ok(Preamble { envelope, author: Some(author), length: stored.len() - rest.len() })
            }
            (.., &[flags @ 2..=u8::MAX, ..]) => Err(unknown_flags(flags)),
            _ => Err(Error::corrupt("a stored record")),
        }
    }

    /// `bytes` must be empty.
    pub(crate) fn encode(self, author: Option<&str>, bytes: &mut Vec<u8>) {
        let Version { incarnation, stamp } = self.version;
        let age = self.modified.0.wrapping_sub(self.created.0);
        bytes.push(0);
        bytes.extend(stamp.version().to_be_bytes());
        for number in [stamp.order().into(), incarnation.0.into(), self.modified.0, age] {
            encode_varint(number, bytes);
        }
        bytes.extend(author.map(|_| HAS_AUTHOR));
        bytes[0] = bytes.len() as u8 - 1;
        if let Some(author) = author {
            encode_varint(author.len() as u64, bytes);
            bytes.extend(author.as_bytes());
        }
    }
}

#[cold]
fn unknown_flags(flags: u8) -> Error {
    let message =
        format!("a stored record needs a newer version of Lodger, for its flags {flags:#b}");
    Error::new(ErrorKind::UnsupportedFormat, message)
}
