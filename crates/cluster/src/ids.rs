//! A sequence for each type of ID.

use std::collections::HashMap;
use std::ops::Range;

use lodger::Result;
use lodger::kv::tuple::{pack, unpack};
use parking_lot::Mutex;

use crate::damaged;
use crate::directory::Directory;

const LARGEST_BLOCK: u64 = 1024;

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
                let first: u64 =
                    tx.get(&key)?.map_or(Ok(1), |stored| unpack(&stored)).map_err(damaged)?;
                let end =
                    first.checked_add(*size).ok_or_else(|| damaged("a sequence has run out"))?;
                Ok(tx.set(&key, pack(end)).map(|()| first..end)?)
            })?;
        }
        left.start += 1;
        Ok(left.start - 1)
    }
}
