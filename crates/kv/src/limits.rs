//! Size limits. Going past one is a [`TooLarge`](ErrorKind::TooLarge) error.

use crate::tuple::{self, Pack};
use crate::{Bytes, Error, ErrorKind, Result};

/// The longest key, in bytes.
pub const KEY_BYTES: usize = 16 << 10;

/// The longest value, in bytes.
pub const VALUE_BYTES: usize = 32 << 20;

/// The most that one transaction may write, in bytes of keys and values.
pub const TRANSACTION_BYTES: usize = 128 << 20;

/// The most keys that the range clears of one transaction may remove.
pub const CLEARED_KEYS: usize = 1_000_000;

/// The longest idempotency key, in bytes.
pub const IDEMPOTENCY_KEY_BYTES: usize = 255;

/// The memory for a transaction's read conflict ranges, and as much for its write conflict ranges.
///
/// Going past this one is no error. Neighbouring ranges are joined, so the keys between them can
/// conflict too.
pub const CONFLICT_BYTES: usize = 32 << 20;

/// Keys from here on belong to the database itself. No packed tuple starts with this byte.
pub(crate) const SYSTEM: &[u8] = b"\xff";

pub(crate) fn system_key(name: impl Pack) -> Bytes {
    Bytes::concat(SYSTEM, &tuple::pack(name))
}

pub(crate) fn check_key(key: &[u8]) -> Result<()> {
    if key.is_empty() {
        return Err(Error::invalid("a key can't be empty"));
    }
    if key >= SYSTEM {
        return Err(Error::invalid("keys that start with the byte 0xFF are reserved"));
    }
    check_size("key", key.len(), KEY_BYTES)
}

pub(crate) fn check_size(what: &str, size: usize, limit: usize) -> Result<()> {
    if size > limit {
        let message = format!("a {what} of {size} bytes is over the limit of {limit}");
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    Ok(())
}
