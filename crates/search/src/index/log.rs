//! The changes that are in no segment yet.
//!
//! A row is the fingerprint of the analyzer, then entries. An entry is the counted key of a document,
//! the length of the document together with a flag, and the document, which a removal lacks.

use std::ops::Range;

use lodger_kv::{Bytes, Reader, Transaction, Versionstamp};

use super::Index;
use crate::codec::{Input, Output};
use crate::document::Body;
use crate::error::ensure;
use crate::layout::Mark;
use crate::{Document, Result};

/// The flag of an entry whose key was in the index before it.
const REPLACES: usize = 1;

/// A key costs more to write and to clear than a short document costs to index. So in a large
/// transaction, entries share the row of the first of every so many stamps.
const STAMPS_PER_ROW: u32 = 16;

/// A row that is this long takes no more entries.
const SHARED_ROW_BYTES: usize = 2048;

/// Each rewrite of a row counts towards the transaction's limit, so sharing stops at this size.
const SHARING_BYTES: u64 = 8 << 20;

/// Adds an entry, and returns its weight.
pub(super) fn append(
    index: &Index<'_>,
    tx: &mut Transaction,
    key: &[u8],
    replaces: bool,
    document: Option<&Document>,
) -> Result<usize> {
    let order = tx.next_stamp()?.order();
    let (order, start) = shared_row(index, tx, order)?.unwrap_or((order, None));
    let start = start.as_deref().unwrap_or(&index.config.fingerprint);

    let body = document.map_or(&[][..], |document| document.body().0);
    let mut row = Vec::with_capacity(start.len() + key.len() + body.len() + 6);
    row.extend_from_slice(start);
    row.counted(key);
    row.varint((body.len() << 1 | if replaces { REPLACES } else { 0 }) as u64);
    row.extend_from_slice(body);
    let place = index.layout.new_log_entry((index.epoch, Versionstamp::pending(order)));
    tx.set_stamped_key(&place, &row)?;
    Ok(weight(key.len() + body.len(), replaces))
}

/// Returns the stamp of the row that an entry should join, with what it holds so far. Once a row
/// is closed it stays so, which keeps the entries in order.
fn shared_row(
    index: &Index<'_>,
    tx: &mut Transaction,
    order: u32,
) -> Result<Option<(u32, Option<Bytes>)>> {
    let first = order - order % STAMPS_PER_ROW;
    if first == 0 || first == order || tx.usage().bytes_written >= SHARING_BYTES {
        return Ok(None);
    }
    let rest = index.layout.pending_log_from(index.epoch, first);
    let row = tx.snapshot().get(rest.start())?;
    if row.is_none() {
        // This clears nothing, but the transaction needn't ask the engine about later rows.
        tx.clear_range(rest)?;
    }
    Ok(row.as_ref().is_none_or(|row| row.len() < SHARED_ROW_BYTES).then_some((first, row)))
}

/// What an entry costs a search, in bytes: its size, something for being an entry, and more if the
/// document that it replaces must be looked up.
fn weight(bytes: usize, replaces: bool) -> usize {
    bytes + if replaces { 4096 } else { 1024 }
}

/// The net effect of the entries for one key.
pub(super) struct Change {
    row: Bytes,
    key: Range<usize>,
    body: Range<usize>,
    /// Whether a segment has the key.
    pub(super) replaces: bool,
}

impl Change {
    /// Reads the entry at the start of `input`, which is the end of `row`.
    fn decode(row: &Bytes, input: &mut Input<'_>) -> Result<Self> {
        let place = |bytes: &[u8], rest: Input<'_>| {
            let end = row.len() - rest.0.len();
            end - bytes.len()..end
        };
        let key = place(input.counted()?, *input);
        let head: usize = input.number()?;
        let body = place(input.take(head >> 1)?, *input);
        Ok(Self { row: row.clone(), key, body, replaces: head & REPLACES != 0 })
    }

    pub(super) fn key(&self) -> &[u8] {
        &self.row[self.key.clone()]
    }

    pub(super) fn is_removal(&self) -> bool {
        self.body.is_empty()
    }

    pub(super) fn body(&self) -> Body<'_> {
        Body(&self.row[self.body.clone()])
    }
}

pub(super) struct Log {
    /// In key order.
    pub(super) changes: Vec<Change>,
    /// The last committed row that was read, or where the reading began.
    pub(super) end: Mark,
    pub(super) weight: usize,
    /// Whether any entry removes or replaces a document.
    pub(super) replaces_any: bool,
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
        let mut log = Self { changes: Vec::new(), end: after, weight: 0, replaces_any: false };
        for row in reader.range(index.layout.log_after(after)).expecting(128) {
            let (key, row) = row?;
            let mark = index.layout.mark(&key)?;
            match extent {
                Extent::Committed(most) if mark.1.is_pending() || log.weight >= most => break,
                _ if mark.1.is_pending() => {}
                _ => log.end = mark,
            }
            let mut input = Input(&row);
            index.config.check_fingerprint(input.array()?)?;
            ensure(!input.is_empty(), "a row of the log is empty")?;
            while !input.is_empty() {
                let change = Change::decode(&row, &mut input)?;
                log.weight += weight(change.key.len() + change.body.len(), change.replaces);
                log.replaces_any |= change.replaces;
                log.changes.push(change);
            }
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
