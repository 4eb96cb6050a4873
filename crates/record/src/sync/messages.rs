//! The messages of `proto/lodger/sync.proto`, which says what each field means. A test compares the two.
#![allow(missing_docs, reason = "the .proto has them")]

use prost::{Enumeration, Message};
use prost_types::Timestamp;

#[derive(Clone, PartialEq, Message)]
pub struct PullRequest {
    #[prost(string, tag = "1")]
    pub tenant: String,
    #[prost(bytes = "vec", tag = "2")]
    pub history: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub token: Vec<u8>,
    #[prost(string, optional, tag = "4")]
    pub zone: Option<String>,
    #[prost(string, repeated, tag = "5")]
    pub types: Vec<String>,
    #[prost(uint32, tag = "6")]
    pub limit: u32,
    #[prost(message, repeated, tag = "7")]
    pub held: Vec<TagRange>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TagRange {
    #[prost(bytes = "vec", tag = "1")]
    pub first: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub last: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PullResponse {
    #[prost(message, optional, tag = "1")]
    pub reset: Option<Reset>,
    #[prost(bytes = "vec", tag = "2")]
    pub history: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub token: Vec<u8>,
    #[prost(message, repeated, tag = "4")]
    pub changes: Vec<Change>,
    #[prost(bool, tag = "5")]
    pub more: bool,
    #[prost(string, repeated, tag = "6")]
    pub types: Vec<String>,
    #[prost(bytes = "vec", tag = "7")]
    pub schema: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Change {
    #[prost(string, tag = "1")]
    pub r#type: String,
    #[prost(bytes = "vec", tag = "2")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub tag: Vec<u8>,
    #[prost(bytes = "vec", optional, tag = "4")]
    pub record: Option<Vec<u8>>,
    #[prost(message, optional, tag = "5")]
    pub created: Option<Timestamp>,
    #[prost(message, optional, tag = "6")]
    pub modified: Option<Timestamp>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Reset {
    #[prost(enumeration = "ResetReason", tag = "1")]
    pub reason: i32,
    #[prost(bytes = "vec", tag = "2")]
    pub survived: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PushRequest {
    #[prost(string, tag = "1")]
    pub tenant: String,
    #[prost(bytes = "vec", tag = "2")]
    pub history: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub id: Vec<u8>,
    #[prost(uint32, tag = "4")]
    pub device: u32,
    #[prost(message, repeated, tag = "5")]
    pub edits: Vec<Edit>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Edit {
    #[prost(string, tag = "1")]
    pub r#type: String,
    #[prost(bytes = "vec", tag = "2")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    pub tag: Vec<u8>,
    #[prost(bytes = "vec", optional, tag = "4")]
    pub record: Option<Vec<u8>>,
    #[prost(message, repeated, tag = "5")]
    pub fields: Vec<FieldPath>,
    #[prost(bytes = "vec", tag = "6")]
    pub lost: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FieldPath {
    #[prost(uint32, repeated, tag = "1")]
    pub numbers: Vec<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PushResponse {
    #[prost(message, optional, tag = "1")]
    pub reset: Option<Reset>,
    #[prost(bytes = "vec", tag = "2")]
    pub history: Vec<u8>,
    #[prost(bool, tag = "3")]
    pub applied: bool,
    #[prost(bytes = "vec", repeated, tag = "4")]
    pub tags: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = "5")]
    pub rejections: Vec<Rejection>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Rejection {
    #[prost(uint32, tag = "1")]
    pub edit: u32,
    #[prost(enumeration = "RejectionReason", tag = "2")]
    pub reason: i32,
    #[prost(string, tag = "3")]
    pub message: String,
    #[prost(message, optional, tag = "4")]
    pub current: Option<Change>,
    #[prost(message, repeated, tag = "5")]
    pub fields: Vec<FieldPath>,
}

#[derive(Clone, PartialEq, Message)]
pub struct WatchRequest {
    #[prost(string, tag = "1")]
    pub tenant: String,
    #[prost(string, repeated, tag = "2")]
    pub zones: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct WatchResponse {
    #[prost(bool, tag = "1")]
    pub changed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum ResetReason {
    Unspecified = 0,
    Purged = 1,
    Lost = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum RejectionReason {
    Unspecified = 0,
    Changed = 1,
    TooNew = 2,
    Superseded = 3,
    Diverged = 4,
    Duplicate = 5,
    Quota = 6,
    Denied = 7,
    Invalid = 8,
}
