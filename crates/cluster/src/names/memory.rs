//! The cache of taken names that lies in this process.

use std::collections::HashSet;
use std::fmt;

use lodger::Result;
use parking_lot::{Mutex, RwLock};

use super::{Digest, Log, Tier};
use crate::unavailable;

/// Many small sets grow with little to spare, and with short pauses.
const SHARDS: usize = 256;

/// The taken names in this process's memory, at 19 to 39 bytes each. It is filled when the registry is opened.
#[derive(Default)]
pub struct InProcess {
    /// One lock serves a whole batch, so that its waits for memory overlap.
    taken: RwLock<Taken>,
    bookmark: Mutex<String>,
}

struct Taken {
    shards: Vec<HashSet<Digest, foldhash::fast::RandomState>>,
    is_refilling: bool,
}

impl Default for Taken {
    fn default() -> Self {
        Self { shards: vec![HashSet::default(); SHARDS], is_refilling: false }
    }
}

impl Taken {
    fn note(&mut self, name: Digest, is_taken: bool) {
        let shard = &mut self.shards[name as usize % SHARDS];
        if is_taken {
            shard.insert(name)
        } else {
            shard.remove(&name)
        };
    }
}

impl Tier for InProcess {
    fn contains(&self, names: &[Digest]) -> Result<Vec<bool>> {
        let taken = self.taken.read();
        if taken.is_refilling {
            return Err(unavailable("the cache of names is being filled again"));
        }
        Ok(names.iter().map(|name| taken.shards[*name as usize % SHARDS].contains(name)).collect())
    }

    fn note(&self, name: Digest, is_taken: bool) {
        self.taken.write().note(name, is_taken);
    }

    fn catch_up(&self, log: &Log) -> Result<()> {
        let mut bookmark = self.bookmark.lock();
        loop {
            let Some(batch) = log.read(&bookmark)? else {
                *self.taken.write() = Taken { is_refilling: true, ..Taken::default() };
                bookmark.clear();
                continue;
            };
            let mut taken = self.taken.write();
            batch.changes.into_iter().for_each(|(name, is_taken)| taken.note(name, is_taken));
            taken.is_refilling &= batch.more;
            *bookmark = batch.bookmark;
            if !batch.more {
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
