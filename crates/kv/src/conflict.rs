//! The sets of keys that a transaction read and wrote, and whether two of them meet.

use crate::{Bytes, KeyRange, limits};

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

    #[cfg(feature = "postgres")]
    pub(crate) fn is_key(&self) -> bool {
        self.includes_end && self.start == self.end
    }

    #[cfg(feature = "postgres")]
    pub(crate) fn range(&self) -> KeyRange {
        let end = if self.includes_end { Bytes::after(&self.end) } else { self.end.clone() };
        KeyRange { start: self.start.clone(), end }
    }

    /// Roughly the memory that the span holds.
    pub(crate) fn weight(&self) -> usize {
        size_of::<Self>()
            + self.start.len()
            + if self.ends_are_shared() { 0 } else { self.end.len() }
    }

    fn ends_are_shared(&self) -> bool {
        std::ptr::eq(&*self.start, &*self.end)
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
                kept.end = next.end.clone();
                kept.includes_end = next.includes_end;
            }
            overlaps
        });
        Self(spans)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn spans(&self) -> &[Span] {
        &self.0
    }

    pub(crate) fn into_spans(self) -> Vec<Span> {
        self.0
    }

    /// Returns a set that holds the keys of both, within the limit on conflict ranges.
    pub(crate) fn union(&self, other: &Self) -> Self {
        Self::new([self.spans(), other.spans()].concat()).coarsen(limits::CONFLICT_BYTES)
    }

    /// Joins neighbours, with the keys between them, until the set weighs no more than `weight`.
    pub(crate) fn coarsen(mut self, weight: usize) -> Self {
        while self.0.len() > 1 && self.weight() > weight {
            let join = |pair: &[Span]| Span {
                start: pair[0].start.clone(),
                ..pair[pair.len() - 1].clone()
            };
            self.0 = self.0.chunks(2).map(join).collect();
        }
        self
    }

    pub(crate) fn meets(&self, span: &Span) -> bool {
        span.reaches(&span.start) && self.first_in(span).is_some()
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
        few.0.iter().find_map(|span| many.first_in(span))
    }

    /// Roughly the memory that the set holds.
    pub(crate) fn weight(&self) -> usize {
        self.0.iter().map(Span::weight).sum()
    }

    /// Returns the set's lowest key in a span that isn't empty.
    fn first_in<'a>(&'a self, span: &'a Span) -> Option<&'a Bytes> {
        let candidate = self.0.get(self.0.partition_point(|own| !own.reaches(&span.start)))?;
        span.reaches(&candidate.start).then(|| (&span.start).max(&candidate.start))
    }
}
