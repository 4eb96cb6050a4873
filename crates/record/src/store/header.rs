//! What a store says about itself. It changes rarely, since every transaction reads it.

use lodger_schema::Definition;
use prost::Message;

use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::ids::{self, Incarnation, IncarnationId};
use crate::format::secret::Secret;
use crate::format::version::Version;
use crate::kv::tuple::{pack, unpack};
use crate::schema::store_schema::StoreSchema;

pub(super) const HEADER: &str = "the store's header";

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Header {
    pub(crate) schema: StoreSchema,
    /// Random, to tell the store from any other that has had its path.
    pub(crate) identity: u64,
    /// `None` in a store of format 1, until it is first opened.
    pub(crate) secret: Option<Secret>,
    /// Leads every version that the store issues.
    pub(crate) incarnation: Incarnation,
    pub(crate) incarnation_id: IncarnationId,
    /// The version of the last deletion that was purged.
    pub(crate) last_purged: Version,
    pub(crate) quota: Option<u64>,
    /// Zones that refuse saves while they are deleted in steps.
    pub(crate) closing_zones: Vec<String>,
    /// Set while the store is fenced for a move: the incarnation that will take over.
    pub(crate) successor: Option<IncarnationId>,
    /// Whether a move or restore is still filling it.
    pub(crate) is_importing: bool,
    /// How often its counts of records and bytes have been corrected, so that no correction is made twice.
    pub(crate) recounts: u32,
    /// Whether it belongs to a cluster. Ask its [role](super::role::Role) what follows from that.
    pub(crate) is_clustered: bool,
}

/// A header in a store or a backup.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredHeader {
    #[prost(message, required, tag = "1")]
    schema: StoreSchema,
    #[prost(fixed64, tag = "2")]
    identity: u64,
    #[prost(uint32, tag = "3")]
    incarnation: u32,
    #[prost(fixed64, tag = "4")]
    incarnation_id: u64,
    #[prost(bytes = "vec", optional, tag = "5")]
    last_purged: Option<Vec<u8>>,
    #[prost(uint64, optional, tag = "6")]
    quota: Option<u64>,
    #[prost(string, repeated, tag = "7")]
    closing_zones: Vec<String>,
    #[prost(fixed64, optional, tag = "8")]
    successor: Option<u64>,
    #[prost(bool, tag = "9")]
    is_importing: bool,
    #[prost(uint32, tag = "10")]
    recounts: u32,
    #[prost(bool, tag = "11")]
    is_clustered: bool,
    /// What a program must know in order to touch the store. One that doesn't would drop the fields
    /// that it lacks here, or leave rows out of date. There is no such feature yet.
    #[prost(string, repeated, tag = "12")]
    required_features: Vec<String>,
    #[prost(bytes = "vec", optional, tag = "13")]
    secret: Option<Vec<u8>>,
}

impl Header {
    /// Describes a new store.
    pub(crate) fn new(definition: &Definition) -> Result<Self> {
        Ok(Self {
            schema: StoreSchema::new(definition),
            identity: ids::random(),
            secret: Some(Secret::random()?),
            incarnation: Incarnation::FIRST,
            incarnation_id: IncarnationId::random(),
            ..Self::default()
        })
    }

    pub(crate) fn decode(stored: &[u8]) -> Result<Self> {
        StoredHeader::decode(stored).or_corrupt(HEADER)?.open()
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        self.to_stored().encode_to_vec()
    }

    pub(crate) fn to_stored(&self) -> StoredHeader {
        StoredHeader {
            schema: self.schema.clone(),
            identity: self.identity,
            incarnation: self.incarnation.0,
            incarnation_id: self.incarnation_id.0,
            last_purged: (self.last_purged != Version::default()).then(|| pack(self.last_purged)),
            quota: self.quota,
            closing_zones: self.closing_zones.clone(),
            successor: self.successor.map(|id| id.0),
            is_importing: self.is_importing,
            recounts: self.recounts,
            is_clustered: self.is_clustered,
            required_features: Vec::new(),
            secret: self.secret.map(|secret| secret.0.to_vec()),
        }
    }

    pub(crate) fn has_unfinished_work(&self) -> bool {
        self.schema.building().next().is_some() || !self.closing_zones.is_empty()
    }

    /// Begins the next incarnation.
    pub(crate) fn reincarnate(&mut self) -> Result<()> {
        self.incarnation = self.incarnation.next().or_corrupt("the store's incarnation")?;
        self.incarnation_id = IncarnationId::random();
        Ok(())
    }
}

impl StoredHeader {
    pub(crate) fn schema_hash(&self) -> &[u8] {
        &self.schema.hash
    }

    pub(crate) fn open(self) -> Result<Header> {
        if let Some(unknown) = self.required_features.first() {
            let message = format!("the store needs a newer version of Lodger, for {unknown:?}");
            return Err(Error::new(ErrorKind::UnsupportedFormat, message));
        }
        let last_purged = self.last_purged.as_deref().map(unpack).transpose().or_corrupt(HEADER)?;
        let secret =
            self.secret.as_deref().map(<[u8; 16]>::try_from).transpose().or_corrupt(HEADER)?;
        Ok(Header {
            schema: self.schema,
            secret: secret.map(Secret),
            identity: self.identity,
            incarnation: Incarnation(self.incarnation),
            incarnation_id: IncarnationId(self.incarnation_id),
            last_purged: last_purged.unwrap_or_default(),
            quota: self.quota,
            closing_zones: self.closing_zones,
            successor: self.successor.map(IncarnationId),
            is_importing: self.is_importing,
            recounts: self.recounts,
            is_clustered: self.is_clustered,
        })
    }
}
