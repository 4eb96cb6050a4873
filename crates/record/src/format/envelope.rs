//! A stored record: its system fields, then its protobuf encoding.
//!
//! | Bytes | Field |
//! |---|---|
//! | 1 | the length of the system fields |
//! | 8 | the commit's version, big-endian |
//! | varint | the order within the commit |
//! | varint | the incarnation |
//! | varint | the modification time, in microseconds since 1970 |
//! | varint | that minus the creation time, wrapping |
//! | 0 or 1 | flags, left out if none is set. None is defined, and a record that has one is refused |

use prost::encoding::{decode_varint, encode_varint};

use super::version::Version;
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::kv::{Bytes, Stamped, Versionstamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Envelope {
    pub(crate) version: Version,
    pub(crate) created: u64,
    pub(crate) modified: u64,
}

impl Envelope {
    /// Returns the system fields and the record.
    pub(crate) fn open(stored: &Bytes) -> Result<(Self, Bytes)> {
        let read = || {
            let (&len, rest) = stored.split_first()?;
            let (&commit, mut rest) = rest.get(..len.into())?.split_first_chunk()?;
            let mut varint = || decode_varint(&mut rest).ok();
            let stamp = Versionstamp::new(u64::from_be_bytes(commit), varint()?.try_into().ok()?);
            let version = Version { incarnation: varint()?.try_into().ok()?, stamp };
            let modified = varint()?;
            let envelope = Self { version, modified, created: modified.wrapping_sub(varint()?) };
            Some((envelope, stored.tail(1 + usize::from(len)), rest))
        };
        match read().or_corrupt("a stored record")? {
            (envelope, record, []) => Ok((envelope, record)),
            (.., &[flags @ 1..=u8::MAX, ..]) => Err(unknown_flags(flags)),
            _ => Err(Error::corrupt("a stored record")),
        }
    }

    /// The version must be pending.
    pub(crate) fn seal(self, record: &[u8]) -> Stamped {
        let mut bytes = Vec::with_capacity(32 + record.len());
        bytes.push(0);
        bytes.extend(self.version.stamp.version().to_be_bytes());
        let Version { incarnation, stamp } = self.version;
        for number in [
            stamp.order().into(),
            incarnation.into(),
            self.modified,
            self.modified.wrapping_sub(self.created),
        ] {
            encode_varint(number, &mut bytes);
        }
        bytes[0] = bytes.len() as u8 - 1;
        bytes.extend_from_slice(record);
        Stamped::new(bytes, 1)
    }
}

#[cold]
fn unknown_flags(flags: u8) -> Error {
    let message =
        format!("a stored record needs a newer version of Lodger, for its flags {flags:#b}");
    Error::new(ErrorKind::UnsupportedFormat, message)
}
