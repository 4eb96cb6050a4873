//! A record whose type is known only while the program runs, and its JSON.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use lodger_schema::{Definition, Path, RecordType, Value};
use prost_reflect::MessageDescriptor;

use super::row::{Loaded, sealed, too_deep};
use super::{Record, Row, ToRecord};
use crate::error::{Error, ErrorKind, Result};
use crate::json::{self, Dialect, Json, Printed, Standard};
use crate::kv::Bytes;
use crate::record::key::RecordKey;
use crate::record::wire::message::{Depth, Message};
use crate::record::wire::{Fields, PathTree, canonical};
use crate::schema::compiled::{CompiledType, TypeRef};
use crate::schema::{Schema, find_type};
use crate::typed::Stored;

/// A record of any type, for code that has no generated types or handles several at once.
///
/// It serializes by proto3's JSON mapping, with the field names of the `.proto` and default values shown.
/// [`from_json`](Self::from_json) reads that back to the same bits.
///
/// ```
/// # use lodger::*;
/// # use lodger_notes::{Note, notes};
/// # let (db, store, note) = lodger_notes::setting()?;
/// let store = RecordStore::open_existing(&db, ["example"])?;
/// store.save(&AnyRecord::from_json(&store.schema(), "Note", r#"{"id": "n2", "stars": 5}"#)?)?;
///
/// let best = store.query(Query::of(["Note"]).filter(Field::named("stars").gt(4)))?;
/// assert_eq!(best.items[0].values("id")?, [Value::from("n2")]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct AnyRecord {
    definition: Arc<Definition>,
    place: usize,
    encoded: Bytes,
}

impl AnyRecord {
    /// Reads a record from proto3's JSON mapping. A number is stored exactly or refused, except that a
    /// fraction becomes the nearest `float` or `double`.
    ///
    /// It also takes other forms that have just one meaning: names in another case, 0 and 1 for a bool,
    /// a number for a string, a list or a message as JSON text, and MongoDB's wrappers.
    pub fn from_json(schema: &Schema, record_type: &str, json: &str) -> Result<Self> {
        Self::from_dialect(schema, record_type, &Json::parse(json)?, &mut Standard::default())
    }

    pub(crate) fn from_dialect(
        schema: &Schema,
        record_type: &str,
        json: &Json<'_>,
        dialect: &mut dyn Dialect,
    ) -> Result<Self> {
        Self::build(schema, record_type, |message| json::read(message, json, dialect))
    }

    /// Reads a record from protobuf's binary encoding.
    pub fn from_protobuf(schema: &Schema, record_type: &str, encoded: &[u8]) -> Result<Self> {
        Self::build(schema, record_type, |message| canonical(message, encoded))
    }

    /// Returns the full name of the record's type.
    pub fn record_type(&self) -> &str {
        self.def().message.full_name()
    }

    /// Returns protobuf's binary encoding of the record.
    pub fn encoded(&self) -> &[u8] {
        &self.encoded
    }

    /// Returns whether the record has the type `R`.
    pub fn is<R: Record>(&self) -> bool {
        self.record_type() == R::NAME
    }

    /// Returns the record as its generated type.
    pub fn decode<R: Record>(&self) -> Result<R> {
        if !self.is::<R>() {
            return Err(Error::invalid(format!(
                "the record is a {}, not a {}",
                self.record_type(),
                R::NAME
            )));
        }
        R::decode(self.encoded()).map_err(|error| {
            Error::new(
                ErrorKind::IncompatibleSchema,
                format!("this program defines {} differently: {error}", R::NAME),
            )
        })
    }

    /// Returns the record's type and primary key.
    pub fn key(&self) -> Result<RecordKey> {
        let mut values = Vec::new();
        for path in self.def().primary_key.iter().flat_map(|column| &column.term.paths) {
            values.extend(self.values_at(path)?);
        }
        Ok(RecordKey::of(self.def(), self.record_type().into(), values))
    }

    /// Returns the values at a dotted path: one, unless the path crosses a list.
    pub fn values(&self, path: &str) -> Result<Vec<Value>> {
        self.values_at(&Path::resolve(&self.def().message, path).map_err(Error::invalid)?)
    }

    fn values_at(&self, path: &Path) -> Result<Vec<Value>> {
        let scalar = path.scalar().map_err(Error::invalid)?;
        let mut tree = PathTree::default();
        tree.add(path.steps(), scalar);
        Ok(tree
            .rows(&Fields::parse(&self.encoded)?)?
            .into_iter()
            .map(|datum| datum.present(scalar))
            .collect())
    }

    fn build(
        schema: &Schema,
        name: &str,
        encode: impl FnOnce(&MessageDescriptor) -> Result<Vec<u8>>,
    ) -> Result<Self> {
        let definition = Arc::clone(schema.definition()?);
        let place = find_type(definition.records(), name)?;
        let encoded = encode(&definition.records()[place].message)?.into();
        Ok(Self { definition, place, encoded })
    }

    fn def(&self) -> &RecordType {
        &self.definition.records()[self.place]
    }
}

/// Refuses an encoded record that could never be loaded.
pub(crate) fn check_depth(record_type: &CompiledType, encoded: &[u8]) -> Result<()> {
    if record_type.can_nest_deeply { check_nesting(record_type.def(), encoded) } else { Ok(()) }
}

fn check_nesting(def: &RecordType, encoded: &[u8]) -> Result<()> {
    match canonical(&def.message, encoded) {
        Err(error) if error.kind() == ErrorKind::TooLarge => Err(too_deep(def.message.full_name())),
        _ => Ok(()),
    }
}

impl Row for AnyRecord {
    type Key = RecordKey;
}

impl sealed::Decode for AnyRecord {
    const TYPE: Option<TypeRef<'static>> = None;

    fn from_loaded(loaded: Loaded<'_>) -> Result<Self> {
        let definition = Arc::clone(loaded.record_type.definition());
        let place = loaded.record_type.place();
        Ok(Self { definition, place, encoded: loaded.body })
    }
}

impl ToRecord for AnyRecord {}

impl sealed::Encode for AnyRecord {
    fn record_type(&self) -> TypeRef<'_> {
        TypeRef { name: self.record_type(), shape: self.def().shape }
    }

    fn to_encoded(&self) -> Cow<'_, [u8]> {
        self.encoded().into()
    }

    fn check_loadable(&self, encoded: &[u8]) -> Result<()> {
        check_nesting(self.def(), encoded)
    }
}

impl serde::Serialize for AnyRecord {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let unprintable = |cause: &dyn fmt::Display| {
            let key =
                self.key().map_or_else(|_| self.record_type().to_owned(), |key| key.to_string());
            serde::ser::Error::custom(format_args!("{key} can't be printed: {cause}"))
        };
        let descriptor = &self.def().message;
        let message = &Message::parse(descriptor, &self.encoded).map_err(|it| unprintable(&it))?;
        let printed = Printed { descriptor, message, depth: Depth::default() };
        printed.serialize(out).map_err(|error| unprintable(&error))
    }
}

/// Compares the fields, not their encoding.
impl PartialEq for AnyRecord {
    fn eq(&self, other: &Self) -> bool {
        let same_fields = || {
            let [ours, theirs] =
                [self, other].map(|it| canonical(&self.def().message, &it.encoded).ok());
            ours.is_some() && ours == theirs
        };
        self.record_type() == other.record_type()
            && (self.encoded == other.encoded || same_fields())
    }
}

impl fmt::Debug for AnyRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let json = serde_json::to_string(self).unwrap_or_else(|_| format!("{:?}", self.encoded));
        write!(f, "{} {json}", self.record_type())
    }
}

impl Error {
    /// After `RecordChanged` or `AlreadyExists`, returns the record that the store has, if any.
    pub fn current_record(&self) -> Option<&Stored<AnyRecord>> {
        self.attachment()
    }
}
