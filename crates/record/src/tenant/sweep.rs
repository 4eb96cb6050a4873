//! Freeing the keys of deleted stores, a short transaction at a time.

use crate::error::OrCorrupt;
use crate::kv::KeyRange;
use crate::layout::{DatabaseArea, StoreKeys};
use crate::{Database, Durability, Error, Result, kv};

const KEYS_PER_STEP: usize = 4096;
const BYTES_PER_STEP: usize = 16 << 20;

impl Database {
    /// Returns how many stores it has finished.
    pub(crate) fn sweep(&self, goes_on: &dyn Fn() -> bool) -> Result<u64> {
        let trash = DatabaseArea::Trash.space();
        let mut done = 0;
        let mut waiting = trash.range();
        while let Some((note, _)) =
            self.0.kv.read(|tx| tx.range(waiting.clone()).limit(1).next().transpose())?
        {
            let store: u64 = trash.unpack(&note).or_corrupt("the list of deleted stores")?;
            let mut rest = Some(StoreKeys::new(store).all().range());
            while let Some(range) = rest {
                if !goes_on() {
                    return Ok(done);
                }
                rest = self.0.kv.try_transact(|tx| sweep_step(tx, &range, &note))?;
            }
            done += 1;
            waiting = waiting.after(&note);
        }
        Ok(done)
    }
}

/// Clears the first keys of `range` and returns the rest. With the last of them goes the `note`.
fn sweep_step(
    tx: &mut kv::Transaction,
    range: &KeyRange,
    note: &[u8],
) -> Result<Option<KeyRange>, Error> {
    tx.set_durability(Durability::Relaxed);
    let (mut keys, mut bytes) = (Vec::new(), 0);
    for row in tx.snapshot().range(range.clone()).limit(KEYS_PER_STEP) {
        let (key, value) = row?;
        bytes += key.len() + value.len();
        keys.push(key);
        if bytes >= BYTES_PER_STEP {
            break;
        }
    }
    keys.iter().try_for_each(|key| tx.clear(key))?;
    if keys.is_empty() {
        tx.clear(note)?;
    }
    Ok(keys.last().map(|last| range.clone().after(last)))
}
