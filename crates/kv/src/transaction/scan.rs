//! Range reads: stored rows merged with the transaction's own writes.
//!
//! Stored rows come in batches, and no engine cursor stays open between them, so a scan that is
//! left half done pins nothing once its transaction has expired.

use std::cmp::Ordering;
use std::collections::btree_map;
use std::{fmt, vec};

use super::Reader;
use super::buffer::Lookup;
use super::footprint::Place;
use crate::conflict::Span;
use crate::engine::{Hint, Mutation, ScanRequest};
use crate::{Bytes, KeyRange, Result};

const FIRST_BATCH: usize = 32;
const LARGEST_BATCH: usize = 2048;

/// An iterator over the keys and values of a range. It ends after an error.
#[must_use]
pub struct Scan<'a> {
    reader: Reader<'a>,
    range: KeyRange,
    reverse: bool,
    /// How many more rows may be returned.
    remaining: usize,
    /// How many rows the next request asks for, if `remaining` isn't fewer.
    batch: usize,
    /// The part of the range that the engine hasn't been asked for.
    unfetched: KeyRange,
    fetched: vec::IntoIter<(Bytes, Bytes)>,
    mutations: btree_map::Range<'a, Bytes, Mutation>,
    /// The place of this scan's span among the transaction's reads.
    span: Option<Place>,
    started: bool,
}

impl<'a> Scan<'a> {
    pub(super) fn new(reader: Reader<'a>, range: KeyRange) -> Self {
        Self {
            reader,
            reverse: false,
            remaining: usize::MAX,
            batch: FIRST_BATCH,
            unfetched: range.clone(),
            fetched: vec::IntoIter::default(),
            mutations: reader.tx.buffer.mutations_in(&range),
            span: None,
            started: false,
            range,
        }
    }

    /// Goes from the highest key down. A scan that has returned rows starts again from that end.
    pub fn reverse(self) -> Self {
        let scan = if self.started {
            Self::new(self.reader, self.range).limit(self.remaining)
        } else {
            self
        };
        Self { reverse: true, ..scan }
    }

    /// Stops after `rows`. Unlike [`Iterator::take`], it tells the engine how many to fetch.
    pub fn limit(self, rows: usize) -> Self {
        Self { remaining: rows, ..self }.expecting(rows)
    }

    /// Fetches `rows` in the first request, for a caller that will probably stop there.
    pub fn expecting(self, rows: usize) -> Self {
        Self { batch: rows.clamp(1, LARGEST_BATCH), ..self }
    }

    /// Lets the first rows be fetched with the transaction's next request, as in
    /// [`prefetch`](super::Transaction::prefetch). Any scan that starts out the same gets them.
    pub fn prefetch(self) -> Self {
        if self.reader.tx.is_remote() && !self.started && !self.range.is_empty() {
            let range = self.range.clone();
            let limit = self.batch.min(self.remaining);
            self.reader.tx.hint(Hint::Scan(ScanRequest { range, reverse: self.reverse, limit }));
        }
        self
    }

    /// Returns all the rows that are left. Where the transaction has written none of them, that is
    /// cheaper than taking them one by one.
    pub fn rows(mut self) -> Result<Vec<(Bytes, Bytes)>> {
        if self.mutations.clone().next().is_some() {
            return self.collect();
        }
        let mut rows = Vec::new();
        while rows.len() < self.remaining {
            self.fetch().inspect_err(|_| self.note_read(None))?;
            match std::mem::take(&mut self.fetched) {
                fetched if fetched.as_slice().is_empty() => break,
                fetched if rows.is_empty() => rows = fetched.collect(),
                fetched => rows.extend(fetched),
            }
        }
        rows.truncate(self.remaining);
        if self.remaining > 0 {
            self.note_read(rows.get(self.remaining - 1).map(|(key, _)| key));
        }
        Ok(rows)
    }

    fn advance(&mut self) -> Result<Option<(Bytes, Bytes)>> {
        loop {
            if self.fetched.as_slice().is_empty() {
                self.fetch()?;
            }
            let mut mutations = self.mutations.clone();
            let own = if self.reverse { mutations.next_back() } else { mutations.next() };
            let Some((own_key, mutation)) = own else { return Ok(self.fetched.next()) };
            let stored =
                match self.fetched.as_slice().first().map(|(key, _)| self.order(key, own_key)) {
                    Some(Ordering::Less) => return Ok(self.fetched.next()),
                    Some(Ordering::Equal) => self.fetched.next().map(|(_, value)| value),
                    Some(Ordering::Greater) | None => None,
                };
            self.mutations = mutations;
            if let Some(value) = Lookup::from(mutation).over(own_key, stored)? {
                return Ok(Some((own_key.clone(), value)));
            }
        }
    }

    fn order(&self, a: &Bytes, b: &Bytes) -> Ordering {
        if self.reverse { b.cmp(a) } else { a.cmp(b) }
    }

    /// Gets more stored rows that the transaction hasn't cleared by range, if there are any.
    fn fetch(&mut self) -> Result<()> {
        let tx = self.reader.tx;
        while self.fetched.as_slice().is_empty() && !self.unfetched.is_empty() {
            // The first request trusts the limit. Later ones are making up for hidden rows, and grow.
            let wanted = if self.started { self.batch } else { self.batch.min(self.remaining) };
            let mut batch =
                tx.lease.with(|snapshot| snapshot.scan(&self.unfetched, self.reverse, wanted))?;
            tx.count_read(batch.rows.len(), batch.bytes());
            self.started = true;
            self.batch = (self.batch * 2).min(LARGEST_BATCH);

            match batch.rows.last().filter(|_| !batch.complete) {
                Some((last, _)) => self.pass(last),
                None => self.unfetched.end = Bytes::default(),
            }
            if tx.buffer.has_cleared_ranges() {
                batch.rows.retain(|(key, _)| tx.buffer.cleared_around(key).is_none());
            }
            self.fetched = batch.rows.into_iter();
        }
        Ok(())
    }

    /// Moves the unfetched part past `key`, and past the rest of any cleared range around it.
    fn pass(&mut self, key: &Bytes) {
        match (self.reader.tx.buffer.cleared_around(key), self.reverse) {
            (Some(cleared), false) => self.unfetched.start = cleared.end,
            (Some(cleared), true) => self.unfetched.end = cleared.start,
            (None, false) => self.unfetched.start = Bytes::after(key),
            (None, true) => self.unfetched.end = key.clone(),
        }
    }

    /// Notes that the caller has seen the range as far as `key`, or else to its end.
    fn note_read(&mut self, key: Option<&Bytes>) {
        let Some(reads) = self.reader.reads else { return };
        let mut span = Span::from(self.range.clone());
        match key {
            Some(key) if self.reverse => span.start = key.clone(),
            Some(key) => (span.end, span.includes_end) = (key.clone(), true),
            None => {}
        }
        let mut reads = reads.borrow_mut();
        self.span = Some(match self.span {
            Some(place) => reads.widen(place, span),
            None => reads.add(span),
        });
    }
}

impl Iterator for Scan<'_> {
    type Item = Result<(Bytes, Bytes)>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.remaining == 0 {
            return None;
        }
        let row = self.advance().transpose();
        let key = row.as_ref().and_then(|row| row.as_ref().ok()).map(|(key, _)| key);
        self.note_read(key);
        self.remaining = if key.is_some() { self.remaining - 1 } else { 0 };
        row
    }
}

impl fmt::Debug for Scan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan")
            .field("range", &self.range)
            .field("reverse", &self.reverse)
            .finish_non_exhaustive()
    }
}
