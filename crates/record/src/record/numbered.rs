//! A record type with the id that one store gives it. It packs and describes primary keys.

use std::sync::Arc;

use lodger_schema::{Column, Definition, RecordType, Value};

use super::key::RecordKey;
use super::wire;
use crate::error::Result;
use crate::format::ids::TypeId;
use crate::limits;

/// A record type under the id that a store has given it, which is enough to read and name its keys.
///
/// Public only because a sealed trait names a type that dereferences to it.
#[derive(Clone)]
pub struct NumberedType {
    name: Arc<str>,
    pub(crate) id: TypeId,
    definition: Arc<Definition>,
    place: usize,
}

impl NumberedType {
    pub(crate) fn new(id: TypeId, definition: &Arc<Definition>, place: usize) -> Self {
        let name = definition.records()[place].message.full_name().into();
        Self { name, id, definition: Arc::clone(definition), place }
    }

    pub(crate) fn def(&self) -> &RecordType {
        &self.definition.records()[self.place]
    }

    pub(crate) fn definition(&self) -> &Arc<Definition> {
        &self.definition
    }

    /// Its place among the types of that definition.
    pub(crate) fn place(&self) -> usize {
        self.place
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn key_columns(&self) -> &[Column] {
        &self.def().primary_key
    }

    /// Packs a primary key that a caller gave.
    pub(crate) fn pack_key(&self, values: Vec<Value>) -> Result<Vec<u8>> {
        let key = wire::pack_columns("primary key", self.key_columns(), values)?;
        limits::check_bytes("primary key", key.len(), limits::PRIMARY_KEY_BYTES)?;
        Ok(key)
    }

    pub(crate) fn unpack_key(&self, key: &[u8]) -> Result<RecordKey> {
        Ok(RecordKey::of(
            self.def(),
            Arc::clone(&self.name),
            wire::unpack_values(self.key_columns(), key)?,
        ))
    }

    /// Names a record in a message.
    pub(crate) fn describe(&self, key: &[u8]) -> String {
        format!("{} {}", self.name(), wire::describe(self.key_columns(), key))
    }
}
