//! A stored record: its system fields, then its protobuf encoding.
//!
//! | Bytes | Field |
//! |---|---|
//! | 1 | the length of the system fields; any beyond those below are passed over |
//! | 8 | the commit's version, big-endian |
//! | varint | the order within the commit |
//! | varint | the incarnation |
//! | varint | the modification time, in microseconds since 1970 |
//! | varint | that minus the creation time, wrapping |

use prost::encoding::{decode_varint, encode_varint};

use crate::error::OrCorrupt;
use crate::kv::{Bytes, Stamped, Versionstamp};
use crate::{Result, Version};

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
            Some((envelope, stored.tail(1 + usize::from(len))))
        };
        read().or_corrupt("a stored record")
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
