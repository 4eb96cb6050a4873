//! How to open a database, and what the application registers with it.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use lodger_schema::Value;

use crate::error::Result;
use crate::indexing::{Extensions, IndexKind};
use crate::kv;
use crate::kv::Durability;

pub(crate) type Clock = Arc<dyn Fn() -> SystemTime + Send + Sync>;

/// How to open a [`Database`](crate::Database).
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) kv: kv::Options,
    pub(crate) extensions: Extensions,
    #[cfg_attr(not(feature = "search"), expect(dead_code, reason = "there is no text to cache"))]
    pub(crate) text_cache_bytes: u64,
    pub(crate) clock: Clock,
    pub(crate) keep_deletions: Duration,
    pub(crate) maintains_in_background: bool,
}

impl Default for Options {
    fn default() -> Self {
        let options = Self {
            kv: kv::Options::default(),
            text_cache_bytes: 0,
            extensions: Extensions::default(),
            clock: Arc::new(SystemTime::now),
            keep_deletions: Duration::from_secs(90 * 24 * 3600),
            maintains_in_background: true,
        };
        options.cache_bytes(64 << 20)
    }
}

impl Options {
    /// Sets whether a missing database is created. The default is `true`.
    pub fn create(self, create: bool) -> Self {
        self.storage(|kv| kv.create(create))
    }

    /// Sets whether every write fails with `PermissionDenied`, the upgrade of a store included. The
    /// default is `false`.
    ///
    /// It binds this handle alone: other processes can still write, also through this one.
    pub fn read_only(self, is_read_only: bool) -> Self {
        self.storage(|kv| kv.read_only(is_read_only))
    }

    /// Sets whether a folder is kept to this process. The default is `false`.
    ///
    /// Other processes then get `Locked`, and so does this one if another has the folder open.
    pub fn exclusive(self, is_exclusive: bool) -> Self {
        self.storage(|kv| kv.exclusive(is_exclusive))
    }

    pub(crate) fn is_read_only(&self) -> bool {
        kv::unstable::check_writable(&self.kv).is_err()
    }

    /// Sets what a commit that has returned can survive. The default is a power cut.
    pub fn durability(self, durability: Durability) -> Self {
        self.storage(|kv| kv.durability(durability))
    }

    /// Sets the size of the read cache. The default is 64 MiB.
    pub fn cache_bytes(self, bytes: u64) -> Self {
        Self { text_cache_bytes: bytes / 4, ..self.storage(|kv| kv.cache_bytes(bytes)) }
    }

    /// Sets how long a transaction may stay open. The default is 30 seconds.
    pub fn max_age(self, age: Duration) -> Self {
        self.storage(|kv| kv.max_age(age))
    }

    /// Changes the other options of the key-value store, such as its retry limits.
    pub fn storage(self, change: impl FnOnce(kv::Options) -> kv::Options) -> Self {
        Self { kv: change(self.kv), ..self }
    }

    /// Sets the clock for records' times, and for when maintenance is due. Nothing is ordered by it.
    pub fn clock(self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { clock: Arc::new(now), ..self }
    }

    /// Sets how long the feed keeps a deletion, and a store the records of a removed type. A client that
    /// stays away for longer has to start again. The default is 90 days.
    pub fn keep_deletions(self, time: Duration) -> Self {
        Self { keep_deletions: time, ..self }
    }

    /// Sets whether a thread does the [maintenance](crate::Database::maintain) as it falls due. It does
    /// by default. Otherwise nothing is swept, purged or erased until somebody calls `maintain`.
    pub fn maintain_in_background(self, maintains_in_background: bool) -> Self {
        Self { maintains_in_background, ..self }
    }

    /// Registers a function that schemas and filters can call as `name(field, ...)`.
    ///
    /// The name needs a dot, as in `app.geohash`. The function must always give the same result for
    /// the same arguments; to change it, give it a new name. It gets enums as numbers. If an
    /// argument is null, so is the result, and it isn't called. Its error refuses the save.
    pub fn key_function(
        mut self,
        name: impl Into<String>,
        function: impl Fn(&[Value]) -> Result<Value> + Send + Sync + 'static,
    ) -> Self {
        self.extensions.functions.insert(name.into(), Arc::new(function));
        self
    }

    /// Registers an index kind that schemas can name as `custom_kind`. The name needs a dot.
    pub fn index_kind(mut self, name: impl Into<String>, kind: impl IndexKind) -> Self {
        self.extensions.kinds.insert(name.into(), Arc::new(kind));
        self
    }

    /// Registers an analyzer that text indexes can name. The name needs a dot.
    #[cfg(feature = "search")]
    pub fn analyzer(mut self, name: impl Into<String>, analyzer: lodger_search::Analyzer) -> Self {
        self.extensions.analyzers.insert(name.into(), analyzer);
        self
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").field("storage", &self.kv).finish_non_exhaustive()
    }
}
