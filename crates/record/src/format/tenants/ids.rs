//! Handing out the ids of new stores.

use std::ops::Range;

use parking_lot::Mutex;

use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::ids::StoreId;
use crate::format::layout::{DatabaseArea, StoreKeys};
use crate::kv;
use crate::kv::Durability;
use crate::kv::tuple::{pack, unpack};
use crate::kv::unstable::{Sharing, sharing};

/// Hands out store ids, none of them twice.
///
/// They are reserved in blocks, in a transaction of their own, so that creating one store never
/// conflicts with creating another.
#[derive(Default)]
pub(crate) struct StoreIds(Mutex<Block>);

#[derive(Default)]
struct Block {
    unused: Range<u64>,
    size: u64,
}

impl StoreIds {
    pub(crate) fn next(&self, db: &kv::Database) -> Result<StoreId> {
        let mut block = self.0.lock();
        if block.unused.is_empty() {
            // Blocks start small, so that short-lived processes keep ids, and with them keys, short.
            block.size = (block.size * 2).clamp(1, 1024);
            block.unused = reserve(db, block.size)?;
        }
        block.unused.start += 1;
        Ok(StoreId(block.unused.start - 1))
    }

    /// A database that this process doesn't hold can be restored under it, and then hands its block out again.
    pub(crate) fn check_unused(&self, tx: &kv::Transaction, keys: &StoreKeys) -> Result<()> {
        if sharing(tx) == Sharing::Alone
            || tx.range(keys.all()).limit(1).next().transpose()?.is_none()
        {
            return Ok(());
        }
        *self.0.lock() = Block::default();
        let message = "the database has lost commits since this process reserved its store ids";
        Err(Error::new(ErrorKind::Unavailable, message))
    }
}

fn reserve(db: &kv::Database, count: u64) -> Result<Range<u64>> {
    let counter = DatabaseArea::NextId.space();
    db.try_transact(|tx| {
        // A crash that takes this commit back also takes the later ones, which use the ids.
        tx.set_durability(Durability::Relaxed);
        let first: u64 = match tx.get(counter.prefix())? {
            Some(stored) => unpack(&stored).or_corrupt("the next store id")?,
            None => 1,
        };
        let end = first.checked_add(count).or_corrupt("the next store id")?;
        tx.set(counter.prefix(), pack(end))?;
        Ok::<_, Error>(first..end)
    })
}
