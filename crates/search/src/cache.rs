//! Parts of segments, kept in memory so that a search needn't ask the store for them again.
//!
//! An entry is filed under a hash of the contents that it came from, and a transaction gets that
//! hash from the manifest that it reads itself. So an entry is never stale and nothing invalidates
//! it, whatever the snapshot or the process that wrote it, and even if the segment was rolled back
//! or its number used again. The manifest and the log are never cached.

use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use lodger_kv::{Bytes, Subspace};
use quick_cache::Weighter;
use quick_cache::sync::DefaultLifecycle;
use rustc_hash::FxBuildHasher;

use crate::Result;
use crate::layout::Section;

/// What an entry takes besides its contents.
const ENTRY_BYTES: usize = 160;

const SHARED_BYTES: u64 = 32 << 20;

/// A low estimate keeps the shards few, and so large enough for the largest entries.
const BYTES_PER_ESTIMATED_ENTRY: u64 = 32 << 10;

/// Memory for the parts of indexes that searches have read. Clones share it.
///
/// One cache can serve any number of indexes and databases.
#[derive(Clone)]
pub struct Cache {
    entries: Arc<quick_cache::sync::Cache<Key, Entry, Scale, FxBuildHasher>>,
    owner: u64,
}

/// The hash isn't cryptographic, so it is never trusted to tell configs or tenants apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    owner: u64,
    index: Subspace,
    contents: u64,
    item: Item,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Item {
    Row(Section, u32),
    Directory(Section),
    /// How many live documents are in the list that starts with this block.
    LiveDocs(u32),
    /// The order of the documents of some terms, by a hash of those and of the fields' weights.
    Impacts(u128),
    /// The words of some pages of the dictionary, from this one on.
    Lexicon(u32),
    /// The segments of a manifest, with a log laid over them.
    Overlays,
}

#[derive(Clone)]
enum Entry {
    Row(Bytes),
    Derived(Arc<dyn Any + Send + Sync>, usize),
}

#[derive(Clone)]
struct Scale;

impl Weighter<Key, Entry> for Scale {
    fn weight(&self, key: &Key, entry: &Entry) -> u64 {
        let bytes = match entry {
            Entry::Row(row) => row.len(),
            Entry::Derived(_, bytes) => *bytes,
        };
        (ENTRY_BYTES + key.index.prefix().len() + bytes) as u64
    }
}

impl Cache {
    /// Makes a cache that holds up to so many bytes. With zero, it holds nothing.
    pub fn new(bytes: u64) -> Self {
        let entries = (bytes / BYTES_PER_ESTIMATED_ENTRY).clamp(1, 1 << 16) as usize;
        let lifecycle = DefaultLifecycle::default();
        let entries =
            quick_cache::sync::Cache::with(entries, bytes, Scale, FxBuildHasher, lifecycle);
        Self { entries: Arc::new(entries), owner: 0 }
    }

    /// Returns the cache of the process, so that its memory doesn't grow with the number of configs.
    pub(crate) fn shared() -> &'static Self {
        static SHARED: LazyLock<Cache> = LazyLock::new(|| Cache::new(SHARED_BYTES));
        &SHARED
    }

    /// Returns a handle to the same memory, which sees none of the entries of other handles.
    pub(crate) fn for_new_owner(&self) -> Self {
        static OWNERS: AtomicU64 = AtomicU64::new(0);
        Self { entries: Arc::clone(&self.entries), owner: OWNERS.fetch_add(1, Ordering::Relaxed) }
    }

    pub(crate) fn key(&self, index: &Subspace, contents: u64, item: Item) -> Key {
        Key { owner: self.owner, index: index.clone(), contents, item }
    }

    /// Returns about how many bytes it holds now.
    pub fn used_bytes(&self) -> u64 {
        self.entries.weight()
    }

    pub(crate) fn has_room_for(&self, bytes: u64) -> bool {
        bytes < self.entries.shard_capacity() / 2
    }

    pub(crate) fn row(&self, key: &Key) -> Option<Bytes> {
        match self.entries.get(key)? {
            Entry::Row(row) => Some(row),
            Entry::Derived(..) => None,
        }
    }

    /// Copies the row, which would otherwise keep a whole block of the engine's in memory.
    pub(crate) fn keep_row(&self, key: Key, row: &[u8]) {
        self.entries.insert(key, Entry::Row(row.into()));
    }
}

/// Returns what `derive` makes, from the cache if there is one. `derive` also gives its size.
pub(crate) fn derived<T: Any + Send + Sync>(
    place: Option<(&Cache, Key)>,
    derive: impl FnOnce() -> Result<(T, usize)>,
) -> Result<Arc<T>> {
    if let Some(Entry::Derived(value, _)) =
        place.as_ref().and_then(|(cache, key)| cache.entries.get(key))
        && let Ok(value) = value.downcast()
    {
        return Ok(value);
    }
    let (value, bytes) = derive()?;
    let value = Arc::new(value);
    if let Some((cache, key)) = place {
        cache.entries.insert(key, Entry::Derived(value.clone(), bytes));
    }
    Ok(value)
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used = self.used_bytes();
        let capacity = self.entries.capacity();
        f.debug_struct("Cache").field("used", &used).field("capacity", &capacity).finish()
    }
}
