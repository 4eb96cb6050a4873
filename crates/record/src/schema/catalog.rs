//! The schemas of a database, each stored once under its hash.
//!
//! Everything that is cached here follows from hashes alone, so no other process can outdate it.
//! Which version of a schema is the newer is for its [family](super::family) to say.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use lodger_schema::{Definition, Succession};
use parking_lot::RwLock;

use super::binding::Binding;
use super::compiled::{CompiledSchema, Newer};
use super::follows;
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::layout::DatabaseArea;
use crate::format::spare;
use crate::indexing::Extensions;
use crate::kv;

pub(crate) type SchemaHash = [u8; 16];

pub(super) const CATALOG: &str = "the catalog of schemas";

pub(crate) struct Catalog {
    extensions: Extensions,
    definitions: Cache<SchemaHash, Definition>,
    successions: Cache<[SchemaHash; 2], Succession>,
    compiled: Cache<(SchemaHash, Binding, Option<SchemaHash>), CompiledSchema>,
}

struct Cache<K, V>(RwLock<HashMap<K, Arc<V>>>);

impl<K: Eq + Hash, V> Cache<K, V> {
    /// Stores that have been upgraded by different routes have different ids, so compiled schemas can pile up.
    const CAPACITY: usize = 1024;

    fn get_or(&self, key: K, make: impl FnOnce() -> Result<Arc<V>>) -> Result<Arc<V>> {
        if let Some(value) = self.0.read().get(&key) {
            return Ok(Arc::clone(value));
        }
        let value = make()?;
        let mut values = self.0.write();
        if values.len() >= Self::CAPACITY {
            values.clear();
        }
        Ok(Arc::clone(values.entry(key).or_insert(value)))
    }
}

impl Catalog {
    pub(crate) fn new(extensions: Extensions) -> Self {
        Self {
            extensions,
            definitions: Cache(RwLock::default()),
            successions: Cache(RwLock::default()),
            compiled: Cache(RwLock::default()),
        }
    }

    pub(crate) fn compile(
        &self,
        definition: &Arc<Definition>,
        binding: &Binding,
        newer: Option<&Newer>,
    ) -> Result<Arc<CompiledSchema>> {
        let key = (definition.hash(), binding.clone(), newer.map(|newer| newer.definition.hash()));
        self.compiled.get_or(key, || {
            self.definitions.get_or(definition.hash(), || Ok(Arc::clone(definition)))?;
            CompiledSchema::compile(Arc::clone(definition), binding, newer, &self.extensions)
                .map(Arc::new)
        })
    }

    /// Compiles a schema with the ids that a new store gets.
    pub(crate) fn compile_new(&self, definition: &Arc<Definition>) -> Result<Arc<CompiledSchema>> {
        self.compile(definition, &Binding::default(), None)
    }

    pub(crate) fn definition(&self, tx: &kv::Transaction, hash: &[u8]) -> Result<Arc<Definition>> {
        self.definitions.get_or(hash.try_into().or_corrupt(CATALOG)?, || {
            let encoded = tx.snapshot().get(key(hash))?.or_corrupt(CATALOG)?;
            let cause = match Definition::decode(&encoded) {
                Ok(definition) if definition.hash() == hash => return Ok(Arc::new(definition)),
                Ok(_) => "it has options that this one lacks".to_owned(),
                Err(error) => error.to_string(),
            };
            let message = format!("a stored schema needs a newer version of Lodger: {cause}");
            Err(Error::new(ErrorKind::IncompatibleSchema, message))
        })
    }

    pub(crate) fn has(tx: &kv::Transaction, hash: &[u8]) -> Result<bool> {
        Ok(tx.get(key(hash))?.is_some())
    }

    pub(super) fn succession(&self, old: &Definition, new: &Definition) -> Result<Arc<Succession>> {
        self.successions.get_or([old.hash(), new.hash()], || follows(old, new).map(Arc::new))
    }

    pub(crate) fn keep(tx: &mut kv::Transaction, definition: &Definition) -> Result<()> {
        spare::set_both(tx, &key(&definition.hash()), definition.encoded())
    }
}

fn key(hash: &[u8]) -> Vec<u8> {
    DatabaseArea::Catalog.space().pack(hash)
}
