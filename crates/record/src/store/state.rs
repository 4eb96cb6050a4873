//! A store's header, and what follows from it for one transaction.
//!
//! A store exists exactly while its header does, and ids are never reused. So a handle can remember
//! where its store was, and one read of the header shows whether that still holds. The same read
//! makes the transaction conflict with whatever deletes, fences or redefines the store.

use std::sync::Arc;

use lodger_schema::Definition;
use prost::Message;

use super::database::Database;
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::layout::StoreKeys;
use crate::format::random;
use crate::format::tenants::{self, Listing, TenantPath};
use crate::format::version::Version;
use crate::indexing::IndexContext;
use crate::kv;
use crate::kv::tuple::unpack;
use crate::schema::compiled::{CompiledSchema, Newer};
use crate::schema::store_schema::StoreSchema;

const HEADER: &str = "the store's header";

/// What a store says about itself. It changes rarely, since every transaction reads it.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Header {
    #[prost(message, required, tag = "1")]
    pub(crate) schema: StoreSchema,
    /// Tells the store from any other that has had its path.
    #[prost(fixed64, tag = "2")]
    pub(crate) identity: u64,
    /// Leads every version that the store issues. It starts at 1, and rises with each move or restore.
    #[prost(uint32, tag = "3")]
    pub(crate) incarnation: u32,
    /// Tells this incarnation from any other with its number.
    #[prost(fixed64, tag = "4")]
    pub(crate) incarnation_id: u64,
    /// The packed version of the last deletion that was purged.
    #[prost(bytes = "vec", optional, tag = "5")]
    pub(crate) last_purged: Option<Vec<u8>>,
    #[prost(uint64, optional, tag = "6")]
    pub(crate) quota: Option<u64>,
    /// Zones that refuse saves while they are deleted in chunks.
    #[prost(string, repeated, tag = "7")]
    pub(crate) closing_zones: Vec<String>,
    /// If the store is fenced for a move: the id of the incarnation that will take over.
    #[prost(fixed64, optional, tag = "8")]
    pub(crate) successor: Option<u64>,
    /// Whether this is a copy that is still being filled.
    #[prost(bool, tag = "9")]
    pub(crate) is_importing: bool,
    /// How often its counts of records and bytes have been corrected, so that no correction is made twice.
    #[prost(uint32, tag = "10")]
    pub(crate) recounts: u32,
    /// Whether it is one of a cluster's copies, which only the cluster may write to.
    #[prost(bool, tag = "11")]
    pub(crate) is_clustered: bool,
    /// What a program must know in order to touch the store. One that doesn't would drop the fields
    /// that it lacks here, or leave rows out of date. There is no such feature yet.
    #[prost(string, repeated, tag = "12")]
    pub(crate) required_features: Vec<String>,
}

/// A store as it is in the database, and as one program sees it.
#[derive(Clone)]
pub(crate) struct StoreState {
    pub(crate) id: u64,
    pub(crate) keys: StoreKeys,
    pub(crate) header: Header,
    /// The store's own schema, by which its indexes are kept.
    pub(crate) stored_schema: Arc<CompiledSchema>,
    /// The program's schema with the store's ids, by which the program's calls are understood.
    pub(crate) program_schema: Arc<CompiledSchema>,
    /// Whether the program's schema is the newer, so that the store is to be upgraded.
    pub(crate) is_behind: bool,
    encoded_header: kv::Bytes,
}

impl Header {
    pub(crate) fn new(definition: &Definition) -> Self {
        let (store_schema, identity, incarnation_id) =
            (StoreSchema::new(definition), random::id(), random::id());
        Self { schema: store_schema, identity, incarnation: 1, incarnation_id, ..Self::default() }
    }

    pub(crate) fn read(stored: &[u8]) -> Result<Self> {
        let header = Self::decode(stored).or_corrupt(HEADER)?;
        header.check_features().map(|()| header)
    }

    pub(crate) fn check_features(&self) -> Result<()> {
        let Some(unknown) = self.required_features.first() else { return Ok(()) };
        let message = format!("the store needs a newer version of Lodger, for {unknown:?}");
        Err(Error::new(ErrorKind::UnsupportedFormat, message))
    }

    /// Refuses a change that the store's other copies wouldn't get.
    pub(crate) fn check_alone(&self) -> Result<()> {
        if !self.is_clustered {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Moved, "the store belongs to a cluster; change it through that"))
    }

    pub(crate) fn purged(&self) -> Result<Version> {
        self.last_purged
            .as_ref()
            .map_or(Ok(Version::default()), |packed| unpack(packed).or_corrupt(HEADER))
    }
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

    pub(crate) fn load(db: &Database, tx: &kv::Transaction, id: u64) -> Result<Arc<Self>> {
        let stored = tx.get(StoreKeys::new(id).header())?.or_corrupt(HEADER)?;
        let header = Header::read(&stored)?;
        let definition = db.0.catalog.definition(tx, &header.schema.hash)?;
        Self::new(db, id, &definition, header, (&*stored).into())
    }

    /// Chooses a home for a store. Nothing is written there yet.
    pub(crate) fn plan(
        db: &Database,
        definition: &Arc<Definition>,
        header: Header,
    ) -> Result<Arc<Self>> {
        let encoded = header.encode_to_vec().into();
        Self::new(db, db.0.store_ids.next(&db.0.kv)?, definition, header, encoded)
    }

    fn new(
        db: &Database,
        id: u64,
        definition: &Arc<Definition>,
        header: Header,
        encoded_header: kv::Bytes,
    ) -> Result<Arc<Self>> {
        let stored_schema = db.0.catalog.compile(definition, &header.schema.ids, None)?;
        let (keys, program_schema) = (StoreKeys::new(id), Arc::clone(&stored_schema));
        Ok(Arc::new(Self {
            id,
            keys,
            header,
            stored_schema,
            program_schema,
            is_behind: false,
            encoded_header,
        }))
    }

    /// Returns the store as a program with the schema `ours` sees it.
    pub(crate) fn seen_with(
        self: Arc<Self>,
        db: &Database,
        tx: &kv::Transaction,
        ours: &Arc<Definition>,
    ) -> Result<Arc<Self>> {
        let (catalog, store_schema, held) =
            (&db.0.catalog, &self.header.schema, &self.stored_schema.definition);
        let is_same = ours.hash() == held.hash();
        if is_same && store_schema.reverted_from.is_none() {
            return Ok(self);
        }
        let relation = catalog.relate(tx, ours, held)?;
        let is_behind = relation.is_current && !is_same;
        let ids = match is_behind {
            true => store_schema.changed(held, ours, &relation.counterparts).ids,
            false => store_schema.matching(held, ours, &relation.counterparts, false),
        };
        let program_schema =
            catalog.compile(ours, &ids, self.newer_than(db, tx, ours)?.as_ref())?;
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
        state.encoded_header = state.header.encode_to_vec().into();
        Arc::new(state)
    }

    pub(crate) fn create(&self, tx: &mut kv::Transaction, path: &TenantPath) -> Result<()> {
        tenants::list(tx, path, Listing::Here(self.id))?;
        self.write_header(tx)
    }

    pub(crate) fn write_header(&self, tx: &mut kv::Transaction) -> Result<()> {
        Ok(tx.set(self.keys.header(), &self.encoded_header)?)
    }

    /// Whether `tx` sees the store just as it is described here.
    pub(crate) fn is_current(&self, tx: &kv::Transaction) -> Result<bool> {
        Ok(tx.still_holds(self.keys.header(), &self.encoded_header)?)
    }

    pub(crate) fn next_version(&self, tx: &mut kv::Transaction) -> Result<Version> {
        Ok(Version { incarnation: self.header.incarnation, stamp: tx.next_stamp()? })
    }
}
