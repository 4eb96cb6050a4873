//! Single keys, present or absent.
//!
//! Most keys that are found absent are about to be written, or never asked for again. So such a key
//! is only noted, and gets an entry when it is written or missed a second time.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use parking_lot::RwLock;
use quick_cache::unsync::DefaultLifecycle;
use quick_cache::{Weighter, unsync};

use crate::Bytes;

const SHARDS: usize = 64;
const BUCKETS: usize = 256;

/// What an entry takes beyond its key and value, in the table and in the allocator.
const OVERHEAD: u64 = 112;
const USUAL_WEIGHT: u64 = 400;

pub(in crate::engine::fjall) struct Points {
    shards: Vec<RwLock<Shard>>,
    hasher: RandomState,
}

struct Shard {
    entries: unsync::Cache<Bytes, Entry, BySize, RandomState>,
    buckets: [Bucket; BUCKETS],
}

/// What is known about all the keys whose hashes end alike.
#[derive(Clone, Copy, Default)]
struct Bucket {
    /// The last version that wrote any.
    written: u64,
    /// The hash of the last that was found absent.
    missed: u64,
}

struct Entry {
    value: Option<Bytes>,
    since: u64,
}

#[derive(Clone)]
struct BySize;

impl Weighter<Bytes, Entry> for BySize {
    fn weight(&self, key: &Bytes, entry: &Entry) -> u64 {
        OVERHEAD + (key.len() + entry.value.as_ref().map_or(0, |value| value.len())) as u64
    }
}

impl Points {
    pub(super) fn new(bytes: u64) -> Self {
        let bytes = bytes / SHARDS as u64;
        let shard = |_| {
            let items = (bytes / USUAL_WEIGHT) as usize;
            let lifecycle = DefaultLifecycle::default();
            let entries =
                unsync::Cache::with(items, bytes, BySize, RandomState::default(), lifecycle);
            RwLock::new(Shard { entries, buckets: [Bucket::default(); BUCKETS] })
        };
        Self { shards: (0..SHARDS).map(shard).collect(), hasher: RandomState::default() }
    }

    /// Returns what `key` holds at `version`, if that is known.
    pub(in crate::engine::fjall) fn get(&self, key: &[u8], version: u64) -> Option<Option<Bytes>> {
        let shard = self.shard(self.hasher.hash_one(key)).read();
        let entry = shard.entries.get(key).filter(|entry| entry.since <= version)?;
        Some(entry.value.clone())
    }

    /// Takes what was read at `version`, and returns a copy of it.
    pub(in crate::engine::fjall) fn offer(
        &self,
        key: &[u8],
        value: Option<&[u8]>,
        version: u64,
    ) -> Option<Bytes> {
        let hash = self.hasher.hash_one(key);
        let copied = value.map(|_| copy(key, value));
        let mut shard = self.shard(hash).write();
        let bucket = shard.bucket(hash);
        let is_first_miss = value.is_none() && std::mem::replace(&mut bucket.missed, hash) != hash;
        let since = bucket.written;
        let value = copied.as_ref().and_then(|(_, value)| value.clone());
        if since <= version && !is_first_miss {
            let key = copied.map_or_else(|| key.into(), |(key, _)| key);
            shard.entries.insert(key, Entry { value: value.clone(), since });
        }
        value
    }

    pub(super) fn follow(&self, key: &[u8], value: Option<&[u8]>, version: u64) {
        let hash = self.hasher.hash_one(key);
        let mut shard = self.shard(hash).write();
        let bucket = shard.bucket(hash);
        bucket.written = version;
        if bucket.missed == hash || shard.entries.contains_key(key) {
            // A value that is too heavy to keep takes the old one out with it.
            let (key, value) = copy(key, value);
            shard.entries.insert(key, Entry { value, since: version });
        }
    }

    fn shard(&self, hash: u64) -> &RwLock<Shard> {
        &self.shards[hash as usize % SHARDS]
    }
}

impl Shard {
    fn bucket(&mut self, hash: u64) -> &mut Bucket {
        &mut self.buckets[hash as usize / SHARDS % BUCKETS]
    }
}

/// Puts a key beside its value, so that a hit waits for memory only once.
fn copy(key: &[u8], value: Option<&[u8]>) -> (Bytes, Option<Bytes>) {
    let both = Bytes::concat(key, value.unwrap_or_default());
    (Bytes(both.0.slice(..key.len())), value.map(|_| both.tail(key.len())))
}
