use std::marker::PhantomData;
use std::ops::{BitAnd, BitOr, Bound, Not};

use super::Name;
use crate::kv::tuple::Pack;
use crate::lookup::IndexRef;
use crate::wire::Datum;
use crate::{AnyRecord, TextQuery, Value, limits};

/// A condition on a message of type `M`. [Fields](crate::Field) make them.
///
/// Null follows SQL: it meets neither a comparison nor its negation, only a null test. Filters
/// combine by methods, or by `&`, `|` and `!`. The default holds for everything.
#[derive(Debug)]
#[must_use]
pub struct Filter<M = AnyRecord> {
    pub(crate) expr: Expr,
    depth: usize,
    message: PhantomData<fn(M)>,
}

#[derive(Clone, Debug)]
pub(crate) enum Expr {
    All(Vec<Expr>),
    Any(Vec<Expr>),
    Not(Box<Expr>),
    Test(Name, Test),
    /// Holds for the message at a path, or for some element of the list there.
    Within(Name, Box<Expr>),
    Text(IndexRef, TextQuery),
    Zone(String),
    /// Stands for a filter that was dropped as it grew, so that nothing ever recurses that deep.
    TooDeep,
}

#[derive(Clone, Debug)]
pub(crate) enum Test {
    Range(Bound<Value>, Bound<Value>),
    OneOf(Vec<Value>),
    NoneOf(Vec<Value>),
    StartsWith(Value),
    Null,
    NotNull,
}

impl<M> Filter<M> {
    /// Holds if each of `filters` does, or if there are none.
    pub fn all(filters: impl IntoIterator<Item = Self>) -> Self {
        filters.into_iter().fold(Self::default(), Self::and)
    }

    /// Holds if one of `filters` does.
    pub fn any(filters: impl IntoIterator<Item = Self>) -> Self {
        filters.into_iter().fold(Self::new(Expr::Any(Vec::new()), 1), Self::or)
    }

    /// Holds if both do.
    pub fn and(self, other: Self) -> Self {
        self.join(
            other,
            Expr::All,
            |expr| if let Expr::All(parts) = expr { Ok(parts) } else { Err(expr) },
        )
    }

    /// Holds if either does.
    pub fn or(self, other: Self) -> Self {
        self.join(
            other,
            Expr::Any,
            |expr| if let Expr::Any(parts) = expr { Ok(parts) } else { Err(expr) },
        )
    }

    pub(crate) fn new(expr: Expr, depth: usize) -> Self {
        let expr = if depth > limits::FILTER_DEPTH { Expr::TooDeep } else { expr };
        Self { expr, depth, message: PhantomData }
    }

    pub(super) fn within<P>(self, path: Name) -> Filter<P> {
        Filter::new(Expr::Within(path, Box::new(self.expr)), self.depth + 1)
    }

    pub(crate) fn retyped<P>(self) -> Filter<P> {
        Filter::new(self.expr, self.depth)
    }

    /// A chain of one operator stays flat, however it was bracketed.
    fn join(
        self,
        other: Self,
        make: fn(Vec<Expr>) -> Expr,
        parts_of: fn(Expr) -> Result<Vec<Expr>, Expr>,
    ) -> Self {
        let [(mut parts, left), (more, right)] =
            [self, other].map(|filter| match parts_of(filter.expr) {
                Ok(parts) => (parts, filter.depth),
                Err(expr) => (vec![expr], filter.depth + 1),
            });
        parts.extend(more);
        Self::new(make(parts), left.max(right))
    }
}

impl<M> Default for Filter<M> {
    fn default() -> Self {
        Self::new(Expr::All(Vec::new()), 1)
    }
}

impl<M> Clone for Filter<M> {
    fn clone(&self) -> Self {
        Self::new(self.expr.clone(), self.depth)
    }
}

impl<M> BitAnd for Filter<M> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.and(other)
    }
}

impl<M> BitOr for Filter<M> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.or(other)
    }
}

impl<M> Not for Filter<M> {
    type Output = Self;

    fn not(self) -> Self {
        Self::new(Expr::Not(Box::new(self.expr)), self.depth + 1)
    }
}

impl Pack for Expr {
    fn pack_into(&self, out: &mut Vec<u8>) {
        match self {
            Self::All(parts) => (0, parts.len() as u64, parts).pack_into(out),
            Self::Any(parts) => (1, parts.len() as u64, parts).pack_into(out),
            Self::Not(inner) => (2, &**inner).pack_into(out),
            Self::Test(term, test) => (3, &**term, test).pack_into(out),
            Self::Within(path, inner) => (4, &**path, &**inner).pack_into(out),
            Self::Text(index, query) => (5, index, query.to_string()).pack_into(out),
            Self::Zone(zone) => (6, zone).pack_into(out),
            Self::TooDeep => {}
        }
    }
}

impl Pack for Test {
    fn pack_into(&self, out: &mut Vec<u8>) {
        fn bound(bound: &Bound<Value>) -> (Option<bool>, Option<Datum<'_>>) {
            match bound {
                Bound::Included(value) => (Some(true), Some(Datum::of(value))),
                Bound::Excluded(value) => (Some(false), Some(Datum::of(value))),
                Bound::Unbounded => (None, None),
            }
        }
        match self {
            Self::Range(low, high) => (0, bound(low), bound(high)).pack_into(out),
            Self::OneOf(values) => (1, Values(values)).pack_into(out),
            Self::NoneOf(values) => (2, Values(values)).pack_into(out),
            Self::StartsWith(prefix) => (3, Datum::of(prefix)).pack_into(out),
            Self::Null => 4.pack_into(out),
            Self::NotNull => 5.pack_into(out),
        }
    }
}

/// Packs a list of values so that it can be told from any other.
pub(crate) struct Values<'a>(pub(crate) &'a [Value]);

impl Pack for Values<'_> {
    fn pack_into(&self, out: &mut Vec<u8>) {
        (self.0.len() as u64).pack_into(out);
        self.0.iter().for_each(|value| Datum::of(value).pack_into(out));
    }
}
