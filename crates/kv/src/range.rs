//! A range of keys, from its start up to but not including its end.

use std::ops::{Bound, Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use crate::{Bytes, limits};

/// The keys from `start`, included, to `end`, left out.
///
/// Rust's ranges over bytes and a [`Subspace`](crate::Subspace) convert into it. It never reaches
/// the reserved keys, and one that ends before it starts is empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KeyRange {
    pub(crate) start: Bytes,
    pub(crate) end: Bytes,
}

impl KeyRange {
    /// Makes the range between two bounds.
    pub fn new(start: Bound<&[u8]>, end: Bound<&[u8]>) -> Self {
        // One byte more than the longest key tells any key from a bound, however long the bound is.
        fn clamp(bound: &[u8]) -> &[u8] {
            limits::SYSTEM.min(&bound[..bound.len().min(limits::KEY_BYTES + 1)])
        }
        let start = match start {
            Bound::Included(key) => clamp(key).into(),
            Bound::Excluded(key) => Bytes::after(clamp(key)),
            Bound::Unbounded => Bytes::default(),
        };
        let end = match end {
            Bound::Included(key) if key < limits::SYSTEM => Bytes::after(clamp(key)),
            Bound::Excluded(key) => clamp(key).into(),
            _ => limits::SYSTEM.into(),
        };
        Self { start, end }
    }

    /// Makes the range that holds only `key`.
    pub fn key(key: impl AsRef<[u8]>) -> Self {
        (key.as_ref()..=key.as_ref()).into()
    }

    /// Makes the range of keys whose bytes start with `prefix`.
    ///
    /// For keys that extend a packed tuple, use [`Subspace::range`](crate::Subspace::range): the
    /// bytes of a packed `"a"` also start a packed `"a\0b"`.
    pub fn starting_with(prefix: impl AsRef<[u8]>) -> Self {
        let prefix = prefix.as_ref();
        let Some(last) = prefix.iter().rposition(|&byte| byte != 0xff) else {
            return (prefix..).into();
        };
        let end = Bytes::concat(&prefix[..last], &[prefix[last] + 1]);
        (prefix..&*end).into()
    }

    /// Returns the lowest key that the range could hold.
    pub fn start(&self) -> &[u8] {
        &self.start
    }

    /// Returns the first key past the range.
    pub fn end(&self) -> &[u8] {
        &self.end
    }

    /// Returns whether the range can hold no key.
    pub fn is_empty(&self) -> bool {
        self.start >= self.end
    }

    /// Returns whether `key` lies in the range.
    pub fn contains(&self, key: &[u8]) -> bool {
        self.start() <= key && key < self.end()
    }

    /// Returns the keys that lie in both ranges.
    #[must_use]
    pub fn intersect(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    /// Returns the part of the range that sorts after `key`.
    #[must_use]
    pub fn after(self, key: &[u8]) -> Self {
        self.intersect(Self::new(Bound::Excluded(key), Bound::Unbounded))
    }

    /// Returns the part of the range that sorts before `key`.
    #[must_use]
    pub fn before(self, key: &[u8]) -> Self {
        self.intersect(..key)
    }
}

macro_rules! from_std_ranges {
    ($($range:ident),*) => {$(
        impl<K: AsRef<[u8]>> From<$range<K>> for KeyRange {
            fn from(range: $range<K>) -> Self {
                use std::ops::RangeBounds;
                Self::new(range.start_bound().map(K::as_ref), range.end_bound().map(K::as_ref))
            }
        }
    )*};
}

from_std_ranges!(Range, RangeFrom, RangeInclusive, RangeTo, RangeToInclusive);

impl From<RangeFull> for KeyRange {
    fn from(_: RangeFull) -> Self {
        Self::new(Bound::Unbounded, Bound::Unbounded)
    }
}
