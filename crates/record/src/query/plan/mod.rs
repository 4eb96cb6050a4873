//! What a query will read, and what it will do with each row.

pub(crate) mod candidates;
pub(crate) mod explain;
pub(crate) mod planner;
pub(crate) mod resolve;
pub(crate) mod text;
pub(crate) mod usable;

use std::sync::Arc;

use lodger_schema::Column;

use self::text::TextMatch;
use self::usable::Usable;
use super::Predicate;
use crate::kv::tuple::Pack;
use crate::record::predicate::ValueSet;
use crate::record::wire::{Extractor, Projection};
use crate::schema::compiled::CompiledType;
use crate::schema::table::Table;

#[derive(Default)]
pub(crate) struct Plan<'m> {
    /// Read one after another. No record passes in two of them.
    pub(crate) branches: Vec<Branch<'m>>,
    pub(crate) reverse: bool,
    /// If the rows must be sorted in memory: the declaration of an index that would spare that.
    pub(crate) sort: Option<String>,
    pub(crate) usable: Usable,
}

pub(crate) struct Branch<'m> {
    pub(crate) source: Source<'m>,
    /// One, unless the source is a shared index.
    pub(crate) targets: Vec<Target<'m>>,
}

/// Gives entries in the order of their *positions*: the part of the key that ends in the primary key.
#[derive(Clone)]
pub(crate) enum Source<'m> {
    Seek(Seek<'m>),
    Text(&'m Table, Arc<dyn TextMatch>),
    /// Of sources whose positions have the same columns.
    Union(Vec<Source<'m>>),
    Intersection(Vec<Source<'m>>),
}

/// Key ranges of one table.
#[derive(Clone)]
pub(crate) struct Seek<'m> {
    pub(crate) table: &'m Table,
    /// The values of the first columns. All sets but the last are single values.
    pub(crate) sets: Vec<ValueSet>,
    /// How many columns are left out of the position. Each combination of their values is read
    /// as a range of its own, and those are merged.
    pub(crate) fixed: usize,
    /// Further bounds on whole keys.
    pub(crate) from: Option<Vec<u8>>,
    pub(crate) until: Option<Vec<u8>>,
}

/// What happens to the entries of one record type.
pub(crate) struct Target<'m> {
    pub(crate) wanted: Arc<Wanted<'m>>,
    /// What is left of the filter once the source has done its part.
    pub(crate) residual: Predicate,
    /// Whether entries tell all that is needed, so that no record is loaded.
    pub(crate) is_covered: bool,
}

/// A query, resolved against one record type.
pub(crate) struct Wanted<'m> {
    pub(crate) record_type: &'m CompiledType,
    pub(crate) filter: Predicate,
    pub(crate) order: Vec<Column>,
    pub(crate) sort_key: Extractor,
    /// The fields that the caller gets, or `None` for all.
    pub(crate) output: Option<Projection>,
    pub(crate) needs_envelope: bool,
}

/// Keys of a table, from `start`, included, to `end`.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub(crate) start: Vec<u8>,
    pub(crate) end: Vec<u8>,
    /// How many bytes of them are fixed columns.
    pub(crate) fixed: usize,
    /// Whether `start` is the only key that could lie there.
    pub(crate) is_key: bool,
}

impl<'m> Seek<'m> {
    pub(crate) fn new(table: &'m Table, sets: Vec<ValueSet>, fixed: usize) -> Self {
        Self { table, sets, fixed, from: None, until: None }
    }

    /// Whether one record can have entries at several positions.
    pub(crate) fn repeats_records(&self) -> bool {
        let can_vary = |place: usize| !self.sets.get(place).is_some_and(ValueSet::is_one_point);
        (self.fixed..self.table.own_columns)
            .any(|place| self.table.columns[place].term.fans_out() && can_vary(place))
    }

    /// Whether each span is one record, as long as none of its columns is null.
    pub(crate) fn is_lookup(&self) -> bool {
        (self.table.index.is_none() || self.table.is_unique())
            && self.sets.len() == self.table.seekable_columns()
            && self.sets.iter().all(ValueSet::is_points)
    }

    /// Returns the spans in key order.
    pub(crate) fn spans(&self) -> Vec<Span> {
        let mut spans =
            vec![Span { start: Vec::new(), end: vec![0xff], fixed: 0, is_key: self.is_lookup() }];
        for (place, (set, column)) in self.sets.iter().zip(&self.table.columns).enumerate() {
            let mut narrower = Vec::with_capacity(spans.len() * set.intervals().len());
            for span in &spans {
                let first = narrower.len();
                narrower.extend(set.intervals().iter().map(|interval| {
                    let std::ops::Range { start, end } =
                        interval.keys(&span.start, column.descending);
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
    pub(crate) fn seek(&self) -> Option<&Seek<'m>> {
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
            Self::Seek(seek) => (seek.table.number(), seek.fixed as u64).pack_into(out),
            Self::Text(_, text) => text.index().id.pack_into(out),
            Self::Union(sources) | Self::Intersection(sources) => sources.pack_into(out),
        }
    }
}
