//! What every cursor has in common: pages, continuations and budgets.

use std::cell::Cell;
use std::time::{Duration, Instant};

use lodger_schema::Value;

use crate::format::token::token_type;

/// One call's part of a result.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Page<T> {
    /// The rows. There may be none although more follow, if a budget ran out.
    pub items: Vec<T>,
    /// Where to go on, or `None` on the last page.
    pub next: Option<Continuation>,
    /// Why the page ends where it does.
    pub stop: Stop,
    /// What a search has been asked to count, in that order. Any other page has none.
    pub facets: Vec<Facet>,
}

/// How many of a search's hits, on all its pages, have each value of a field.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Facet {
    /// The field, as it was named.
    pub field: String,
    /// The most frequent value first, and equally frequent ones in their own order.
    pub counts: Vec<(Value, u64)>,
}

/// Why a [`Page`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The result has no more rows.
    End,
    /// The page has as many rows as its `limit` asked for.
    Limit,
    /// The [budget](Budget::keys) for keys ran out.
    Keys,
    /// The [budget](Budget::bytes) for bytes ran out.
    Bytes,
    /// The [budget](Budget::time) for time ran out.
    Time,
}

token_type! {
    /// The place where a [`Page`] ended. Any process can go on from it, with the same store and query.
    Continuation
}

/// The most work that one call may do. A page that runs out ends early, with a continuation.
///
/// A call always takes at least one step, so it can overshoot by one record, or by one key for
/// each index range that it merges. If it needs an index that is still being built, it first spends up
/// to as much on that build, and fails with `IndexUnavailable` if that isn't enough.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Budget {
    keys: Option<u64>,
    bytes: Option<u64>,
    time: Option<Duration>,
}

impl Budget {
    /// Starts with no limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits the index entries and records that are read, whether they match or not.
    pub fn keys(self, keys: u64) -> Self {
        Self { keys: Some(keys), ..self }
    }

    /// Limits the bytes of those entries and records.
    pub fn bytes(self, bytes: u64) -> Self {
        Self { bytes: Some(bytes), ..self }
    }

    /// Limits the time.
    pub fn time(self, time: Duration) -> Self {
        Self { time: Some(time), ..self }
    }

    /// Returns the same, with no more time than this.
    pub(crate) fn within(self, most: Duration) -> Self {
        self.time(self.time.map_or(most, |time| time.min(most)))
    }
}

/// A budget while it is being spent.
pub(crate) struct Meter {
    budget: Budget,
    deadline: Option<Instant>,
    keys: Cell<u64>,
    bytes: Cell<u64>,
    largest_record: Cell<Option<u64>>,
}

impl Meter {
    /// The most records that one request loads.
    const BATCH: usize = 128;

    pub(crate) fn new(budget: Budget) -> Self {
        let deadline = budget.time.and_then(|time| Instant::now().checked_add(time));
        Self {
            budget,
            deadline,
            keys: Cell::new(0),
            bytes: Cell::new(0),
            largest_record: Cell::new(None),
        }
    }

    pub(crate) fn spend(&self, keys: u64, bytes: usize) {
        self.keys.update(|spent| spent + keys);
        self.bytes.update(|spent| spent + bytes as u64);
    }

    /// Counts the bytes of a record whose key was counted when it was chosen for a batch.
    pub(crate) fn loaded(&self, bytes: usize) {
        self.spend(0, bytes);
        self.largest_record.update(|largest| largest.max(Some(bytes as u64)));
    }

    pub(crate) fn exhausted(&self) -> Option<Stop> {
        if self.budget.keys.is_some_and(|keys| self.keys.get() >= keys) {
            Some(Stop::Keys)
        } else if self.budget.bytes.is_some_and(|bytes| self.bytes.get() >= bytes) {
            Some(Stop::Bytes)
        } else {
            self.deadline.filter(|&deadline| Instant::now() >= deadline).map(|_| Stop::Time)
        }
    }

    /// How many of `wanted` keys to ask the engine for at once.
    pub(crate) fn keys_to_fetch(&self, wanted: usize) -> usize {
        let left = self.budget.keys.map_or(u64::MAX, |keys| keys.saturating_sub(self.keys.get()));
        (wanted as u64).min(left).clamp(1, 1024) as usize
    }

    /// How many of `wanted` records to load at once. Their size isn't known until they are loaded,
    /// so under a budget for bytes we go by the largest so far.
    pub(crate) fn records_to_load(&self, wanted: usize) -> usize {
        let fit = match (self.budget.bytes, self.largest_record.get()) {
            (None, _) => u64::MAX,
            (Some(_), None) => 1,
            (Some(bytes), Some(largest)) => {
                (bytes.saturating_sub(self.bytes.get()) / largest.max(1)).min(self.keys.get())
            }
        };
        (self.keys_to_fetch(wanted) as u64).min(fit).clamp(1, Self::BATCH as u64) as usize
    }
}

/// The part of a request that says which page is wanted.
#[derive(Clone, Debug, Default)]
pub(crate) struct Paging {
    pub(crate) limit: Option<usize>,
    pub(crate) after: Option<Continuation>,
    pub(crate) budget: Budget,
}

impl Paging {
    pub(crate) fn rows(&self) -> usize {
        self.limit.unwrap_or(usize::MAX)
    }
}

impl<T> Page<T> {
    pub(crate) fn last(items: Vec<T>) -> Self {
        Self { items, next: None, stop: Stop::End, facets: Vec::new() }
    }
}

impl<T> IntoIterator for Page<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

/// Defines `limit`, `after` and `budget` on a request with a [`Paging`] at the given field.
macro_rules! paging_methods {
    ($($field:ident).+) => {
        /// Ends the page after this many rows. Without it, one page holds the whole result.
        pub fn limit(mut self, rows: usize) -> Self {
            self.$($field).+.limit = Some(rows);
            self
        }

        /// Goes on from where an earlier page ended. `None` starts at the beginning.
        pub fn after(mut self, continuation: impl Into<Option<$crate::typed::page::Continuation>>) -> Self {
            self.$($field).+.after = continuation.into();
            self
        }

        /// Limits the work that the call may do.
        pub fn budget(mut self, budget: $crate::typed::page::Budget) -> Self {
            self.$($field).+.budget = budget;
            self
        }
    };
}

pub(crate) use paging_methods;
