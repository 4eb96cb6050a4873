//! The sets of keys that a transaction read and wrote, and whether two of them meet.

use crate::{Bytes, KeyRange};

/// A run of keys. It can include its end, so that a single key or a half-read scan is described by
/// bytes that already exist.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub(crate) start: Bytes,
    pub(crate) end: Bytes,
    pub(crate) includes_end: bool,
}

impl Span {
    pub(crate) fn key(key: Bytes) -> Self {
        Self { start: key.clone(), end: key, includes_end: true }
    }

    /// Whether the span goes on at least as far as `key`.
    fn reaches(&self, key: &Bytes) -> bool {
        if self.includes_end { *key <= self.end } else { *key < self.end }
    }
}

impl From<KeyRange> for Span {
    fn from(range: KeyRange) -> Self {
        Self { start: range.start, end: range.end, includes_end: false }
    }
}

/// Spans that are sorted, disjoint and not empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeySet(Vec<Span>);

impl KeySet {
    pub(crate) fn new(mut spans: Vec<Span>) -> Self {
        spans.retain(|span| span.reaches(&span.start));
        spans.sort_by(|a, b| a.start.cmp(&b.start));
        spans.dedup_by(|next, kept| {
            let overlaps = kept.reaches(&next.start);
            if overlaps && (&next.end, next.includes_end) > (&kept.end, kept.includes_end) {
                (kept.end, kept.includes_end) = (next.end.clone(), next.includes_end);
            }
            overlaps
        });
        Self(spans)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns a key that both sets hold, if there is one.
    pub(crate) fn common_key<'a>(&'a self, other: &'a Self) -> Option<&'a Bytes> {
        // Sets of different tenants, the usual case, are told apart by their ends alone.
        if !self.0.last()?.reaches(&other.0.first()?.start)
            || !other.0.last()?.reaches(&self.0.first()?.start)
        {
            return None;
        }
        let (few, many) = if self.0.len() <= other.0.len() { (self, other) } else { (other, self) };
        few.0.iter().find_map(|span| {
            let candidate =
                many.0.get(many.0.partition_point(|other| !other.reaches(&span.start)))?;
            span.reaches(&candidate.start).then(|| (&span.start).max(&candidate.start))
        })
    }

    /// Roughly the memory that the set holds.
    pub(crate) fn weight(&self) -> usize {
        self.0.iter().map(|span| size_of::<Span>() + span.start.len().max(span.end.len())).sum()
    }
}
