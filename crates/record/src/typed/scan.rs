//! A range of the records or of one index, which a caller names with no planner.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use lodger_schema::Value;

use super::page::{Budget, Continuation};
use super::{AnyRecord, Arg, Columns, Filter, Prefix, Query, Request, value_of, values_of};
use crate::kv::tuple::Pack;
use crate::record::expr::{Name, Test, Values};

/// A walk over the primary key or over a VALUE or UNIQUE index, in its own order.
///
/// `K` is the columns that haven't been narrowed yet. A scan converts into a [`Query`]. A record
/// with several entries in the range comes once, at the first of them in the index's order.
///
/// ```
/// # use lodger::*;
/// # use lodger_notes::{Note, notes};
/// # let (db, store, note) = lodger_notes::setting()?;
/// let page = store.query(Note::RECENT.eq("work").range(0..100).limit(20))?;
/// assert_eq!(page.items, [note]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Scan<R = AnyRecord, K = Vec<Value>> {
    record_type: Option<String>,
    keys: KeyScan,
    types: PhantomData<fn() -> (R, K)>,
}

#[derive(Clone, Debug)]
pub(crate) struct KeyScan {
    /// `None` for the primary key.
    pub(crate) index: Option<Name>,
    pub(crate) equal: Vec<Value>,
    /// On the column after those that are equal.
    pub(crate) next: Option<Test>,
    pub(crate) from: Option<Vec<Value>>,
    pub(crate) until: Option<Vec<Value>>,
    pub(crate) reverse: bool,
}

impl Scan {
    /// Starts a scan of the index with this name.
    pub fn index(name: impl Into<Cow<'static, str>>) -> Self {
        Self::new(Some(name.into()))
    }

    /// Starts a scan by primary key of the record type with this short or full name.
    pub fn records(record_type: impl Into<String>) -> Self {
        Self { record_type: Some(record_type.into()), ..Self::new(None) }
    }
}

impl<R, K> Scan<R, K> {
    pub(crate) const fn declared(index: &'static str) -> Self {
        Self::new(Some(Cow::Borrowed(index)))
    }

    pub(crate) fn of_records() -> Self {
        Self::new(None)
    }

    const fn new(index: Option<Name>) -> Self {
        let keys = KeyScan {
            index,
            equal: Vec::new(),
            next: None,
            from: None,
            until: None,
            reverse: false,
        };
        Self { record_type: None, keys, types: PhantomData }
    }

    /// Goes from the last key to the first.
    pub fn reverse(mut self) -> Self {
        self.keys.reverse = true;
        self
    }

    /// Becomes a query that keeps the records that meet `filter`.
    pub fn filter(self, filter: Filter<R>) -> Query<R> {
        Query::from(self).filter(filter)
    }

    /// Becomes a query whose pages have this many rows.
    pub fn limit(self, rows: usize) -> Query<R> {
        Query::from(self).limit(rows)
    }

    /// Becomes a query that goes on from where an earlier page ended.
    pub fn after(self, continuation: impl Into<Option<Continuation>>) -> Query<R> {
        Query::from(self).after(continuation)
    }

    /// Becomes a query with a limit on its work.
    pub fn budget(self, budget: Budget) -> Query<R> {
        Query::from(self).budget(budget)
    }

    fn narrowed<Rest>(mut self, narrow: impl FnOnce(&mut KeyScan)) -> Scan<R, Rest> {
        narrow(&mut self.keys);
        Scan { record_type: self.record_type, keys: self.keys, types: PhantomData }
    }
}

impl<R, K: Columns> Scan<R, K> {
    /// Fixes the next column. `None` finds the records where it is null.
    pub fn eq(self, value: impl Arg<K::First>) -> Scan<R, K::Rest> {
        self.narrowed(|keys| keys.equal.push(value_of(value)))
    }

    /// Keeps the next column in a range of values, such as `3..=5`, whichever way it sorts.
    pub fn range<A: Arg<K::First> + Clone>(self, range: impl RangeBounds<A>) -> Scan<R, ()> {
        self.narrowed(|keys| keys.next = Some(Test::range(range)))
    }

    /// Keeps the keys whose next column starts with `prefix`.
    pub fn starts_with(self, prefix: impl Arg<K::First>) -> Scan<R, ()>
    where
        K::First: Prefix,
    {
        self.narrowed(|keys| keys.next = Some(Test::StartsWith(value_of(prefix))))
    }

    /// Keeps the keys from `start`, included, to `end`, left out, in the index's own order.
    ///
    /// Each gives all the remaining columns; in a dynamic scan, the first few are enough.
    pub fn between(self, start: impl Arg<K>, end: impl Arg<K>) -> Scan<R, ()> {
        self.narrowed(|keys| {
            (keys.from, keys.until) = (Some(values_of(start)), Some(values_of(end)))
        })
    }

    /// Like [`between`](Self::between), with no end.
    pub fn starting_at(self, start: impl Arg<K>) -> Scan<R, ()> {
        self.narrowed(|keys| keys.from = Some(values_of(start)))
    }

    /// Like [`between`](Self::between), with no start.
    pub fn before(self, end: impl Arg<K>) -> Scan<R, ()> {
        self.narrowed(|keys| keys.until = Some(values_of(end)))
    }
}

impl<R, K> From<Scan<R, K>> for Query<R> {
    fn from(scan: Scan<R, K>) -> Self {
        let request = Request {
            types: scan.record_type.into_iter().collect(),
            scan: Some(scan.keys),
            ..Request::default()
        };
        Self { request, rows: PhantomData }
    }
}

impl Pack for KeyScan {
    fn pack_into(&self, out: &mut Vec<u8>) {
        let from = self.from.as_deref().map(Values);
        let until = self.until.as_deref().map(Values);
        (self.index.as_deref(), Values(&self.equal), &self.next, from, until).pack_into(out);
    }
}
