use std::collections::HashMap;
use std::sync::Arc;

use lodger_schema::Definition;
use parking_lot::RwLock;

use super::Model;
use crate::error::OrCorrupt;
use crate::extensions::Extensions;
use crate::layout::DatabaseArea;
use crate::{Result, kv};

/// The schemas of a database, each stored once under its hash.
///
/// What a hash stands for never changes, so compiled schemas are cached for good and stored ones
/// are read without conflicts.
#[derive(Default)]
pub(crate) struct Catalog(RwLock<HashMap<[u8; 16], Arc<Model>>>);

impl Catalog {
    pub(crate) fn compile(
        &self,
        definition: &Arc<Definition>,
        extensions: &Extensions,
    ) -> Result<Arc<Model>> {
        if let Some(model) = self.0.read().get(&definition.hash()) {
            return Ok(Arc::clone(model));
        }
        let model = Arc::new(Model::compile(Arc::clone(definition), extensions)?);
        Ok(Arc::clone(self.0.write().entry(definition.hash()).or_insert(model)))
    }

    pub(crate) fn load(
        &self,
        tx: &kv::Transaction,
        hash: &[u8],
        extensions: &Extensions,
    ) -> Result<Arc<Model>> {
        const CATALOG: &str = "the catalog of schemas";
        if let Some(model) = self.0.read().get(hash) {
            return Ok(Arc::clone(model));
        }
        let encoded = tx.snapshot().get(key(hash))?.or_corrupt(CATALOG)?;
        let definition = Definition::decode(&encoded).or_corrupt(CATALOG)?;
        let definition =
            Some(definition).filter(|definition| definition.hash() == hash).or_corrupt(CATALOG)?;
        self.compile(&Arc::new(definition), extensions)
    }

    pub(crate) fn keep(tx: &mut kv::Transaction, definition: &Definition) -> Result<()> {
        let key = key(&definition.hash());
        if tx.snapshot().get(&key)?.is_none() {
            tx.set(key, definition.encoded())?;
        }
        Ok(())
    }
}

fn key(hash: &[u8]) -> Vec<u8> {
    DatabaseArea::Catalog.space().pack(hash)
}
