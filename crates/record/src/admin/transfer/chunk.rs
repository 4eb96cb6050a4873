//! A store in transit. These messages are also the content of a backup.

use crate::format::ids::TypeId;
use crate::store::header::StoredHeader;
use crate::typed::Asset;

/// What a store needs beside its chunks, as of the last of them.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Manifest {
    #[prost(string, repeated, tag = "1")]
    pub(super) path: Vec<String>,
    #[prost(message, required, tag = "2")]
    pub(super) header: StoredHeader,
    /// The encoded versions of its schema, oldest first. A backup leaves them out if an earlier store
    /// in the file has them all.
    #[prost(bytes = "vec", repeated, tag = "3")]
    pub(super) schemas: Vec<Vec<u8>>,
    /// How many records the store's counters say that it has.
    #[prost(uint64, optional, tag = "4")]
    pub(super) records: Option<u64>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Chunk {
    /// In feed order.
    #[prost(message, repeated, tag = "1")]
    pub(super) changes: Vec<ExportedChange>,
    #[prost(message, repeated, tag = "2")]
    pub(super) rows: Vec<RawRow>,
    /// A chunk that has any has nothing else.
    #[prost(message, repeated, tag = "3")]
    pub(super) pieces: Vec<ExportedPiece>,
}

/// Some of an asset's content. Those of one asset come in order.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct ExportedPiece {
    #[prost(message, required, tag = "1")]
    pub(super) asset: Asset,
    #[prost(uint64, tag = "2")]
    pub(super) offset: u64,
    #[prost(bytes = "vec", tag = "3")]
    pub(super) bytes: Vec<u8>,
}

/// The latest change to one record.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct ExportedChange {
    #[prost(uint32, tag = "1")]
    pub(super) type_id: u32,
    /// The packed primary key of a deleted record. Empty for a save.
    #[prost(bytes = "vec", tag = "2")]
    pub(super) deleted: Vec<u8>,
    /// The record in its envelope, or else its tombstone.
    #[prost(bytes = "vec", tag = "3")]
    pub(super) stored: Vec<u8>,
}

impl ExportedChange {
    pub(super) fn record_type(&self) -> TypeId {
        TypeId(self.type_id)
    }

    pub(super) fn is_save(&self) -> bool {
        self.deleted.is_empty()
    }
}

/// A key and value that records can't tell, copied as they are. The key lacks the store's prefix.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct RawRow {
    #[prost(bytes = "vec", tag = "1")]
    pub(super) key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub(super) value: Vec<u8>,
}
