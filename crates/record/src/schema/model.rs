use std::collections::BTreeMap;
use std::sync::Arc;

use lodger_schema::{Column, Definition, RecordType, unknown};
use prost_reflect::MessageDescriptor;

use super::find_type;
use crate::error::OrCorrupt;
use crate::extensions::Extensions;
use crate::index::IndexModel;
use crate::query::Table;
use crate::wire::{self, Extractor, Fields};
use crate::{Error, ErrorKind, RecordKey, Result, Value, limits};

/// A schema compiled for use, with the application's extensions looked up.
///
/// Types are numbered from 0 in name order, and indexes after them.
pub(crate) struct Model {
    pub(crate) definition: Arc<Definition>,
    pub(crate) types: Vec<TypeModel>,
}

pub(crate) struct TypeModel {
    pub(crate) id: u32,
    definition: Arc<Definition>,
    place: usize,
    key: Extractor,
    pub(crate) indexes: Vec<Arc<IndexModel>>,
    /// The records themselves, then each index that a query can read in order.
    pub(crate) tables: Vec<Table>,
    /// Whether a record could be nested too deep to decode.
    pub(crate) can_nest_deeply: bool,
}

impl Model {
    pub(super) fn compile(definition: Arc<Definition>, extensions: &Extensions) -> Result<Self> {
        let records = definition.records();
        let mut index_ids: BTreeMap<&str, u32> = records
            .iter()
            .flat_map(|record| &record.indexes)
            .map(|index| (&*index.name, 0))
            .collect();
        index_ids.values_mut().zip(records.len() as u32..).for_each(|(id, next)| *id = next);

        let mut types = Vec::new();
        for (place, record) in records.iter().enumerate() {
            let id = place as u32;
            let indexes: Vec<Arc<IndexModel>> = record
                .indexes
                .iter()
                .map(|index| {
                    IndexModel::compile(index_ids[&*index.name], index, extensions).map(Arc::new)
                })
                .collect::<Result<_>>()?;
            types.push(TypeModel {
                id,
                definition: Arc::clone(&definition),
                place,
                key: Extractor::new(&record.primary_key, extensions),
                tables: Table::all(id, record, &indexes),
                indexes,
                can_nest_deeply: is_recursive(&record.message),
            });
        }
        Ok(Self { definition, types })
    }

    /// Finds a type by the short or full name that a person gave.
    pub(crate) fn type_named(&self, name: &str) -> Result<&TypeModel> {
        Ok(&self.types[find_type(self.definition.records(), name)?])
    }

    /// Finds the type that a generated struct or a dynamic record was made for.
    pub(crate) fn type_shaped(&self, name: &str, shape: u64) -> Result<&TypeModel> {
        let cause = match self.types.iter().find(|model| model.name() == name) {
            Some(model) if model.def().shape == shape => return Ok(model),
            Some(_) => "defines it differently",
            None => "has no such record type",
        };
        Err(Error::new(
            ErrorKind::IncompatibleSchema,
            format!("can't use {name}: the store's schema {cause}"),
        ))
    }

    /// Finds the type of a stored key.
    pub(crate) fn type_numbered(&self, id: u32) -> Result<&TypeModel> {
        self.types.iter().find(|model| model.id == id).or_corrupt("a stored record type")
    }

    pub(crate) fn indexes(&self) -> impl Iterator<Item = (&TypeModel, &Arc<IndexModel>)> {
        self.types.iter().flat_map(|model| model.indexes.iter().map(move |index| (model, index)))
    }

    /// Returns an index and its record type; of a shared index, the first.
    pub(crate) fn index_named(&self, name: &str) -> Result<(&TypeModel, &Arc<IndexModel>)> {
        self.indexes().find(|(_, index)| index.def.name == name).ok_or_else(|| {
            Error::invalid(unknown(
                "the schema",
                "index",
                name,
                self.indexes().map(|(_, index)| &index.def.name),
            ))
        })
    }
}

impl TypeModel {
    pub(crate) fn def(&self) -> &RecordType {
        &self.definition.records()[self.place]
    }

    /// The schema that defines the type, and its place there.
    pub(crate) fn origin(&self) -> (Arc<Definition>, usize) {
        (Arc::clone(&self.definition), self.place)
    }

    pub(crate) fn name(&self) -> &str {
        self.def().message.full_name()
    }

    pub(crate) fn key_columns(&self) -> &[Column] {
        &self.def().primary_key
    }

    pub(crate) fn index_named(&self, name: &str) -> Result<&Arc<IndexModel>> {
        self.indexes.iter().find(|index| index.def.name == name).ok_or_else(|| {
            Error::invalid(unknown(
                self.name(),
                "index",
                name,
                self.indexes.iter().map(|index| &index.def.name),
            ))
        })
    }

    /// Returns the packed primary key of a record.
    pub(crate) fn key_of(&self, record: &Fields<'_>) -> Result<Vec<u8>> {
        let mut key = Vec::with_capacity(32);
        if self.key.pack(record, &mut key)? {
            let values = wire::unpack_values(self.key_columns(), &key)?;
            let unset = &self.key_columns()
                [values.iter().position(|value| *value == Value::Null).unwrap_or(0)];
            let message =
                format!("the {} has no {unset}, which is part of its primary key", self.name());
            return Err(Error::new(ErrorKind::InvalidRecord, message));
        }
        limits::check_bytes("primary key", key.len(), limits::PRIMARY_KEY_BYTES)?;
        Ok(key)
    }

    /// Packs a primary key that a caller gave.
    pub(crate) fn pack_key(&self, values: Vec<Value>) -> Result<Vec<u8>> {
        let key = wire::pack_columns("primary key", self.key_columns(), values)?;
        limits::check_bytes("primary key", key.len(), limits::PRIMARY_KEY_BYTES)?;
        Ok(key)
    }

    pub(crate) fn unpack_key(&self, key: &[u8]) -> Result<RecordKey> {
        Ok(RecordKey::of(self.def(), wire::unpack_values(self.key_columns(), key)?))
    }

    /// Names a record in a message.
    pub(crate) fn describe(&self, key: &[u8]) -> String {
        format!("{} {}", self.name(), wire::describe(self.key_columns(), key))
    }
}

/// Whether a chain of messages inside `root` can be longer than any schema spells out.
fn is_recursive(root: &MessageDescriptor) -> bool {
    const LONGEST_CHAIN: usize = 32;
    let mut level = vec![root.clone()];
    for _ in 0..LONGEST_CHAIN {
        let fields = level.iter().flat_map(MessageDescriptor::fields);
        level = fields.filter_map(|field| field.kind().as_message().cloned()).collect();
        level.sort_by(|a, b| a.full_name().cmp(b.full_name()));
        level.dedup();
    }
    !level.is_empty()
}
