//! The text index beside SQLite FTS5. Each side numbers its documents by their place in a list.

mod fts5;
mod ours;
pub(crate) mod parity;
mod queries;
pub(crate) mod size;
pub(crate) mod typos;
