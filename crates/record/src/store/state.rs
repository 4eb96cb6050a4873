//! A store's id, header and compiled schemas. Cached between transactions, and checked by reading the
//! header again.
//!
//! A store exists exactly while its header does, and ids are never reused. So one read of the header
//! shows whether a cached state still holds. The same read makes the transaction conflict with
//! whatever deletes, fences or redefines the store.
//!
//! A store that doesn't exist has a state too, whose keys lie where nothing is ever written. So it
//! reads as an empty one, and only the first write has to tell the difference.

use std::sync::Arc;

use lodger_schema::Definition;

use super::database::Database;
use super::header::{HEADER, Header};
use super::role::Role;
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::ids::{IndexId, StoreId};
use crate::format::layout::StoreKeys;
use crate::format::tenants::{self, Listing, TenantPath};
use crate::format::version::Version;
use crate::indexing::IndexContext;
use crate::kv;
use crate::kv::unstable::Speculation;
use crate::schema::IndexState;
use crate::schema::compiled::{CompiledSchema, Newer};
use crate::schema::store_schema::StoreSchema;

#[derive(Clone)]
pub(crate) struct StoreState {
    pub(crate) id: StoreId,
    pub(crate) keys: StoreKeys,
    pub(crate) header: Header,
    pub(crate) role: Role,
    /// The store's own schema, by which its indexes are kept.
    pub(crate) stored_schema: Arc<CompiledSchema>,
    /// The program's schema with the store's ids, by which the program's calls are understood.
    pub(crate) program_schema: Arc<CompiledSchema>,
    /// Whether the program's schema is the newer, so that the store is to be upgraded.
    pub(crate) is_behind: bool,
    encoded_header: kv::Bytes,
}

impl StoreState {
    /// Fails with `Moved` if the store lives elsewhere.
    pub(crate) fn find(
        db: &Database,
        tx: &kv::Transaction,
        path: &TenantPath,
    ) -> Result<Option<Arc<Self>>> {
        match tenants::find(tx, path)? {
            None => Ok(None),
            Some(Listing::Here(id)) => Self::load(db, tx, id).map(Some),
            Some(Listing::Elsewhere) => {
                let message = format!(
                    "the store {:?} has moved to another database, or has yet to arrive from one",
                    path.to_string()
                );
                Err(Error::new(ErrorKind::Moved, message))
            }
        }
    }

    pub(crate) fn load(db: &Database, tx: &kv::Transaction, id: StoreId) -> Result<Arc<Self>> {
        let stored = tx.get(StoreKeys::new(id).header())?.or_corrupt(HEADER)?;
        let header = Header::decode(&stored)?;
        let definition = db.0.catalog.definition(tx, &header.schema.hash)?;
        let schema = db.0.catalog.compile(&definition, header.schema.ids(), None)?;
        Ok(Self::new(db, id, schema, header, (&*stored).into()))
    }

    /// Chooses an id for a new store. Nothing is written there yet.
    pub(crate) fn plan(
        db: &Database,
        definition: &Arc<Definition>,
        header: Header,
    ) -> Result<Arc<Self>> {
        let schema = db.0.catalog.compile(definition, header.schema.ids(), None)?;
        let encoded = header.encode().into();
        Ok(Self::new(db, db.0.store_ids.next(&db.0.kv)?, schema, header, encoded))
    }

    /// Describes a store that doesn't exist, and that would get `schema`.
    pub(crate) fn absent(db: &Database, schema: &Arc<CompiledSchema>) -> Arc<Self> {
        let header = Header { schema: StoreSchema::new(&schema.definition), ..Header::default() };
        Self::new(db, StoreId::ABSENT, Arc::clone(schema), header, kv::Bytes::default())
    }

    fn new(
        db: &Database,
        id: StoreId,
        schema: Arc<CompiledSchema>,
        header: Header,
        encoded_header: kv::Bytes,
    ) -> Arc<Self> {
        Arc::new(Self {
            id,
            keys: StoreKeys::new(id),
            role: Role::of(db, &header),
            header,
            stored_schema: Arc::clone(&schema),
            program_schema: schema,
            is_behind: false,
            encoded_header,
        })
    }

    pub(crate) fn exists(&self) -> bool {
        self.id != StoreId::ABSENT
    }

    pub(crate) fn index_state(&self, index: IndexId) -> IndexState {
        self.header.schema.index_state(index)
    }

    /// Returns the store as a program with the schema `ours` sees it.
    pub(crate) fn seen_with(
        self: Arc<Self>,
        db: &Database,
        tx: &kv::Transaction,
        ours: &Arc<Definition>,
    ) -> Result<Arc<Self>> {
        let held = &self.stored_schema.definition;
        let store_schema = &self.header.schema;
        let is_same = ours.hash() == held.hash();
        if is_same && store_schema.reverted_from.is_none() {
            return Ok(self);
        }
        let relation = db.0.catalog.relate(tx, ours, held)?;
        let is_behind = relation.is_current && !is_same;
        let ids = if is_behind {
            store_schema.changed(held, ours, &relation.counterparts).ids().to_vec()
        } else {
            store_schema.matching(held, ours, &relation.counterparts, false)
        };
        let newer = self.newer_than(db, tx, ours)?;
        let program_schema = db.0.catalog.compile(ours, &ids, newer.as_ref())?;
        Ok(Arc::new(Self { program_schema, is_behind, ..Arc::unwrap_or_clone(self) }))
    }

    /// Returns the newest schema that may have written to the store, if that is newer than `ours`.
    pub(crate) fn newer_than(
        &self,
        db: &Database,
        tx: &kv::Transaction,
        ours: &Arc<Definition>,
    ) -> Result<Option<Newer>> {
        let StoreSchema { hash, reverted_from, .. } = &self.header.schema;
        let definition = db.0.catalog.definition(tx, reverted_from.as_ref().unwrap_or(hash))?;
        let relation = db.0.catalog.relate(tx, ours, &definition)?;
        Ok((!relation.is_current).then_some(Newer { definition, relation }))
    }

    pub(crate) fn index_context(&self) -> IndexContext<'_> {
        IndexContext {
            keys: &self.keys,
            incarnation: self.header.incarnation,
            types: &self.stored_schema.numbered,
        }
    }

    /// After a change to the schema or the ids, the store must be loaded again.
    pub(crate) fn changed(&self, change: impl FnOnce(&mut Header)) -> Arc<Self> {
        let mut state = self.clone();
        change(&mut state.header);
        state.encoded_header = state.header.encode().into();
        Arc::new(state)
    }

    pub(crate) fn create(&self, tx: &mut kv::Transaction, path: &TenantPath) -> Result<()> {
        tenants::list(tx, path, Listing::Here(self.id))?;
        self.write_header(tx)
    }

    pub(crate) fn write_header(&self, tx: &mut kv::Transaction) -> Result<()> {
        Ok(tx.set(self.keys.header(), &self.encoded_header)?)
    }

    /// Whether the store exists, and `tx` sees it just as it is described here.
    pub(crate) fn is_current(&self, tx: &kv::Transaction) -> Result<bool> {
        Ok(self.exists() && tx.still_holds(self.keys.header(), &self.encoded_header)?)
    }

    pub(crate) fn next_version(&self, tx: &mut kv::Transaction) -> Result<Version> {
        Ok(Version { incarnation: self.header.incarnation, stamp: tx.next_stamp()? })
    }
}
