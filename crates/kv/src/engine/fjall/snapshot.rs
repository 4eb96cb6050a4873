//! Reading the database as it was between two batches, through the cache.

use std::sync::Arc;

use super::cache::{Cache, Read};
use super::trees::{Finder, View};
use super::versions::{self, Gaps};
use crate::engine::{Batch, Snapshot};
use crate::{Bytes, KeyRange, Result, limits};

/// A scan returns early once it holds this much, so that large values don't pile up.
const BATCH_BYTES: usize = 1 << 20;

/// The database between two batches.
pub(in crate::engine) struct FjallSnapshot {
    /// The last commit that it holds.
    pub(in crate::engine) version: u64,
    /// About the memory that all batches of this run have taken, up to that commit. An open snapshot
    /// keeps what those after it take.
    pub(in crate::engine) written_bytes: u64,
    pub(super) view: View,
    pub(super) cache: Arc<Cache>,
    pub(super) gaps: Arc<Gaps>,
}

impl FjallSnapshot {
    /// Returns the same state in a form that can be kept for hours.
    pub(in crate::engine) fn detach(&self) -> Self {
        Self {
            version: self.version,
            written_bytes: self.written_bytes,
            view: self.view.detach(),
            cache: Arc::clone(&self.cache),
            gaps: Arc::clone(&self.gaps),
        }
    }

    pub(super) fn keys(&self, range: &KeyRange) -> impl Iterator<Item = Result<Bytes>> + use<> {
        self.view.rows(range).map(|row| row.map(|(key, _)| key[..].into()))
    }

    fn get_stored(&self, finder: &mut Finder<'_>, key: &[u8], read: Read) -> Result<Option<Bytes>> {
        let stored = finder.get(key)?;
        if !self.view.is_detached() {
            self.cache.offer(key, stored.as_deref(), self.version, read);
        }
        // It is copied, since it would otherwise keep a whole block of fjall's alive.
        Ok(stored.as_deref().map(Bytes::from))
    }

    /// Rows are copied, since each would otherwise keep a whole block of fjall's alive, of any size.
    fn scan_stored(&self, range: &KeyRange, reverse: bool, limit: usize) -> Result<Batch> {
        let mut stored = self.view.rows(range);
        let mut rows = Vec::with_capacity(limit.min(64));
        let mut size = 0;
        while rows.len() < limit && size < BATCH_BYTES {
            let row = if reverse { stored.next_back() } else { stored.next() };
            let Some((key, value)) = row.transpose().map_err(|it| self.view.explain(range, it))?
            else {
                return Ok(Batch { rows, complete: true });
            };
            size += key.len() + value.len();
            rows.push((key[..].into(), value[..].into()));
        }
        Ok(Batch { rows, complete: false })
    }
}

impl Snapshot for FjallSnapshot {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let cached = self.cache.get(key, self.version);
        cached.map_or_else(|| self.get_stored(&mut self.view.finder(), key, Read::Alone), Ok)
    }

    fn get_many(&self, keys: &[&[u8]]) -> Result<Vec<Option<Bytes>>> {
        let mut values = self.cache.get_many(keys, self.version);
        let mut missed = Vec::from_iter((0..keys.len()).filter(|&place| values[place].is_none()));
        missed.sort_unstable_by_key(|&place| keys[place]);
        let mut finder = self.view.finder();
        for place in missed {
            values[place] = Some(self.get_stored(&mut finder, keys[place], Read::InBatch)?);
        }
        Ok(values.into_iter().map(Option::flatten).collect())
    }

    fn scan(&self, range: &KeyRange, reverse: bool, limit: usize) -> Result<Batch> {
        // The engine's own keys are written outside any commit, so the history can't vouch for them.
        if self.view.is_detached() || range.end() > limits::SYSTEM {
            return self.scan_stored(range, reverse, limit);
        }
        let mut rest = range.clone();
        let mut rows = self.cache.scan(&mut rest, reverse, limit, self.version);
        if rows.len() == limit || rest.is_empty() {
            return Ok(Batch { complete: rows.len() < limit, rows });
        }
        let mut stored = self.scan_stored(&rest, reverse, limit - rows.len())?;
        self.cache.offer_range(rest, reverse, &stored, self.version);
        if rows.is_empty() {
            return Ok(stored);
        }
        rows.append(&mut stored.rows);
        Ok(Batch { rows, ..stored })
    }

    fn latest(&self, _: &[u8]) -> Result<u64> {
        Ok(self.version)
    }

    fn gaps(&self, _: &[u8]) -> Result<Vec<std::ops::Range<u64>>> {
        versions::gaps(self)
    }

    fn includes(&self, _: &[u8], version: u64) -> Result<bool> {
        Ok(version <= self.version && !self.gaps.contain(self, version)?)
    }
}
