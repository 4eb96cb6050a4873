//! Size limits. Going past one is a [`TooLarge`](ErrorKind::TooLarge) error.

use crate::{Error, ErrorKind, Result};

/// The most text in one document, in bytes.
pub const DOCUMENT_BYTES: usize = 16 << 20;

/// The most that the terms and positions of one document may take up, in bytes.
pub const ANALYZED_BYTES: usize = 30 << 20;

/// The most texts in one document: each field or element of a list is one.
pub const DOCUMENT_TEXTS: usize = 1_000_000;

/// The most fields in one index.
pub const FIELDS: usize = 256;

/// The longest key of a document, in bytes.
pub const KEY_BYTES: usize = 6 << 10;

/// The longest prefix in a query, in bytes after folding. Whole words may be of any length.
pub const PREFIX_BYTES: usize = 128;

/// The most text in one query, in bytes.
pub const QUERY_BYTES: usize = 256 << 10;

/// The most words in one query. In scripts without spaces, each character is a word.
pub const QUERY_WORDS: usize = 1000;

/// The most prefixes in one query.
pub const QUERY_PREFIXES: usize = 64;

/// The most words of a query that may have typos. Later ones are looked for as they stand.
pub const TYPO_WORDS: usize = 32;

/// How deep brackets and operators may lie inside each other.
pub const QUERY_DEPTH: usize = 64;

/// The most phrases in a proximity query.
pub const NEAR_PHRASES: usize = 16;

/// The greatest distance in a proximity query.
pub const DISTANCE: usize = 1000;

/// The most occurrences to highlight in one document.
pub const HIGHLIGHTS: usize = 1_000_000;

pub(crate) fn check(what: &str, size: usize, limit: usize) -> Result<()> {
    if size > limit { Err(exceeded(what, limit)) } else { Ok(()) }
}

#[cold]
pub(crate) fn exceeded(what: &str, limit: usize) -> Error {
    Error::new(ErrorKind::TooLarge, format!("too many {what}: the limit is {limit}"))
}
