//! What a query will read, and what it will do with each row.

use std::sync::Arc;

use lodger_schema::{Column, Kind};

use super::Predicate;
use super::text::TextMatch;
use super::usable::Usable;
use crate::kv::tuple::Pack;
use crate::model::{Table, TypeModel};
use crate::predicate::ValueSet;
use crate::wire::{Extractor, Projection};

#[derive(Default)]
pub(super) struct Plan<'m> {
    /// Read one after another. No record passes in two of them.
    pub(super) branches: Vec<Branch<'m>>,
    pub(super) reverse: bool,
    /// If the rows must be sorted in memory: the declaration of an index that would spare that.
    pub(super) sort: Option<String>,
    pub(super) usable: Usable,
}

pub(super) struct Branch<'m> {
    pub(super) source: Source<'m>,
    /// One, unless the source is a shared index.
    pub(super) targets: Vec<Target<'m>>,
}

/// Gives entries in the order of their *positions*: the part of the key that ends in the primary key.
#[derive(Clone)]
pub(super) enum Source<'m> {
    Seek(Seek<'m>),
    Text(&'m Table, Arc<TextMatch>),
    /// Of sources whose positions have the same columns.
    Union(Vec<Source<'m>>),
    Intersection(Vec<Source<'m>>),
}

/// Key ranges of one table.
#[derive(Clone)]
pub(super) struct Seek<'m> {
    pub(super) table: &'m Table,
    /// The values of the first columns. All sets but the last are single values.
    pub(super) sets: Vec<ValueSet>,
    /// How many columns are left out of the position. Each combination of their values is read
    /// as a range of its own, and those are merged.
    pub(super) fixed: usize,
    /// Further bounds on whole keys.
    pub(super) from: Option<Vec<u8>>,
    pub(super) until: Option<Vec<u8>>,
}

/// What happens to the entries of one record type.
pub(super) struct Target<'m> {
    pub(super) wanted: Arc<Wanted<'m>>,
    /// What is left of the filter once the source has done its part.
    pub(super) residual: Predicate,
    /// Whether entries tell all that is needed, so that no record is loaded.
    pub(super) is_covered: bool,
}

/// A query, resolved against one record type.
pub(super) struct Wanted<'m> {
    pub(super) record_type: &'m TypeModel,
    pub(super) filter: Predicate,
    pub(super) order: Vec<Column>,
    pub(super) sort_key: Extractor,
    /// The fields that the caller gets, or `None` for all.
    pub(super) output: Option<Projection>,
    pub(super) needs_envelope: bool,
}

/// Keys of a table, from `start`, included, to `end`.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub(super) start: Vec<u8>,
    pub(super) end: Vec<u8>,
    /// How many bytes of them are fixed columns.
    pub(super) fixed: usize,
    /// Whether `start` is the only key that could lie there.
    pub(super) is_key: bool,
}

impl<'m> Seek<'m> {
    pub(super) fn new(table: &'m Table, sets: Vec<ValueSet>, fixed: usize) -> Self {
        Self { table, sets, fixed, from: None, until: None }
    }

    /// Whether one record can have entries at several positions.
    pub(super) fn repeats_records(&self) -> bool {
        let can_vary = |place: usize| !self.sets.get(place).is_some_and(ValueSet::is_one_point);
        (self.fixed..self.table.own_columns)
            .any(|place| self.table.columns[place].term.fans_out() && can_vary(place))
    }

    /// Whether each span is one record, as long as none of its columns is null.
    pub(super) fn is_lookup(&self) -> bool {
        (self.table.index.is_none() || self.table.is(Kind::Unique))
            && self.sets.len() == self.table.seekable_columns()
            && self.sets.iter().all(ValueSet::is_points)
    }

    /// Returns the spans in key order.
    pub(super) fn spans(&self) -> Vec<Span> {
        let mut spans =
            vec![Span { start: Vec::new(), end: vec![0xff], fixed: 0, is_key: self.is_lookup() }];
        for (place, (set, column)) in self.sets.iter().zip(&self.table.columns).enumerate() {
            let mut narrower = Vec::with_capacity(spans.len() * set.intervals().len());
            for span in &spans {
                let first = narrower.len();
                narrower.extend(set.intervals().iter().map(|interval| {
                    let (start, end) = interval.keys(&span.start, column.descending);
                    let fixed = if place < self.fixed { start.len() } else { span.fixed };
                    Span { start, end, fixed, is_key: span.is_key && !interval.is_null() }
                }));
                if column.descending {
                    narrower[first..].reverse();
                }
            }
            spans = narrower;
        }
        for span in &mut spans {
            if let Some(from) = self.from.as_ref().filter(|from| **from > span.start) {
                span.start.clone_from(from);
            }
            if let Some(until) = self.until.as_ref().filter(|until| **until < span.end) {
                span.end.clone_from(until);
            }
        }
        spans.retain(|span| span.start < span.end);
        spans
    }
}

impl<'m> Source<'m> {
    /// Returns the table whose entries come out, if it is always the same one.
    pub(super) fn seek(&self) -> Option<&Seek<'m>> {
        if let Self::Seek(seek) = self { Some(seek) } else { None }
    }
}

/// What gives a position its meaning, for a continuation to be tied to.
impl Pack for Plan<'_> {
    fn pack_into(&self, out: &mut Vec<u8>) {
        (self.reverse, self.sort.is_some()).pack_into(out);
        for branch in &self.branches {
            branch.source.pack_into(out);
            branch.targets.iter().for_each(|target| target.wanted.record_type.id.pack_into(out));
        }
    }
}

impl Pack for Source<'_> {
    fn pack_into(&self, out: &mut Vec<u8>) {
        match self {
            Self::Seek(seek) => (seek.table.id, seek.fixed as u64).pack_into(out),
            Self::Text(_, text) => text.index.id.pack_into(out),
            Self::Union(sources) | Self::Intersection(sources) => sources.pack_into(out),
        }
    }
}
