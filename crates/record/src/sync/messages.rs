//! The messages of `proto/lodger/sync.proto`, which says what each field means. A test compares the two.
#![allow(missing_docs, reason = "the .proto has them")]

use prost::{Enumeration, Message};
use prost_types::Timestamp;

use crate::error::{Error, Result};
use crate::store::shares::{Access, Share};
pub use crate::typed::Asset;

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
    #[prost(bool, tag = "8")]
    pub is_shared: bool,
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
    #[prost(string, tag = "7")]
    pub modified_by: String,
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
    #[prost(message, optional, tag = "7")]
    pub created: Option<Timestamp>,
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
    #[prost(message, repeated, tag = "6")]
    pub assets: Vec<Asset>,
}

#[derive(Clone, PartialEq, Message)]
pub struct UploadRequest {
    #[prost(string, tag = "1")]
    pub tenant: String,
    #[prost(message, optional, tag = "2")]
    pub asset: Option<Asset>,
    #[prost(uint64, tag = "3")]
    pub offset: u64,
    #[prost(bytes = "vec", tag = "4")]
    pub data: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct UploadResponse {
    #[prost(uint64, tag = "1")]
    pub received: u64,
    #[prost(bool, tag = "2")]
    pub is_complete: bool,
    #[prost(message, optional, tag = "3")]
    pub rejection: Option<Rejection>,
}

#[derive(Clone, PartialEq, Message)]
pub struct DownloadRequest {
    #[prost(string, tag = "1")]
    pub tenant: String,
    #[prost(message, optional, tag = "2")]
    pub asset: Option<Asset>,
    #[prost(uint64, tag = "3")]
    pub offset: u64,
    #[prost(uint32, tag = "4")]
    pub limit: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct DownloadResponse {
    #[prost(bytes = "vec", optional, tag = "1")]
    pub data: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ZoneShare {
    #[prost(string, tag = "1")]
    pub tenant: String,
    #[prost(string, tag = "2")]
    pub zone: String,
    #[prost(string, tag = "3")]
    pub subject: String,
    #[prost(enumeration = "ShareAccess", tag = "4")]
    pub access: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct ShareRequest {
    #[prost(message, optional, tag = "1")]
    pub share: Option<ZoneShare>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ShareResponse {}

#[derive(Clone, PartialEq, Message)]
pub struct ListSharesRequest {
    #[prost(string, optional, tag = "1")]
    pub tenant: Option<String>,
    #[prost(bytes = "vec", tag = "2")]
    pub after: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ListSharesResponse {
    #[prost(message, repeated, tag = "1")]
    pub shares: Vec<ZoneShare>,
    #[prost(bytes = "vec", optional, tag = "2")]
    pub next: Option<Vec<u8>>,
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
    Revoked = 3,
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
    Reference = 9,
    Assets = 10,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum ShareAccess {
    None = 0,
    Read = 1,
    Write = 2,
}

impl Rejection {
    pub(super) fn new(reason: RejectionReason, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into(), ..Self::default() }
    }
}

impl From<Access> for ShareAccess {
    fn from(access: Access) -> Self {
        match access {
            Access::None => Self::None,
            Access::Read => Self::Read,
            Access::Write => Self::Write,
        }
    }
}

impl From<Share> for ZoneShare {
    fn from(Share { tenant, zone, subject, access }: Share) -> Self {
        Self { tenant: tenant.to_string(), zone, subject, access: ShareAccess::from(access).into() }
    }
}

impl TryFrom<&ZoneShare> for Share {
    type Error = Error;

    fn try_from(share: &ZoneShare) -> Result<Self> {
        let access = match ShareAccess::try_from(share.access) {
            Ok(ShareAccess::None) => Access::None,
            Ok(ShareAccess::Read) => Access::Read,
            Ok(ShareAccess::Write) => Access::Write,
            Err(_) => return Err(Error::invalid("the share's access is unknown")),
        };
        Self::new(share.tenant.parse()?, &share.zone, &share.subject, access)
    }
}
