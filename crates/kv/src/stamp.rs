//! Versionstamps: places in a key or value that the commit fills in with its number.

use crate::{Bytes, Error, Result};

/// A place in commit order: the version of a commit, then an order within that commit.
///
/// Until its transaction commits, a stamp is *pending*: its version is the highest possible. So the
/// transaction reads its own stamped keys where they will end up, after all committed ones.
///
/// It packs as FoundationDB's 96-bit versionstamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Versionstamp {
    version: u64,
    order: u32,
}

const PENDING: u64 = u64::MAX;

impl Versionstamp {
    /// Makes the stamp for `order` within the commit `version`.
    pub const fn new(version: u64, order: u32) -> Self {
        Self { version, order }
    }

    /// Makes the stamp for `order` within a commit that is yet to come.
    pub const fn pending(order: u32) -> Self {
        Self::new(PENDING, order)
    }

    /// Returns the commit's version.
    pub const fn version(self) -> u64 {
        self.version
    }

    /// Returns the order within the commit.
    pub const fn order(self) -> u32 {
        self.order
    }

    /// Returns whether the commit is yet to come.
    pub const fn is_pending(self) -> bool {
        self.version == PENDING
    }

    /// Returns the version and then the order, both big-endian.
    pub fn to_bytes(self) -> [u8; 12] {
        let mut bytes = [0; 12];
        bytes[..8].copy_from_slice(&self.version.to_be_bytes());
        bytes[8..].copy_from_slice(&self.order.to_be_bytes());
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: [u8; 12]) -> Self {
        let [version @ .., a, b, c, d] = bytes;
        Self::new(u64::from_be_bytes(version), u32::from_be_bytes([a, b, c, d]))
    }
}

/// A key or value with eight bytes that the commit replaces with its version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamped {
    bytes: Vec<u8>,
    offset: usize,
}

impl Stamped {
    /// Marks the pending [`Versionstamp`] whose bytes start at `offset`.
    pub fn new(bytes: Vec<u8>, offset: usize) -> Self {
        Self { bytes, offset }
    }

    /// Returns the bytes as their own transaction reads them.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn offset(&self) -> Result<usize> {
        let rest = self.bytes.get(self.offset..).unwrap_or_default();
        if !rest.starts_with(&PENDING.to_be_bytes()) {
            let message = format!("there is no pending versionstamp at byte {}", self.offset);
            return Err(Error::invalid(message));
        }
        Ok(self.offset)
    }
}

/// Writes `version` at an offset that [`Stamped::offset`] has checked.
pub(crate) fn complete(bytes: Bytes, offset: usize, version: u64) -> Bytes {
    let mut bytes = bytes.to_vec();
    bytes[offset..offset + 8].copy_from_slice(&version.to_be_bytes());
    bytes.into()
}
