//! Filters, resolved against one record type.
//!
//! Negations have been pushed into the sets of values, where SQL's nulls are dealt with. What is
//! left is plain two-valued logic.

mod set;

use std::convert::Infallible;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use lodger_schema::{Comparison, Condition, Scalar, Step, Term};

pub(crate) use self::set::{Cut, Interval, ValueSet};
use super::expr::Test;
use super::wire::{Extractor, Fields, KeyFunctions, Projection, any_element};
use crate::error::Result;
use crate::format::version::Version;
use crate::kv::tuple::pack;

/// `T` is a text match, which only a query can have: it needs an index, and an index has a predicate.
#[derive(Clone)]
pub(crate) enum Predicate<T = Infallible> {
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Box<Self>),
    /// Some value of a term is in the set.
    In(Arc<Operand>, ValueSet),
    Exists(Arc<Exists<T>>),
    #[cfg_attr(not(feature = "search"), expect(dead_code, reason = "it takes a text index"))]
    Text(T),
    /// The record's packed version, as bytes, is in the set.
    Version(ValueSet),
}

pub(crate) struct Operand {
    /// Its paths start at the record.
    pub(crate) term: Term,
    /// How many steps of them lead to the list element that is being tested. Zero outside any.
    pub(crate) depth: usize,
    extractor: Extractor,
}

/// Some element of a list meets `inner`. A message that is set counts as a list of one.
pub(crate) struct Exists<T> {
    pub(crate) name: String,
    pub(crate) steps: Vec<Step>,
    pub(crate) depth: usize,
    pub(crate) scalar: Option<Scalar>,
    pub(crate) inner: Predicate<T>,
}

/// How a predicate tries its text match on one record.
pub(crate) trait TextTest {
    fn holds(&self, message: &Fields<'_>) -> Result<bool>;
}

impl TextTest for Infallible {
    fn holds(&self, _: &Fields<'_>) -> Result<bool> {
        match *self {}
    }
}

impl<T: TextTest> Predicate<T> {
    pub(crate) const TRUE: Self = Self::All(Vec::new());
    pub(crate) const FALSE: Self = Self::Any(Vec::new());

    pub(crate) fn is_in(term: Term, depth: usize, set: ValueSet, functions: &KeyFunctions) -> Self {
        if set.intervals().is_empty() {
            return Self::FALSE;
        }
        let extractor = Extractor::within(depth, &[(&term, false)], functions);
        Self::In(Arc::new(Operand { term, depth, extractor }), set)
    }

    /// The `where` of a partial index.
    pub(crate) fn of_conditions(
        conditions: &[Condition],
        functions: &KeyFunctions,
    ) -> Result<Self> {
        let one = |Condition { term, comparison, operand }: &Condition| {
            let operand = operand.clone();
            let test = match comparison {
                Comparison::Equal => Test::OneOf(vec![operand]),
                Comparison::NotEqual => Test::NoneOf(vec![operand]),
                Comparison::Less => Test::Range(Unbounded, Excluded(operand)),
                Comparison::LessOrEqual => Test::Range(Unbounded, Included(operand)),
                Comparison::Greater => Test::Range(Excluded(operand), Unbounded),
                Comparison::GreaterOrEqual => Test::Range(Included(operand), Unbounded),
                Comparison::IsNull => Test::Null,
                Comparison::IsNotNull => Test::NotNull,
            };
            let set = ValueSet::for_term(term, &test, true)?;
            Ok(Self::is_in(term.clone(), 0, set, functions))
        };
        conditions.iter().map(one).collect::<Result<_>>().map(|parts| Self::join(parts, true))
    }

    /// Makes the AND or else the OR of `parts`, flat, with the tests on each term merged into one.
    pub(crate) fn join(parts: Vec<Self>, is_and: bool) -> Self {
        let mut others = Vec::new();
        let mut tests: Vec<(Arc<Operand>, Vec<ValueSet>)> = Vec::new();
        let flat = parts.into_iter().flat_map(|part| match (part, is_and) {
            (Self::All(parts), true) | (Self::Any(parts), false) => parts,
            (part, _) => vec![part],
        });
        for part in flat {
            match part {
                // "Some element is 1" and "some element is 2" needn't be the same element.
                Self::In(operand, set) if !is_and || !operand.fans_out() => {
                    match tests.iter_mut().find(|(known, _)| known.term == operand.term) {
                        Some((_, sets)) => sets.push(set),
                        None => tests.push((operand, vec![set])),
                    }
                }
                part => others.push(part),
            }
        }
        let merged = tests.into_iter().map(|(operand, mut sets)| {
            let set = match sets.len() {
                1 => sets.swap_remove(0),
                _ if is_and => ValueSet::intersection(sets),
                _ => ValueSet::union(sets),
            };
            if set.intervals().is_empty() { Self::FALSE } else { Self::In(operand, set) }
        });
        let mut parts: Vec<Self> = merged.chain(others).collect();
        match parts.iter().position(if is_and { Self::is_false } else { Self::is_true }) {
            Some(decisive) => parts.swap_remove(decisive),
            None if parts.len() == 1 => parts.swap_remove(0),
            None if is_and => Self::All(parts),
            None => Self::Any(parts),
        }
    }

    pub(crate) fn is_true(&self) -> bool {
        matches!(self, Self::All(parts) if parts.is_empty())
    }

    pub(crate) fn is_false(&self) -> bool {
        matches!(self, Self::Any(parts) if parts.is_empty())
    }

    pub(crate) fn conjuncts(&self) -> &[Self] {
        match self {
            Self::All(parts) => parts,
            other => std::slice::from_ref(other),
        }
    }

    /// `message` is the record, or inside [`Exists`] the element.
    pub(crate) fn holds(&self, message: &Fields<'_>, version: Option<Version>) -> Result<bool> {
        let first_that_is = |parts: &[Self], wanted: bool| {
            let mut outcomes = parts.iter().map(|part| part.holds(message, version));
            outcomes
                .find(|outcome| outcome.as_ref().map_or(true, |&holds| holds == wanted))
                .unwrap_or(Ok(!wanted))
        };
        match self {
            Self::All(parts) => first_that_is(parts, false),
            Self::Any(parts) => first_that_is(parts, true),
            Self::Not(inner) => Ok(!inner.holds(message, version)?),
            Self::In(operand, set) => operand.extractor.any(message, |value| set.contains(value)),
            Self::Exists(exists) => {
                let steps = Extractor::steps_from(exists.depth, &exists.steps);
                any_element(message, &steps, exists.scalar.as_ref(), &mut |element| {
                    exists.inner.holds(element, version)
                })
            }
            Self::Text(text) => text.holds(message),
            Self::Version(set) => {
                Ok(version.is_some_and(|version| set.contains(&pack(pack(version)))))
            }
        }
    }

    /// Adds the fields that [`holds`](Self::holds) reads, and returns whether it needs nothing else.
    pub(crate) fn add_inputs(&self, fields: &mut Projection) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => {
                return parts.iter().all(|part| part.add_inputs(fields));
            }
            Self::Not(inner) => return inner.add_inputs(fields),
            Self::In(operand, _) => {
                operand.term.paths.iter().for_each(|path| fields.add(path.steps()))
            }
            Self::Exists(exists) => {
                fields.add(&exists.steps);
                return exists.inner.add_inputs(fields);
            }
            Self::Text(_) | Self::Version(_) => return false,
        }
        true
    }
}

impl Operand {
    /// Whether the message that is being tested can have more than one value, or none.
    pub(crate) fn fans_out(&self) -> bool {
        self.term.paths.iter().any(|path| path.list_steps().len() > self.depth)
    }
}
