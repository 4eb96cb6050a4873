use std::collections::HashSet;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use lodger::Result;
use parking_lot::{Mutex, RwLock};

use super::{Digest, Log, Tier};
use crate::unavailable;

/// Many small sets grow with little to spare, and with short pauses.
const SHARDS: usize = 256;

/// The taken names in this process's memory, at 19 to 39 bytes each. It is filled when the registry is opened.
pub struct InProcess {
    shards: Vec<RwLock<HashSet<Digest, foldhash::fast::RandomState>>>,
    bookmark: Mutex<String>,
    is_refilling: AtomicBool,
}

impl Default for InProcess {
    fn default() -> Self {
        let shards = (0..SHARDS).map(|_| RwLock::default()).collect();
        Self { shards, bookmark: Mutex::default(), is_refilling: false.into() }
    }
}

impl Tier for InProcess {
    fn contains(&self, names: &[Digest]) -> Result<Vec<bool>> {
        let was_refilling = self.is_refilling.load(SeqCst);
        let found = names
            .iter()
            .map(|name| self.shards[*name as usize % SHARDS].read().contains(name))
            .collect();
        if was_refilling || self.is_refilling.load(SeqCst) {
            return Err(unavailable("the cache of names is being filled again"));
        }
        Ok(found)
    }

    fn note(&self, name: Digest, is_taken: bool) {
        let mut shard = self.shards[name as usize % SHARDS].write();
        if is_taken {
            shard.insert(name)
        } else {
            shard.remove(&name)
        };
    }

    fn catch_up(&self, log: &Log) -> Result<()> {
        let mut bookmark = self.bookmark.lock();
        loop {
            let Some(batch) = log.read(&bookmark)? else {
                self.is_refilling.store(true, SeqCst);
                self.shards.iter().for_each(|shard| shard.write().clear());
                bookmark.clear();
                continue;
            };
            batch.changes.into_iter().for_each(|(name, is_taken)| self.note(name, is_taken));
            *bookmark = batch.bookmark;
            if !batch.more {
                self.is_refilling.store(false, SeqCst);
                return Ok(());
            }
        }
    }
}

impl fmt::Debug for InProcess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InProcess").finish_non_exhaustive()
    }
}
