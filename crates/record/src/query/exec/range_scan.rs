//! The stream over spans of one table that share their fixed columns.

use std::collections::VecDeque;

use super::stream::{Context, Cursor, Probe, TableRow};
use crate::error::Result;
use crate::indexing::kinds::value::UniqueValue;
use crate::kv;
use crate::kv::tuple::Packed;
use crate::kv::{Bytes, KeyRange, Subspace};
use crate::query::plan::Span;
use crate::schema::table::{OwnColumns, Table};

/// How many entries are stepped over before it is cheaper to seek, and how many a seek fetches.
const STEPS_BEFORE_SEEK: usize = 3;
const STEPS_BEFORE_REMOTE_SEEK: usize = 255;

/// How many spans share a round trip to a server.
const SPANS_AHEAD: usize = 64;

pub(crate) struct RangeScan<'a> {
    table: &'a Table,
    space: Subspace,
    context: Context<'a>,
    /// Those that are left, in the order of reading.
    spans: VecDeque<Span>,
    fixed: Vec<u8>,
    /// Over the first span.
    scan: Option<kv::Scan<'a>>,
    rows: usize,
    /// How many spans were left after the last that has been prefetched.
    unhinted: usize,
    head: Option<TableRow<'a>>,
}

impl<'a> RangeScan<'a> {
    pub(crate) fn new(table: &'a Table, spans: &[Span], context: Context<'a>, rows: usize) -> Self {
        let fixed = spans.first().map(|span| span.start[..span.fixed].to_vec()).unwrap_or_default();
        let spans = if context.reverse {
            spans.iter().rev().cloned().collect()
        } else {
            spans.to_vec().into()
        };
        Self {
            table,
            space: table.space(&context.state.keys),
            context,
            spans,
            fixed,
            scan: None,
            rows,
            unhinted: usize::MAX,
            head: None,
        }
    }

    pub(crate) fn probe(&mut self, from: &Cursor) -> Result<Probe<'a>> {
        let mut steps = 0;
        let mut has_ended_a_span = false;
        let patience =
            if self.context.tx.is_remote() { STEPS_BEFORE_REMOTE_SEEK } else { STEPS_BEFORE_SEEK };
        loop {
            if let Some(head) = self.head.take().filter(|head| head.cursor(from.reverse) >= *from) {
                self.head = Some(head.clone());
                return Ok(Probe::Found(head));
            }
            if self.scan.is_none() || steps == patience {
                self.catch_up(from);
                let Some(span) = self.spans.front() else { return Ok(Probe::End) };
                let (entrance, _) = edges(span, from.reverse);
                if has_ended_a_span && entrance > *from {
                    return Ok(Probe::NoneBefore(entrance));
                }
                let rows = if self.scan.is_some() { patience + 1 } else { self.rows };
                self.scan = (!span.is_key).then(|| {
                    self.seek(span, from).expecting(self.context.meter.keys_to_fetch(rows))
                });
                steps = 0;
            }
            steps += 1;
            let row = match &mut self.scan {
                Some(scan) => scan.next().transpose()?,
                None => self.look_up()?,
            };
            self.context
                .meter
                .spend(1, row.as_ref().map_or(0, |(key, value)| key.len() + value.len()));
            if row.is_none() || self.scan.is_none() {
                self.scan = None;
                has_ended_a_span = true;
                self.spans.pop_front();
            }
            self.head = row.map(|(key, value)| self.entry(&key, value)).transpose()?;
        }
    }

    /// Drops the spans that lie before `from`, and prefetches the next ones.
    pub(crate) fn catch_up(&mut self, from: &Cursor) {
        while self.spans.pop_front_if(|span| edges(span, from.reverse).1 <= *from).is_some() {}
        if !self.context.tx.is_remote() || self.spans.len() > self.unhinted {
            return;
        }
        for span in self.spans.iter().take(SPANS_AHEAD) {
            let rows = self.context.meter.keys_to_fetch(self.rows);
            if span.is_key {
                self.context.tx.prefetch([self.space.pack(Packed(&span.start))])
            } else {
                drop(self.seek(span, from).expecting(rows).prefetch())
            }
        }
        self.unhinted = self.spans.len().saturating_sub(SPANS_AHEAD);
    }

    fn seek(&self, span: &Span, from: &Cursor) -> kv::Scan<'a> {
        let key = |bytes: &[u8]| self.space.pack(Packed(bytes));
        let mut range = KeyRange::from(key(&span.start)..key(&span.end));
        if let Some(position) = &from.position {
            let target = [&self.fixed[..], position].concat();
            range = match (from.reverse, from.is_past) {
                (true, true) => range.before(&key(&target)),
                (true, false) => range.intersect(..=key(&target)),
                // A unique entry's key stops before the primary key that its position goes on with.
                _ if self.table.is_unique()
                    && let Ok(OwnColumns { len, has_null: false }) =
                        self.table.measure(&target) =>
                {
                    range.intersect(key(&target[..len])..)
                }
                (false, true) => range.after(&key(&target)),
                (false, false) => range.intersect(key(&target)..),
            };
        }
        let scan = self.context.tx.range(range);
        if from.reverse { scan.reverse() } else { scan }
    }

    /// Reads the first span, which is one key. Unlike a scan, that costs the same however often the
    /// key has been written.
    fn look_up(&self) -> Result<Option<(Bytes, Bytes)>> {
        let key = self.spans.front().map(|span| self.space.pack(Packed(&span.start)));
        let Some(key) = key.filter(|key| key.len() <= kv::limits::KEY_BYTES) else {
            return Ok(None);
        };
        Ok(self.context.tx.get(&key)?.map(|value| (key.into(), value)))
    }

    fn entry(&self, key: &Bytes, mut value: Bytes) -> Result<TableRow<'a>> {
        let mut key = key.tail(self.space.prefix().len());
        if self.table.is_unique() && self.table.measure(&key)?.len == key.len() {
            let UniqueValue { owner, covered } = UniqueValue::decode(&value)?;
            key = [&key[..], owner].concat().into();
            value = value.tail(value.len() - covered.len());
        }
        Ok(TableRow { table: self.table, key, fixed: self.fixed.len(), value: Some(value) })
    }
}

/// Returns the cursors at which reading enters a span and leaves it.
fn edges(span: &Span, reverse: bool) -> (Cursor, Cursor) {
    let cursor =
        |key: &[u8]| Cursor { position: Some(key[span.fixed..].into()), is_past: reverse, reverse };
    if reverse {
        (cursor(&span.end), cursor(&span.start))
    } else {
        (cursor(&span.start), cursor(&span.end))
    }
}
