//! What a remote snapshot will ask for in its next round trip, and the answers that it has had.
//!
//! Reads that were [hinted](super::Hint) or [assumed](super::Snapshot::assume) go along with the first
//! one that needs an answer. Values are kept, so that no key is asked for twice.

use std::collections::{BTreeSet, HashMap};
use std::mem::take;

use super::ScanRequest;
use crate::{Bytes, Error, ErrorKind, Result};

/// The answers that are kept, in bytes. Past it they are forgotten before the next request.
const MEMORY: usize = 16 << 20;

/// `Rows` is the answer to a scan.
pub(super) struct Lookahead<Rows> {
    wanted_keys: BTreeSet<Bytes>,
    wanted_scans: Vec<ScanRequest>,
    assumed: Vec<(Bytes, Bytes)>,
    values: HashMap<Bytes, Option<Bytes>>,
    rows: HashMap<ScanRequest, Rows>,
    weight: usize,
}

/// What a round trip asks for.
pub(super) struct Wanted {
    /// In order.
    pub(super) keys: Vec<Bytes>,
    pub(super) scans: Vec<ScanRequest>,
}

impl<Rows> Lookahead<Rows> {
    pub(super) fn new() -> Self {
        Self {
            wanted_keys: BTreeSet::new(),
            wanted_scans: Vec::new(),
            assumed: Vec::new(),
            values: HashMap::new(),
            rows: HashMap::new(),
            weight: 0,
        }
    }

    /// Returns `false` if it has the answer already.
    pub(super) fn want_key(&mut self, key: &[u8]) -> bool {
        let is_unknown = !self.values.contains_key(key);
        if is_unknown {
            self.wanted_keys.insert(key.into());
        }
        is_unknown
    }

    /// Returns `false` if it has the answer already.
    pub(super) fn want_scan(&mut self, request: &ScanRequest) -> bool {
        let is_unknown = !self.rows.contains_key(request);
        if is_unknown && self.wanted_scans.last() != Some(request) {
            self.wanted_scans.push(request.clone());
        }
        is_unknown
    }

    /// Returns whether the next round trip will show if `key` holds `value`.
    pub(super) fn assume(&mut self, key: &[u8], value: &[u8]) -> bool {
        let defers = self.want_key(key);
        if defers {
            self.assumed.push((key.into(), value.into()));
        }
        defers
    }

    pub(super) fn has_assumptions(&self) -> bool {
        !self.assumed.is_empty()
    }

    /// Follows a round trip. It fails with `Conflict` unless that has borne out every assumption.
    pub(super) fn check_assumptions(&mut self) -> Result<()> {
        for (key, value) in take(&mut self.assumed) {
            if self.values.get(&key) != Some(&Some(value)) {
                let message = format!("{key:?} has changed since an earlier transaction read it");
                return Err(Error::new(ErrorKind::Conflict, message));
            }
        }
        Ok(())
    }

    pub(super) fn take_wanted(&mut self) -> Wanted {
        let keys = Vec::from_iter(take(&mut self.wanted_keys));
        Wanted { keys, scans: take(&mut self.wanted_scans) }
    }

    pub(super) fn keep_value(&mut self, key: Bytes, value: Option<Bytes>) {
        self.weight +=
            size_of::<(Bytes, Bytes)>() + key.len() + value.as_deref().map_or(0, <[u8]>::len);
        self.values.insert(key, value);
    }

    pub(super) fn keep_rows(&mut self, request: ScanRequest, rows: Rows) {
        self.rows.insert(request, rows);
    }

    pub(super) fn values_of(&self, keys: &[&[u8]]) -> Vec<Option<Bytes>> {
        keys.iter().map(|&key| self.values.get(key).cloned().flatten()).collect()
    }

    pub(super) fn take_rows(&mut self, request: &ScanRequest) -> Option<Rows> {
        self.rows.remove(request)
    }

    /// Must come before a read says what it wants, so that its own answers aren't forgotten.
    pub(super) fn make_room(&mut self) {
        if self.weight > MEMORY {
            self.values = HashMap::new();
            self.rows = HashMap::new();
            self.weight = 0;
        }
    }
}
