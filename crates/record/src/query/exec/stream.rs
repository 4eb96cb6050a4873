//! Sources while they are being read.
//!
//! A stream answers one question: what is the first entry at or after this [`Cursor`]? It may answer
//! "none before there" instead, with a cursor further on. So every step is short and makes progress,
//! and however sources are nested, one cursor is all that a continuation has to keep.

use std::cmp::{Ordering, Reverse};
use std::collections::{BinaryHeap, VecDeque};

use super::range_scan::RangeScan;
use crate::error::Result;
use crate::kv;
use crate::kv::Bytes;
use crate::query::plan::Source;
use crate::query::plan::text::TextMatch;
use crate::schema::table::Table;
use crate::store::state::StoreState;
use crate::typed::page::Meter;

/// What all streams of one call share.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) tx: &'a kv::Transaction,
    pub(crate) state: &'a StoreState,
    pub(crate) meter: &'a Meter,
    pub(crate) reverse: bool,
}

/// A place in a stream: at a position, or just past it. Cursors sort in the order of reading.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cursor {
    /// `None` at the start.
    pub(crate) position: Option<Bytes>,
    pub(crate) is_past: bool,
    pub(crate) reverse: bool,
}

#[derive(Clone)]
pub(crate) struct TableRow<'a> {
    pub(crate) table: &'a Table,
    /// The table's columns, with the type id before the primary key if it is shared.
    pub(crate) key: Bytes,
    /// Where the position starts in the key.
    pub(crate) fixed: usize,
    /// The stored record, or an index's covered fields. `None` from a text index.
    pub(crate) value: Option<Bytes>,
}

#[derive(Clone)]
pub(crate) enum Probe<'a> {
    Found(TableRow<'a>),
    NoneBefore(Cursor),
    End,
}

pub(crate) enum Stream<'a> {
    RangeScan(Box<RangeScan<'a>>),
    Text(TextStream<'a>),
    /// The streams, what each last answered, and those that haven't ended by the cursor of that answer.
    Union(Vec<(Stream<'a>, Option<TableRow<'a>>)>, BinaryHeap<Reverse<(Cursor, usize)>>),
    Intersection(Vec<Stream<'a>>),
}

impl Context<'_> {
    /// Divides the rows that are wanted among streams. Any one may give them all, and on a server
    /// too many cost less than another round trip.
    fn share(self, rows: usize, streams: usize) -> usize {
        let least = if self.tx.is_remote() { rows.min(2048 / streams.max(1)) } else { 0 };
        rows.div_ceil(streams.max(1)).max(least)
    }
}

impl Cursor {
    pub(crate) fn start(reverse: bool) -> Self {
        Self { position: None, is_past: false, reverse }
    }
}

impl Ord for Cursor {
    fn cmp(&self, other: &Self) -> Ordering {
        let order = match (&self.position, &other.position) {
            (Some(ours), Some(theirs)) if self.reverse => theirs.cmp(ours),
            (ours, theirs) => ours.cmp(theirs),
        };
        order.then(self.is_past.cmp(&other.is_past))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl TableRow<'_> {
    pub(crate) fn cursor(&self, reverse: bool) -> Cursor {
        Cursor { position: Some(self.key.tail(self.fixed)), is_past: false, reverse }
    }
}

impl<'a> Stream<'a> {
    /// `rows` is how many entries will probably be taken.
    pub(crate) fn open(source: &'a Source<'a>, context: Context<'a>, rows: usize) -> Self {
        match source {
            Source::Seek(seek) => {
                let spans = seek.spans();
                let scans = spans.chunk_by(|a, b| a.start[..a.fixed] == b.start[..b.fixed]);
                let rows = context.share(rows, scans.clone().count());
                Self::union(
                    scans
                        .map(|spans| {
                            Self::RangeScan(Box::new(RangeScan::new(
                                seek.table, spans, context, rows,
                            )))
                        })
                        .collect(),
                    context,
                )
            }
            Source::Text(table, text) => Self::Text(TextStream {
                table,
                text: &**text,
                context,
                hits: VecDeque::new(),
                has_more: true,
                batch: rows.max(256),
            }),
            Source::Union(sources) => {
                let rows = context.share(rows, sources.len());
                Self::union(
                    sources.iter().map(|source| Self::open(source, context, rows)).collect(),
                    context,
                )
            }
            Source::Intersection(sources) => {
                let rows = if context.tx.is_remote() { 256 } else { rows.min(4) };
                Self::Intersection(sources.iter().map(|it| Self::open(it, context, rows)).collect())
            }
        }
    }

    /// Lets all range scans share their first round trip.
    pub(crate) fn prefetch(&mut self, from: &Cursor) {
        match self {
            Self::RangeScan(scan) => scan.catch_up(from),
            Self::Text(_) => {}
            Self::Union(streams, _) => streams.iter_mut().for_each(|(it, _)| it.prefetch(from)),
            Self::Intersection(streams) => streams.iter_mut().for_each(|it| it.prefetch(from)),
        }
    }

    fn union(mut streams: Vec<Self>, context: Context<'a>) -> Self {
        if streams.len() == 1 {
            return streams.swap_remove(0);
        }
        let waiting = (0..streams.len())
            .map(|place| Reverse((Cursor::start(context.reverse), place)))
            .collect();
        Self::Union(streams.into_iter().map(|stream| (stream, None)).collect(), waiting)
    }

    /// `from` never moves back. A cursor that comes back lies beyond it.
    pub(crate) fn probe(&mut self, from: &Cursor) -> Result<Probe<'a>> {
        match self {
            Self::RangeScan(scan) => scan.probe(from),
            Self::Text(text) => text.probe(from),
            Self::Union(streams, waiting) => loop {
                let Some(Reverse((cursor, place))) = waiting.peek() else { return Ok(Probe::End) };
                let (place, (stream, found)) = (*place, &mut streams[*place]);
                match found {
                    Some(entry) if cursor >= from => return Ok(Probe::Found(entry.clone())),
                    None if cursor > from => return Ok(Probe::NoneBefore(cursor.clone())),
                    _ => drop(waiting.pop()),
                }
                let (cursor, entry) = match stream.probe(from)? {
                    Probe::Found(entry) => (entry.cursor(from.reverse), Some(entry)),
                    Probe::NoneBefore(cursor) => (cursor, None),
                    Probe::End => continue,
                };
                *found = entry;
                waiting.push(Reverse((cursor, place)));
            },
            // Each stream leaps to where the one before it landed.
            Self::Intersection(streams) => {
                let mut agreed: Option<(Cursor, TableRow<'a>)> = None;
                for stream in streams {
                    let entry =
                        match stream.probe(agreed.as_ref().map_or(from, |(cursor, _)| cursor))? {
                            Probe::Found(entry) => entry,
                            other => return Ok(other),
                        };
                    let cursor = entry.cursor(from.reverse);
                    match &agreed {
                        Some((earlier, _)) if *earlier != cursor => {
                            return Ok(Probe::NoneBefore(cursor));
                        }
                        Some(_) if entry.table.index.is_some() || entry.value.is_none() => {}
                        _ => agreed = Some((cursor, entry)),
                    }
                }
                Ok(agreed.map_or(Probe::End, |(_, entry)| Probe::Found(entry)))
            }
        }
    }
}

/// The hits of a text search by primary key. The search only goes up, so in reverse it is read whole.
pub(crate) struct TextStream<'a> {
    table: &'a Table,
    text: &'a dyn TextMatch,
    context: Context<'a>,
    hits: VecDeque<Vec<u8>>,
    has_more: bool,
    batch: usize,
}

impl<'a> TextStream<'a> {
    fn probe(&mut self, from: &Cursor) -> Result<Probe<'a>> {
        let mut passed = None;
        loop {
            while let Some(hit) = self.hits.front() {
                let entry =
                    TableRow { table: self.table, key: hit[..].into(), fixed: 0, value: None };
                if entry.cursor(from.reverse) >= *from {
                    self.context.meter.spend(1, hit.len());
                    return Ok(Probe::Found(entry));
                }
                passed = self.hits.pop_front();
            }
            if !self.has_more {
                return Ok(Probe::End);
            }
            let near = from.position.as_deref().filter(|_| !from.reverse).map(just_below);
            self.fetch(passed.take().max(near))?;
        }
    }

    fn fetch(&mut self, after: Option<Vec<u8>>) -> Result<()> {
        let Context { tx, state, reverse, .. } = self.context;
        let limit = if reverse { usize::MAX } else { self.batch };
        let found = self.text.hits(tx, state.index_context(), after, limit)?;
        self.hits = found.keys.into();
        self.has_more = found.more;
        self.batch = self.batch.saturating_mul(4);
        if reverse {
            self.hits.make_contiguous().reverse();
        }
        Ok(())
    }
}

/// Returns bytes below `key`, with few keys in between if any.
fn just_below(key: &[u8]) -> Vec<u8> {
    match key.split_last() {
        Some((&last, front)) if last > 0 => [front, &[last - 1, 0xff]].concat(),
        _ => key[..key.len().saturating_sub(1)].to_vec(),
    }
}
