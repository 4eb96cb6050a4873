//! Conditions on records of one type, and how they are joined.

use std::marker::PhantomData;
use std::ops::{BitAnd, BitOr, Not};

use super::AnyRecord;
use crate::limits;
use crate::record::expr::{Expr, Name};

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
