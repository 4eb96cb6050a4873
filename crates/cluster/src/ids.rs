//! A sequence for each type of ID.

use std::collections::HashMap;
use std::ops::Range;

use lodger::Result;
use lodger::kv::tuple::{pack, unpack};
use lodger::kv::{self, Bytes, KeyRange, Subspace};
use parking_lot::Mutex;

use crate::damaged;
use crate::directory::Directory;

const LARGEST_BLOCK: u64 = 1024;

/// A restored sequence skips this many, which may have been given out after its backup was made.
const SKIPPED_AT_RESTORE: u64 = 1 << 24;

/// For each type, the IDs that this process has left, and the size of its last block.
#[derive(Default)]
pub(crate) struct Sequences(Mutex<HashMap<String, (Range<u64>, u64)>>);

impl Sequences {
    pub(crate) fn next(&self, directory: &Directory, id_type: &str) -> Result<u64> {
        let key = pack(("ids", id_type));
        let mut sequences = self.0.lock();
        let (left, size) = sequences.entry(id_type.to_owned()).or_default();
        if left.is_empty() {
            // Blocks start small, so that short-lived processes leave small gaps.
            *size = (*size * 2).clamp(1, LARGEST_BLOCK);
            *left = directory.write(directory.first_part(), |tx| {
                let first = first_unreserved(tx, &key)?;
                let end =
                    first.checked_add(*size).ok_or_else(|| damaged("a sequence has run out"))?;
                Ok(tx.set(&key, pack(end)).map(|()| first..end)?)
            })?;
        }
        left.start += 1;
        Ok(left.start - 1)
    }

    /// Takes the rows of a backup, and moves on those sequences that are behind them.
    pub(crate) fn restore(&self, directory: &Directory, rows: &[(Bytes, Bytes)]) -> Result<()> {
        let mut sequences = self.0.lock();
        sequences.clear();
        directory.write(directory.first_part(), |tx| {
            for (key, stored) in rows {
                let saved: u64 = unpack(stored).map_err(damaged)?;
                if first_unreserved(tx, key)? < saved {
                    tx.set(key, pack(saved.saturating_add(SKIPPED_AT_RESTORE)))?;
                }
            }
            Ok(())
        })
    }
}

pub(crate) fn all_keys() -> KeyRange {
    Subspace::new("ids").range()
}

fn first_unreserved(tx: &kv::Transaction, key: &[u8]) -> Result<u64> {
    tx.get(key)?.map_or(Ok(1), |stored| unpack(&stored)).map_err(damaged)
}
