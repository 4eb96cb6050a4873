//! What can be saved and what a read can return, and the stored form between the two.

use std::borrow::Cow;
use std::ops::Deref;
use std::time::SystemTime;

use super::{Query, Scan};
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::envelope::Envelope;
use crate::format::ids::Timestamp;
use crate::format::version::Version;
use crate::kv::Bytes;
use crate::record::stored::{Author, StoredRecord};
use crate::schema::compiled::{CompiledType, TypeRef};

/// A record type. `lodger-build` implements it for each message with a primary key.
pub trait Record: prost::Message + Default + Shaped {
    /// The primary key: one field's type, or a tuple with the zone first.
    type Key;

    /// The message's full name.
    const NAME: &'static str;

    /// Starts a query.
    fn query() -> Query<Self> {
        Query::of_types(Vec::new())
    }

    /// Starts a scan by primary key.
    fn scan() -> Scan<Self, Self::Key> {
        Scan::of_records()
    }
}

/// Ties a generated type to its schema.
pub trait Shaped {
    /// A hash of the message's definition.
    const SHAPE: u64;
}

/// What a read can return: a [`Record`], an [`AnyRecord`](crate::AnyRecord), or either as [`Stored`].
pub trait Row: sealed::Decode {
    /// What names one: the record's key, or a [`RecordKey`](crate::RecordKey).
    type Key;
}

/// What can be saved: a [`Record`] or an [`AnyRecord`](crate::AnyRecord).
pub trait ToRecord: sealed::Encode {}

/// A record with its system fields. It dereferences to the record.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stored<R> {
    /// The record.
    pub record: R,
    /// The version of its last save, which is also its change tag.
    pub version: Version,
    /// When it was first saved, by the database's [clock](crate::Options::clock).
    pub created: SystemTime,
    /// When it was last saved.
    pub modified: SystemTime,
    /// The user who last saved it: the one whose device sent the edit, or whom the transaction
    /// [named](crate::Writer::set_author).
    pub modified_by: Option<String>,
}

/// A record as it came from a store.
pub struct Loaded<'m> {
    pub(crate) record_type: &'m CompiledType,
    /// `None` if the record was put together from an index.
    pub(crate) envelope: Option<Envelope>,
    pub(crate) author: Author,
    pub(crate) body: Bytes,
}

pub(super) mod sealed {
    use super::{CompiledType, Cow, Loaded, Result};
    use crate::schema::compiled::TypeRef;

    pub trait Decode: Sized {
        /// The name and shape of the record type, if Rust's type fixes it.
        const TYPE: Option<TypeRef<'static>>;
        const NEEDS_ENVELOPE: bool = false;

        fn from_loaded(loaded: Loaded<'_>) -> Result<Self>;

        /// Takes a record that was put together from an index.
        fn from_part(record_type: &CompiledType, body: &[u8]) -> Result<Self> {
            Self::from_loaded(Loaded {
                record_type,
                envelope: None,
                author: Default::default(),
                body: body.into(),
            })
        }
    }

    pub trait Encode {
        fn record_type(&self) -> TypeRef<'_>;

        fn to_encoded(&self) -> Cow<'_, [u8]>;

        /// Encoding has no limit on nesting, but decoding has.
        fn check_loadable(&self, encoded: &[u8]) -> Result<()>;
    }
}

impl<'m> Loaded<'m> {
    pub(crate) fn open(record_type: &'m CompiledType, stored: &Bytes) -> Result<Self> {
        let StoredRecord { envelope, author, body } = StoredRecord::open(stored)?;
        Ok(Self { author, ..Self::new(record_type, Some(envelope), body)? })
    }

    pub(crate) fn new(
        record_type: &'m CompiledType,
        envelope: Option<Envelope>,
        body: Bytes,
    ) -> Result<Self> {
        record_type.guard.as_ref().map_or(Ok(()), |guard| guard.check_widths(&body))?;
        Ok(Self { record_type, envelope, author: Author::default(), body })
    }

    pub(crate) fn decode_part<R: Row>(record_type: &CompiledType, body: &[u8]) -> Result<R> {
        record_type.guard.as_ref().map_or(Ok(()), |guard| guard.check_widths(body))?;
        R::from_part(record_type, body)
    }

    pub(crate) fn version(&self) -> Option<Version> {
        self.envelope.map(|envelope| envelope.version)
    }

    pub(crate) fn decode<R: Row>(self) -> Result<R> {
        R::from_loaded(self)
    }
}

impl<R: Record> Row for R {
    type Key = R::Key;
}

impl<R: Record> sealed::Decode for R {
    const TYPE: Option<TypeRef<'static>> = Some(TypeRef { name: R::NAME, shape: R::SHAPE });

    fn from_loaded(loaded: Loaded<'_>) -> Result<Self> {
        Self::from_part(loaded.record_type, &loaded.body)
    }

    fn from_part(_: &CompiledType, body: &[u8]) -> Result<Self> {
        R::decode(body).or_corrupt("a stored record")
    }
}

impl<R: Record> ToRecord for R {}

impl<R: Record> sealed::Encode for R {
    fn record_type(&self) -> TypeRef<'_> {
        TypeRef { name: R::NAME, shape: R::SHAPE }
    }

    fn to_encoded(&self) -> Cow<'_, [u8]> {
        self.encode_to_vec().into()
    }

    fn check_loadable(&self, encoded: &[u8]) -> Result<()> {
        R::decode(encoded).map(drop).map_err(|_| too_deep(R::NAME))
    }
}

pub(super) fn too_deep(record_type: &str) -> Error {
    let message =
        format!("the {record_type} nests messages more than 100 deep, so it could never be loaded");
    Error::new(ErrorKind::TooLarge, message)
}

impl<R: Row> Row for Stored<R> {
    type Key = R::Key;
}

impl<R: Row> sealed::Decode for Stored<R> {
    const TYPE: Option<TypeRef<'static>> = R::TYPE;
    const NEEDS_ENVELOPE: bool = true;

    fn from_loaded(loaded: Loaded<'_>) -> Result<Self> {
        let time = |time: Timestamp| time.to_system_time().or_corrupt("a stored time");
        let Envelope { version, created, modified } =
            loaded.envelope.or_corrupt("a stored record")?;
        Ok(Self {
            modified_by: loaded.author.name()?.map(str::to_owned),
            record: loaded.decode()?,
            version,
            created: time(created)?,
            modified: time(modified)?,
        })
    }
}

impl<R> Deref for Stored<R> {
    type Target = R;

    fn deref(&self) -> &R {
        &self.record
    }
}
