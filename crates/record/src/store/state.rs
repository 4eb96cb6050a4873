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
use crate::format::ids::{IndexId, StoreId, TypeId};
use crate::format::layout::StoreKeys;
use crate::format::tenants::{self, Listing, TenantPath};
use crate::format::version::Version;
use crate::indexing::{CompiledIndex, IndexContext};
use crate::kv;
use crate::kv::unstable::Speculation;
use crate::record::wire::function;
use crate::schema::IndexState;
use crate::schema::binding::Binding;
use crate::schema::comparison::Comparison;
use crate::schema::compiled::{CompiledSchema, CompiledType, Newer};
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
    /// The store's own schema with the indexes that answer, some of which may be predecessors.
    answering_schema: Arc<CompiledSchema>,
    /// One for each removed type whose records are kept.
    hidden: Vec<Arc<CompiledSchema>>,
    /// The indexes that this program can't go on with: their keys were made by other versions of
    /// its functions, or they are predecessors that need what it lacks.
    pub(crate) stale: Vec<IndexId>,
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
        Self::new(db, id, header, (&*stored).into(), |hash| db.0.catalog.definition(tx, hash))
    }

    /// Chooses an id for a new store. Nothing is written there yet.
    pub(crate) fn plan(
        db: &Database,
        header: Header,
        definition_of: impl Fn(&[u8]) -> Result<Arc<Definition>>,
    ) -> Result<Arc<Self>> {
        let encoded = header.encode().into();
        Self::new(db, db.0.store_ids.next(&db.0.kv)?, header, encoded, definition_of)
    }

    /// Describes a store that doesn't exist, and that would get `schema`.
    pub(crate) fn absent(db: &Database, schema: &Arc<CompiledSchema>) -> Arc<Self> {
        let header = Header { schema: StoreSchema::new(&schema.definition), ..Header::default() };
        Arc::new(Self::plain(db, StoreId::ABSENT, schema, header, kv::Bytes::default()))
    }

    fn new(
        db: &Database,
        id: StoreId,
        header: Header,
        encoded_header: kv::Bytes,
        definition_of: impl Fn(&[u8]) -> Result<Arc<Definition>>,
    ) -> Result<Arc<Self>> {
        let catalog = &db.0.catalog;
        let definition = definition_of(&header.schema.hash)?;
        let schema = catalog.compile(&definition, &header.schema.binding(), None)?;
        let mut state = Self::plain(db, id, &schema, header, encoded_header);
        let store_schema = &state.header.schema;
        if store_schema.has_predecessors() {
            state.answering_schema =
                catalog.compile(&definition, &store_schema.answering(), None)?;
            state.program_schema = Arc::clone(&state.answering_schema);
        }
        for removed in &store_schema.removed {
            let definition = definition_of(&removed.schema)?;
            let binding = Binding::of_one_type(&definition, removed.place as usize, removed.id);
            state.hidden.push(catalog.compile(&definition, &binding, None)?);
        }
        state.stale = state.find_stale();
        Ok(Arc::new(state))
    }

    fn plain(
        db: &Database,
        id: StoreId,
        schema: &Arc<CompiledSchema>,
        header: Header,
        encoded_header: kv::Bytes,
    ) -> Self {
        Self {
            id,
            keys: StoreKeys::new(id),
            role: Role::of(db, &header),
            header,
            stored_schema: Arc::clone(schema),
            program_schema: Arc::clone(schema),
            is_behind: false,
            answering_schema: Arc::clone(schema),
            hidden: Vec::new(),
            stale: Vec::new(),
            encoded_header,
        }
    }

    fn find_stale(&self) -> Vec<IndexId> {
        let store_schema = &self.header.schema;
        let ours = function::versions(&self.stored_schema.definition);
        if ours == store_schema.function_versions && !store_schema.has_predecessors() {
            return Vec::new();
        }
        let has_changed = |name: &str| ours.get(name) != store_schema.function_versions.get(name);
        let is_stale = |index: &&Arc<CompiledIndex>| {
            // What an index remembers of earlier records can't be computed again.
            let is_derived = !index.keeps_history().unwrap_or(false);
            (is_derived
                && index.check_registered().is_ok()
                && function::names(&index.def).any(has_changed))
                || (store_schema.successor_of(index.id).is_some()
                    && index.check_registered().is_err())
        };
        let kept = self
            .kept_indexes()
            .filter(|it| store_schema.index_state(it.id) != IndexState::Disabled);
        kept.filter(is_stale).map(|index| index.id).collect()
    }

    pub(crate) fn exists(&self) -> bool {
        self.id != StoreId::ABSENT
    }

    /// Whether its next writer has something to bring up to date, apart from the schema.
    pub(crate) fn is_outdated(&self) -> bool {
        self.exists() && (self.header.secret.is_none() || !self.stale.is_empty())
    }

    pub(crate) fn index_state(&self, index: IndexId) -> IndexState {
        if self.stale.contains(&index) {
            return IndexState::WriteOnly;
        }
        self.header.schema.index_state(index)
    }

    /// Returns each index that writers keep, once.
    pub(crate) fn kept_indexes(&self) -> impl Iterator<Item = &Arc<CompiledIndex>> {
        let predecessors = self.answering_schema.distinct_indexes().into_iter();
        let predecessors =
            predecessors.filter(|it| self.header.schema.successor_of(it.id).is_some());
        self.stored_schema.distinct_indexes().into_iter().chain(predecessors)
    }

    /// Returns the indexes that a write of one of its types has to ask.
    pub(crate) fn indexes_of<'s>(
        &'s self,
        record_type: &'s CompiledType,
    ) -> impl Iterator<Item = &'s Arc<CompiledIndex>> {
        let store_schema = &self.header.schema;
        let answering =
            self.answering_schema.types.iter().filter(|_| store_schema.has_predecessors());
        let answering = answering.filter(|it| it.id == record_type.id).flat_map(|it| &it.indexes);
        let predecessors = answering.filter(|index| store_schema.successor_of(index.id).is_some());
        record_type.indexes.iter().chain(predecessors)
    }

    /// Returns the types that it has records of, hidden ones included.
    pub(crate) fn all_types(&self) -> impl Iterator<Item = &CompiledType> {
        self.stored_schema.types.iter().chain(self.hidden_types())
    }

    pub(crate) fn hidden_types(&self) -> impl Iterator<Item = &CompiledType> {
        self.hidden.iter().flat_map(|schema| &schema.types)
    }

    /// Finds the type of a stored key, which may be hidden.
    pub(crate) fn type_numbered(&self, id: TypeId) -> Result<&CompiledType> {
        self.all_types().find(|record_type| record_type.id == id).or_corrupt("a stored record type")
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
        let counterparts = &relation.counterparts;
        let comparison = Comparison { held, wanted: ours, counterparts, revived: &[] };
        let binding = if is_behind {
            store_schema.changed(&comparison).answering()
        } else {
            store_schema.answering_for(&comparison)
        };
        let newer = self.newer_than(db, tx, ours)?;
        let program_schema = db.0.catalog.compile(ours, &binding, newer.as_ref())?;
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
