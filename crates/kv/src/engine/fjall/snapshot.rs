use fjall::Readable;

use super::storage::failed;
use super::versions;
use crate::engine::{Batch, ReadVersion, Snapshot};
use crate::{Bytes, KeyRange, Result};

/// A scan returns early once it holds this much, so that large values don't pile up.
const BATCH_BYTES: usize = 1 << 20;

/// The database between two batches.
pub(super) struct FjallSnapshot {
    /// The last commit that it holds.
    pub(super) version: u64,
    pub(super) snapshot: fjall::Snapshot,
    pub(super) keyspace: fjall::Keyspace,
}

impl FjallSnapshot {
    pub(super) fn keys(&self, range: &KeyRange) -> impl Iterator<Item = Result<Bytes>> + use<> {
        self.iter(range).map(|row| row.key().map(bytes).map_err(read_failed))
    }

    fn iter(&self, range: &KeyRange) -> fjall::Iter {
        // fjall panics on an empty key, even as a bound. No stored key is lower than this one.
        let start = range.start().max(&[0]);
        self.snapshot.range(&self.keyspace, start..range.end())
    }
}

impl Snapshot for FjallSnapshot {
    fn read_version(&self) -> ReadVersion {
        ReadVersion(self.version)
    }

    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        Ok(self.snapshot.get(&self.keyspace, key).map_err(read_failed)?.map(bytes))
    }

    fn get_many(&self, keys: &[&[u8]]) -> Result<Vec<Option<Bytes>>> {
        keys.iter().map(|key| self.get(key)).collect()
    }

    fn scan(&self, range: &KeyRange, reverse: bool, limit: usize) -> Result<Batch> {
        let mut iter = self.iter(range);
        let mut rows = Vec::with_capacity(limit.min(64));
        let mut size = 0;
        while rows.len() < limit && size < BATCH_BYTES {
            let Some(row) = (if reverse { iter.next_back() } else { iter.next() }) else {
                return Ok(Batch { rows, complete: true });
            };
            let (key, value) = row.into_inner().map_err(read_failed)?;
            size += key.len() + value.len();
            rows.push((bytes(key), bytes(value)));
        }
        Ok(Batch { rows, complete: false })
    }

    fn gaps(&self) -> Result<Vec<std::ops::Range<u64>>> {
        versions::gaps(self)
    }

    fn includes(&self, version: u64) -> Result<bool> {
        Ok(version <= self.version && !versions::is_in_gap(self, version)?)
    }
}

fn bytes(slice: fjall::Slice) -> Bytes {
    Bytes(slice.into())
}

fn read_failed(error: fjall::Error) -> crate::Error {
    failed("read from", error)
}
