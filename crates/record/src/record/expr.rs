//! Filters as a caller wrote them: names and values, with no schema yet.

use std::borrow::Cow;
use std::ops::Bound;

use lodger_schema::Value;

use super::wire::Datum;
use crate::kv::tuple::Pack;

pub(crate) type Name = Cow<'static, str>;

/// The term that stands for a record's version.
pub(crate) const VERSION: &str = "version()";

#[derive(Clone, Debug)]
pub(crate) enum Expr {
    All(Vec<Expr>),
    Any(Vec<Expr>),
    Not(Box<Expr>),
    Test(Name, Test),
    /// Holds for the message at a path, or for some element of the list there.
    Within(Name, Box<Expr>),
    #[cfg(feature = "search")]
    #[cfg(feature = "search")]
    Text(IndexRef, lodger_search::Query),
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

/// An index by name, and one of its groups.
#[derive(Clone, Debug)]
pub(crate) struct IndexRef {
    pub(crate) name: Name,
    pub(crate) group: Vec<Value>,
}

impl IndexRef {
    pub(crate) const fn declared(name: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), group: Vec::new() }
    }

    pub(crate) fn named(name: impl Into<Name>) -> Self {
        Self { name: name.into(), group: Vec::new() }
    }

    pub(crate) fn in_group(self, group: Vec<Value>) -> Self {
        Self { group, ..self }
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
            #[cfg(feature = "search")]
            #[cfg(feature = "search")]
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

impl Pack for IndexRef {
    fn pack_into(&self, out: &mut Vec<u8>) {
        (&*self.name, Values(&self.group)).pack_into(out);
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
