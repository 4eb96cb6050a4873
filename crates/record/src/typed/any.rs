//! A record whose type is known only while the program runs, and its JSON.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use lodger_schema::{Definition, Path, RecordType, Value};
use prost::Message;
use prost_reflect::{Cardinality, DynamicMessage, ReflectMessage, SerializeOptions};

use super::row::{Loaded, sealed, too_deep};
use super::{Record, Row, ToRecord};
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::kv::Bytes;
use crate::record::key::RecordKey;
use crate::record::wire::{Fields, PathTree, sort_maps};
use crate::schema::compiled::{CompiledType, TypeRef};
use crate::schema::{Schema, find_type};
use crate::typed::Stored;

/// A record of any type, for code that has no generated types or handles several at once.
///
/// It serializes by proto3's JSON mapping, with the field names of the `.proto` and default values shown.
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
    /// Reads a record from proto3's JSON mapping. Fields go by either spelling of their names.
    pub fn from_json(schema: &Schema, record_type: &str, json: &str) -> Result<Self> {
        Self::build(schema, record_type, |def| {
            let mut input = serde_json::Deserializer::from_str(json);
            let mut track = serde_path_to_error::Track::new();
            let tracked = serde_path_to_error::Deserializer::new(&mut input, &mut track);
            let message = DynamicMessage::deserialize(def.message.clone(), tracked);
            message
                .and_then(|message| input.end().map(|()| message))
                .map_err(|error| describe_json_error(&error, &track.path()))
        })
    }

    /// Reads a record from protobuf's binary encoding.
    pub fn from_protobuf(schema: &Schema, record_type: &str, encoded: &[u8]) -> Result<Self> {
        Self::build(schema, record_type, |def| {
            DynamicMessage::decode(def.message.clone(), encoded).map_err(|error| error.to_string())
        })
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

    /// Encoding again gives each field once, as the readers of encoded records expect.
    fn build(
        schema: &Schema,
        name: &str,
        read: impl FnOnce(&RecordType) -> Result<DynamicMessage, String>,
    ) -> Result<Self> {
        let definition = Arc::clone(schema.definition()?);
        let place = find_type(definition.records(), name)?;
        let message = read(&definition.records()[place])
            .and_then(|message| check_required(&message).map(|()| message))
            .map_err(|cause| Error::new(ErrorKind::InvalidRecord, cause))?;
        let encoded = sort_maps(&message.descriptor(), &message.encode_to_vec())?.into();
        Ok(Self { definition, place, encoded })
    }

    fn def(&self) -> &RecordType {
        &self.definition.records()[self.place]
    }

    fn to_dynamic(&self) -> Result<DynamicMessage> {
        DynamicMessage::decode(self.def().message.clone(), self.encoded())
            .or_corrupt("a stored record")
    }
}

/// Refuses an encoded record that could never be loaded.
pub(crate) fn check_depth(record_type: &CompiledType, encoded: &[u8]) -> Result<()> {
    if record_type.can_nest_deeply
        && DynamicMessage::decode(record_type.def().message.clone(), encoded).is_err()
    {
        return Err(too_deep(record_type.name()));
    }
    Ok(())
}

/// Names the field in place of serde_json's line and column, which count from the record's start.
fn describe_json_error(error: &serde_json::Error, path: &serde_path_to_error::Path) -> String {
    let text = error.to_string();
    let place = format!(" at line {} column {}", error.line(), error.column());
    let cause: String = text.strip_suffix(&place).unwrap_or(&text).chars().take(500).collect();
    // After an error between two fields, the path ends in a `?` for the name that it expected.
    match path.to_string().trim_end_matches(['.', '?']) {
        "" => cause,
        field => format!("field {field:?}: {cause}"),
    }
}

fn check_required(message: &DynamicMessage) -> Result<(), String> {
    fn check_value(value: &prost_reflect::Value) -> Result<(), String> {
        match value {
            prost_reflect::Value::Message(message) => check_required(message),
            prost_reflect::Value::List(values) => values.iter().try_for_each(check_value),
            prost_reflect::Value::Map(values) => values.values().try_for_each(check_value),
            _ => Ok(()),
        }
    }
    let descriptor = message.descriptor();
    let mut required =
        descriptor.fields().filter(|field| field.cardinality() == Cardinality::Required);
    match required.find(|field| !message.has_field(field)) {
        Some(field) => Err(format!("the required field {:?} is missing", field.full_name())),
        None => message.fields().try_for_each(|(_, value)| check_value(value)),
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

    fn check_loadable(&self, _: &[u8]) -> Result<()> {
        self.to_dynamic().map(drop).map_err(|_| too_deep(self.record_type()))
    }
}

impl serde::Serialize for AnyRecord {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let options = SerializeOptions::new().use_proto_field_name(true).skip_default_fields(false);
        self.to_dynamic().map_err(serde::ser::Error::custom)?.serialize_with_options(out, &options)
    }
}

/// Compares the fields, not their encoding.
impl PartialEq for AnyRecord {
    fn eq(&self, other: &Self) -> bool {
        let same_fields = || {
            let theirs = DynamicMessage::decode(self.def().message.clone(), other.encoded());
            self.to_dynamic().is_ok_and(|ours| theirs.is_ok_and(|theirs| ours == theirs))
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
