//! Finding a store in a transaction.
//!
//! A store exists exactly while its header does, and ids are never reused. So a handle can remember
//! where its store was, and one read of the header shows whether that still holds. The same read
//! makes the transaction conflict with whatever deletes or redefines the store.

use std::sync::Arc;

use prost::Message;

use super::RecordStore;
use crate::error::OrCorrupt;
use crate::layout::StoreKeys;
use crate::schema::{Catalog, Model, hex};
use crate::tenant::directory;
use crate::{Database, Error, ErrorKind, Result, TenantPath, kv, random};

/// What a store says about itself. It changes rarely, since every transaction reads it.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Header {
    /// The hash of its schema in the catalog.
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) schema: Vec<u8>,
    /// Tells the store from any other that has had its path.
    #[prost(fixed64, tag = "2")]
    pub(crate) identity: u64,
    /// Leads every version that the store issues. It starts at 1.
    #[prost(uint32, tag = "3")]
    pub(crate) incarnation: u32,
    /// Tells this incarnation from any other with its number.
    #[prost(fixed64, tag = "4")]
    pub(crate) incarnation_id: u64,
}

/// A store as it is in the database.
pub(crate) struct Home {
    pub(crate) id: u64,
    pub(crate) keys: StoreKeys,
    pub(crate) header: Header,
    pub(crate) model: Arc<Model>,
    encoded_header: kv::Bytes,
}

impl Home {
    pub(super) fn find(
        db: &Database,
        tx: &kv::Transaction,
        path: &TenantPath,
    ) -> Result<Option<Arc<Self>>> {
        const HEADER: &str = "the store's header";
        let Some(id) = directory::find(tx, path)? else { return Ok(None) };
        let keys = StoreKeys::new(id);
        let encoded_header = tx.get(keys.header())?.or_corrupt(HEADER)?;
        let header = Header::decode(&*encoded_header).or_corrupt(HEADER)?;
        let model = db.0.catalog.load(tx, &header.schema, &db.0.options.extensions)?;
        Ok(Some(Arc::new(Self {
            id,
            keys,
            header,
            model,
            encoded_header: (&*encoded_header).into(),
        })))
    }

    /// Chooses a home for a new store. Nothing is written until it is [created](Self::create).
    pub(super) fn plan(store: &RecordStore) -> Result<Arc<Self>> {
        let (db, model) = (&store.0.db.0, Arc::clone(&store.0.model));
        let id = db.store_ids.next(&db.kv)?;
        let schema = model.definition.hash().to_vec();
        let header =
            Header { schema, identity: random::id(), incarnation: 1, incarnation_id: random::id() };
        let encoded_header = header.encode_to_vec().into();
        Ok(Arc::new(Self { id, keys: StoreKeys::new(id), header, model, encoded_header }))
    }

    pub(super) fn create(&self, tx: &mut kv::Transaction, path: &TenantPath) -> Result<()> {
        Catalog::keep(tx, &self.model.definition)?;
        directory::link(tx, path, self.id)?;
        Ok(tx.set(self.keys.header(), &self.encoded_header)?)
    }

    /// Whether `tx` sees the store just as it is described here.
    pub(crate) fn is_current(&self, tx: &kv::Transaction) -> Result<bool> {
        Ok(tx.get(self.keys.header())?.as_ref() == Some(&self.encoded_header))
    }
}

impl RecordStore {
    pub(super) fn locate(&self, tx: &kv::Transaction) -> Result<Option<Arc<Home>>> {
        let remembered = self.0.home.lock().clone();
        if let Some(home) = remembered
            && home.is_current(tx)?
        {
            return Ok(Some(home));
        }
        let Some(home) = Home::find(&self.0.db, tx, &self.0.path)? else { return Ok(None) };
        if !Arc::ptr_eq(&home.model, &self.0.model) {
            let (path, theirs, ours) =
                (self.0.path.to_string(), hex(&home.header.schema), self.schema().id());
            let message = format!(
                "the store {path:?} has the schema {theirs}, but was opened with {ours}; use the schema that created it"
            );
            return Err(Error::new(ErrorKind::IncompatibleSchema, message));
        }
        *self.0.home.lock() = Some(Arc::clone(&home));
        Ok(Some(home))
    }
}
