//! The changes that are in no segment yet.
//!
//! An entry is a byte of flags, the fingerprint of the analyzer, the counted key of the document,
//! and unless it is a removal, the document.

use lodger_kv::{Bytes, Reader};

use super::Index;
use crate::codec::{Input, Output};
use crate::config::Fingerprint;
use crate::document::Body;
use crate::error::ensure;
use crate::layout::Mark;
use crate::{Document, Result};

/// The flag of an entry whose key was in the index before it.
const REPLACES: u8 = 1;

pub(super) fn encode(
    fingerprint: Fingerprint,
    key: &[u8],
    replaces: bool,
    document: Option<&Document>,
) -> Vec<u8> {
    let body = document.map_or(&[][..], |document| document.body().0);
    let mut entry = Vec::with_capacity(10 + key.len() + body.len());
    entry.push(if replaces { REPLACES } else { 0 });
    entry.extend_from_slice(&fingerprint);
    entry.counted(key);
    entry.extend_from_slice(body);
    entry
}

/// What an entry costs a search, in bytes: its size, something for being a key, and more if the
/// document that it replaces must be looked up.
pub(super) fn weight(entry: &[u8]) -> usize {
    entry.len() + if entry.first() == Some(&REPLACES) { 4096 } else { 1024 }
}

/// The net effect of the entries for one key.
pub(super) struct Change {
    entry: Bytes,
    key_start: usize,
    body_start: usize,
    /// Whether a segment has the key.
    pub(super) replaces: bool,
}

impl Change {
    fn decode(index: &Index<'_>, entry: Bytes) -> Result<Self> {
        let mut input = Input(&entry);
        let [flags] = input.array()?;
        ensure(flags <= REPLACES, "a log entry has unknown flags")?;
        index.config.check_fingerprint(input.array()?)?;
        let key = input.counted()?;
        let body_start = entry.len() - input.0.len();
        let key_start = body_start - key.len();
        Ok(Self { entry, key_start, body_start, replaces: flags == REPLACES })
    }

    pub(super) fn key(&self) -> &[u8] {
        &self.entry[self.key_start..self.body_start]
    }

    pub(super) fn is_removal(&self) -> bool {
        self.body_start == self.entry.len()
    }

    pub(super) fn body(&self) -> Body<'_> {
        Body(&self.entry[self.body_start..])
    }
}

pub(super) struct Log {
    /// In key order.
    pub(super) changes: Vec<Change>,
    /// The last committed entry that was read, or where the reading began.
    pub(super) end: Mark,
    pub(super) weight: usize,
}

/// How much of the log to read.
#[derive(Clone, Copy)]
pub(super) enum Extent {
    /// All of it, with the transaction's own entries.
    Whole,
    /// Committed entries, until they have this weight.
    Committed(usize),
}

impl Log {
    pub(super) fn read(
        index: &Index<'_>,
        reader: Reader<'_>,
        after: Mark,
        extent: Extent,
    ) -> Result<Self> {
        let mut log = Self { changes: Vec::new(), end: after, weight: 0 };
        for row in reader.range(index.layout.log_after(after)).expecting(128) {
            let (key, entry) = row?;
            let mark = index.layout.mark(&key)?;
            match extent {
                Extent::Committed(most) if mark.1.is_pending() || log.weight >= most => break,
                _ if mark.1.is_pending() => {}
                _ => log.end = mark,
            }
            log.weight += weight(&entry);
            log.changes.push(Change::decode(index, entry)?);
        }
        log.changes.sort_by(|a, b| a.key().cmp(b.key()));
        log.changes.dedup_by(|later, earlier| {
            let same = later.key() == earlier.key();
            if same {
                later.replaces = earlier.replaces;
                std::mem::swap(later, earlier);
            }
            same
        });
        Ok(log)
    }
}
