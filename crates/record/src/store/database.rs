//! The handle of a database, and what its stores share.

use std::fmt;

use std::sync::Arc;

use super::build::Builders;
use super::options::Options;
use crate::error::Result;
use crate::format::ids::Timestamp;

use crate::background::Background;
use crate::format::tenants::StoreIds;
use crate::kv;
use crate::kv::Damage;
use crate::schema::Schema;
use crate::schema::catalog::Catalog;
use crate::store::role::Mandate;
use crate::store::stats::Counts;
use crate::store::upkeep::UpkeepUnderWay;
use parking_lot::Mutex;

/// An open database, which holds any number of [record stores](crate::RecordStore).
///
/// Clones share it, and it closes when the last clone and the last store are gone.
#[derive(Clone)]
pub struct Database(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    /// The thread that maintains the database through a handle of its own. It stops first.
    _maintenance: Option<Background>,
    pub(crate) kv: kv::Database,
    /// Set on the handles that a cluster makes for one of its stores.
    pub(crate) mandate: Option<Mandate>,
    pub(crate) common: Arc<Common>,
}

/// What all handles of a database have in common, whatever their mandate.
pub(crate) struct Common {
    pub(crate) options: Options,
    pub(crate) catalog: Catalog,
    pub(crate) store_ids: StoreIds,
    pub(crate) upkeep: UpkeepUnderWay,
    pub(crate) builders: Builders,
    pub(crate) counts: Counts,
    /// Held from the first step of an erasure until the files have been rewritten.
    pub(crate) erasure: Mutex<()>,
}

impl std::ops::Deref for Shared {
    type Target = Common;

    fn deref(&self) -> &Common {
        &self.common
    }
}

impl Database {
    /// Returns the default options, to be changed and then opened.
    pub fn options() -> Options {
        Options::default()
    }

    pub(crate) fn over(kv: kv::Database, options: Options) -> Self {
        let extensions = options.extensions.clone();
        #[cfg(feature = "search")]
        let extensions = {
            let text_cache = lodger_search::Cache::new(options.text_cache_bytes);
            let shared = text_cache.clone();
            kv::unstable::share_cache(&kv, move || shared.used_bytes());
            crate::indexing::Extensions { text_cache: Some(text_cache), ..extensions }
        };
        let catalog = Catalog::new(extensions);
        let common = Common {
            catalog,
            options,
            store_ids: StoreIds::default(),
            upkeep: UpkeepUnderWay::default(),
            builders: Builders::default(),
            counts: Counts::default(),
            erasure: Mutex::default(),
        };
        Self(Arc::new(Shared { _maintenance: None, kv, mandate: None, common: Arc::new(common) }))
    }

    /// Returns the schemas that stores have used, by family and then from the oldest to the newest.
    pub fn schemas(&self) -> Result<Vec<Schema>> {
        self.0.kv.try_read(|tx| self.0.catalog.schemas(tx))
    }

    /// Puts every commit that has returned on disk, relaxed ones included.
    pub fn flush(&self) -> Result<()> {
        Ok(self.0.kv.flush()?)
    }

    /// Rewrites the files without what has been overwritten or removed, beside other work.
    ///
    /// That also happens by itself, bit by bit. Call it after a large import or deletion. If the
    /// disk lacks room for a second copy of what is left, it fails with `Storage`, and writes go on.
    pub fn compact(&self) -> Result<()> {
        Ok(self.0.kv.compact()?)
    }

    /// Returns the space that the folder's files take, or the tables on a server.
    pub fn disk_bytes(&self) -> Result<u64> {
        Ok(self.0.kv.disk_bytes()?)
    }

    /// Reads every file of the folder, and returns those that fail their checksums.
    ///
    /// Other reads notice damage only in the blocks that they need. On PostgreSQL it finds nothing.
    pub fn verify_files(&self) -> Result<Vec<Damage>> {
        Ok(self.0.kv.verify_files()?)
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp::of((self.0.options.clock)())
    }

    /// Returns a handle for a cluster, which commits through `kv`.
    pub(crate) fn with_mandate(&self, kv: kv::Database, mandate: Mandate) -> Self {
        let common = Arc::clone(&self.0.common);
        Self(Arc::new(Shared { _maintenance: None, kv, mandate: Some(mandate), common }))
    }

    /// Returns a handle that keeps `thread` running.
    pub(crate) fn with_maintenance(&self, thread: Background) -> Self {
        let kv = self.0.kv.clone();
        let common = Arc::clone(&self.0.common);
        Self(Arc::new(Shared { _maintenance: Some(thread), kv, mandate: None, common }))
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").field("options", &self.0.options).finish_non_exhaustive()
    }
}
