//! The states that an index can have in a store.

use std::fmt;

/// Whether a store keeps an index, and whether that can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IndexState {
    /// It is complete.
    Readable,
    /// It is being [built](crate::RecordStore::build). A call that needs it waits for that, unless
    /// the index that it replaces can answer.
    WriteOnly,
    /// It has been [disabled](crate::Writer::disable_index), and is empty.
    Disabled,
    /// The store has another version of the schema, which lacks it.
    Absent,
}

impl fmt::Display for IndexState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Readable => "readable",
            Self::WriteOnly => "write-only",
            Self::Disabled => "disabled",
            Self::Absent => "absent",
        })
    }
}
