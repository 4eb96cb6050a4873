//! Sets of values, as sorted intervals.
//!
//! Every test on a field becomes one, so negation, merging, evaluation and the choice of key ranges
//! are each written once. Values are compared by their packed form, exactly as an index sorts them.

use std::ops::Bound;
use std::sync::Arc;

use lodger_schema::{Term, Value};

use crate::error::{Error, Result};
use crate::kv::tuple::{Desc, Pack, Packed, pack};
use crate::record::expr::Test;
use crate::record::wire;
use crate::record::wire::Datum;

const NULL: &[u8] = &[0x00];
/// Above every packed value.
const TOP: &[u8] = &[0xff];

/// A place between values: just before one, or just after it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cut {
    pub(crate) value: Vec<u8>,
    pub(crate) is_after: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Interval {
    pub(crate) low: Cut,
    pub(crate) high: Cut,
}

/// Intervals in order, none empty and no two touching.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ValueSet(Arc<[Interval]>);

impl Cut {
    fn before(value: impl Into<Vec<u8>>) -> Self {
        Self { value: value.into(), is_after: false }
    }

    fn after(value: impl Into<Vec<u8>>) -> Self {
        Self { value: value.into(), is_after: true }
    }

    /// Whether it lies beyond all values that aren't null, on either side.
    pub(crate) fn is_open(&self) -> bool {
        self.value == NULL || self.value == TOP
    }

    /// Returns the bound, after `prefix`, that parts the keys on its two sides in a column.
    fn key(&self, prefix: &[u8], descending: bool) -> Vec<u8> {
        let mut key = prefix.to_vec();
        match (self.value == TOP, descending) {
            (true, _) => {}
            (false, true) => Desc(Packed(&self.value)).pack_into(&mut key),
            (false, false) => key.extend(&self.value),
        }
        // No element starts with this byte, so it passes all keys that go on from the value.
        if (self.is_after || self.value == TOP) != descending {
            key.push(0xff);
        }
        key
    }
}

impl Interval {
    pub(crate) fn is_point(&self) -> bool {
        self.low.value == self.high.value
    }

    pub(crate) fn is_null(&self) -> bool {
        self.is_point() && self.low.value == NULL
    }

    pub(crate) fn has_null(&self) -> bool {
        self.low == Cut::before(NULL)
    }

    /// Returns the keys that go on from `prefix` with one of these values.
    pub(crate) fn keys(&self, prefix: &[u8], descending: bool) -> std::ops::Range<Vec<u8>> {
        let (first, last) =
            if descending { (&self.high, &self.low) } else { (&self.low, &self.high) };
        first.key(prefix, descending)..last.key(prefix, descending)
    }
}

impl ValueSet {
    fn new(mut intervals: Vec<Interval>) -> Self {
        intervals.retain(|interval| interval.low < interval.high);
        intervals.sort_unstable();
        intervals.dedup_by(|next, kept| {
            let touches = next.low <= kept.high;
            if touches && next.high > kept.high {
                std::mem::swap(&mut kept.high, &mut next.high);
            }
            touches
        });
        Self(intervals.into())
    }

    fn between(low: Cut, high: Cut) -> Self {
        Self::new(vec![Interval { low, high }])
    }

    pub(crate) fn points<'v>(values: impl IntoIterator<Item = &'v Value>) -> Self {
        let packed = values.into_iter().map(|value| pack(Datum::of(value)));
        Self::new(
            packed
                .map(|value| Interval { low: Cut::before(value.clone()), high: Cut::after(value) })
                .collect(),
        )
    }

    pub(crate) fn not_null() -> Self {
        Self::between(Cut::after(NULL), Cut::before(TOP))
    }

    /// Returns the values for which `test` is true, or else those for which it is false. As in SQL,
    /// a comparison with null is neither. `accept` turns an operand into the field's type.
    pub(crate) fn of(
        test: &Test,
        truth: bool,
        accept: &dyn Fn(Value) -> Result<Value>,
    ) -> Result<Self> {
        let or_rest = |set: Self, truth: bool| {
            if truth { set } else { Self::intersection([set.complement(), Self::not_null()]) }
        };
        Ok(match test {
            Test::Null | Test::NotNull if matches!(test, Test::Null) == truth => {
                Self::points([&Value::Null])
            }
            Test::Null | Test::NotNull => Self::not_null(),
            Test::OneOf(values) | Test::NoneOf(values) => {
                let values: Vec<Value> =
                    values.iter().cloned().map(accept).collect::<Result<_>>()?;
                let wants_members = matches!(test, Test::OneOf(_)) == truth;
                if !wants_members && values.contains(&Value::Null) {
                    return Ok(Self::default());
                }
                or_rest(
                    Self::points(values.iter().filter(|value| **value != Value::Null)),
                    wants_members,
                )
            }
            Test::Range(low, high) => {
                let side = |bound: &Bound<Value>, is_low: bool| {
                    let (Bound::Included(value) | Bound::Excluded(value)) = bound else {
                        return Ok(None);
                    };
                    let value = pack(Datum::of(&accept(value.clone())?));
                    let cut =
                        Cut { value, is_after: matches!(bound, Bound::Excluded(_)) == is_low };
                    Ok::<_, Error>(Some(match is_low == truth {
                        _ if cut.value == NULL => Self::default(),
                        true => Self::between(cut, Cut::before(TOP)),
                        false => Self::between(Cut::after(NULL), cut),
                    }))
                };
                let sides = side(low, true)?.into_iter().chain(side(high, false)?);
                if truth {
                    sides.reduce(|a, b| Self::intersection([a, b])).unwrap_or_else(Self::not_null)
                } else {
                    Self::union(sides)
                }
            }
            Test::StartsWith(prefix) => match accept(prefix.clone())? {
                Value::Null => Self::default(),
                prefix => or_rest(Self::starting_with(&prefix)?, truth),
            },
        })
    }

    /// The same, for values that a caller gives for `term`.
    pub(crate) fn for_term(term: &Term, test: &Test, truth: bool) -> Result<Self> {
        if term.is_collated() && matches!(test, Test::StartsWith(_)) {
            return Err(Error::invalid(format!(
                "{term} can't be tested for a prefix; use fold() or a range"
            )));
        }
        Self::of(test, truth, &|value| wire::operand(term, value))
    }

    fn starting_with(prefix: &Value) -> Result<Self> {
        let end = match prefix {
            Value::String(text) => text.char_indices().rev().find_map(|(at, last)| {
                Some(pack(format!("{}{}", &text[..at], (last..=char::MAX).nth(1)?)))
            }),
            Value::Bytes(bytes) => bytes
                .iter()
                .rposition(|&byte| byte < 0xff)
                .map(|at| pack([&bytes[..at], &[bytes[at] + 1]].concat())),
            other => {
                return Err(Error::invalid(format!(
                    "only strings and bytes have prefixes, but got {other}"
                )));
            }
        };
        Ok(Self::between(
            Cut::before(pack(Datum::of(prefix))),
            Cut::before(end.unwrap_or(TOP.to_vec())),
        ))
    }

    pub(crate) fn union(sets: impl IntoIterator<Item = Self>) -> Self {
        Self::new(sets.into_iter().flat_map(|set| set.0.to_vec()).collect())
    }

    pub(crate) fn intersection(sets: impl IntoIterator<Item = Self>) -> Self {
        Self::union(sets.into_iter().map(|set| set.complement())).complement()
    }

    pub(crate) fn complement(&self) -> Self {
        let lows = std::iter::once(Cut::before(NULL))
            .chain(self.0.iter().map(|interval| interval.high.clone()));
        let highs = self.0.iter().map(|interval| interval.low.clone()).chain([Cut::before(TOP)]);
        Self::new(lows.zip(highs).map(|(low, high)| Interval { low, high }).collect())
    }

    pub(crate) fn contains(&self, value: &[u8]) -> bool {
        let is_below = |cut: &Cut| (&cut.value[..], cut.is_after) <= (value, false);
        self.0
            .get(self.0.partition_point(|interval| is_below(&interval.high)))
            .is_some_and(|interval| is_below(&interval.low))
    }

    pub(crate) fn is_subset_of(&self, other: &Self) -> bool {
        self.0.iter().all(|ours| {
            let around = other.0.get(other.0.partition_point(|theirs| theirs.high < ours.high));
            around.is_some_and(|theirs| theirs.low <= ours.low)
        })
    }

    pub(crate) fn intervals(&self) -> &[Interval] {
        &self.0
    }

    pub(crate) fn is_points(&self) -> bool {
        self.0.iter().all(Interval::is_point)
    }

    pub(crate) fn is_one_point(&self) -> bool {
        matches!(&*self.0, [only] if only.is_point())
    }
}
