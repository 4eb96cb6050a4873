//! A query after analysis: the terms to look up, and what to do with their postings.

use super::typos::Typo;

pub(crate) struct Plan {
    /// No two are the same.
    pub(super) patterns: Vec<Pattern>,
    /// In the order in which the query has them.
    pub(crate) phrases: Vec<Phrase>,
    pub(super) root: Step,
    pub(super) fields: usize,
}

/// Some terms, in their stored form.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Pattern {
    Term(Vec<u8>),
    Prefix(Vec<u8>),
    Typo(Typo),
}

/// One or more words at fixed distances. A stop word leaves a hole between slots.
pub(crate) struct Phrase {
    pub(crate) slots: Vec<Slot>,
    pub(super) length: u32,
    pub(super) field: Option<u8>,
    /// Whether it only completes another, and adds nothing to the score.
    pub(super) is_free: bool,
}

/// A word of a phrase, which any one of its patterns can fill.
pub(crate) struct Slot {
    pub(crate) offset: u32,
    /// The exact ones, and then one for each number of edits.
    pub(super) patterns: Vec<usize>,
    pub(super) exact: usize,
    /// How many of the first patterns say how rare the word is.
    pub(super) telling: usize,
}

pub(super) enum Step {
    Phrase(usize),
    Near(Near),
    All(Vec<Step>),
    Any(Vec<Step>),
    /// Ways to read one phrase, of which the best counts.
    Best(Vec<Step>),
    Not(Box<Step>),
}

pub(super) struct Near {
    pub(super) phrases: Vec<usize>,
    pub(super) distance: u32,
    pub(super) ordered: bool,
}

impl Pattern {
    pub(super) fn accepts(&self, term: &[u8]) -> bool {
        match self {
            Self::Term(ours) => term == ours,
            Self::Prefix(start) => term.starts_with(start),
            Self::Typo(typo) => typo.accepts(term),
        }
    }

    /// Returns where its terms begin in a dictionary, if they follow one another.
    pub(super) fn first(&self) -> Option<&[u8]> {
        match self {
            Self::Term(first) | Self::Prefix(first) => Some(first),
            Self::Typo(_) => None,
        }
    }
}

impl Slot {
    /// Returns the patterns with no more than so many edits.
    pub(super) fn up_to(&self, edits: u8) -> &[usize] {
        &self.patterns[..self.patterns.len().min(self.exact + usize::from(edits))]
    }
}

impl Plan {
    pub(crate) fn looks_for(&self, term: &[u8]) -> bool {
        self.patterns.iter().any(|pattern| pattern.accepts(term))
    }

    pub(crate) fn fills(&self, slot: &Slot, term: &[u8]) -> bool {
        slot.patterns.iter().any(|&pattern| self.patterns[pattern].accepts(term))
    }

    pub(super) fn has_typos(&self) -> bool {
        self.patterns.iter().any(|pattern| matches!(pattern, Pattern::Typo(_)))
    }

    /// Returns the number of the phrase that is the whole plan, if that is exact.
    pub(super) fn only_phrase(&self) -> Option<usize> {
        match self.root {
            Step::Phrase(phrase) if !self.has_typos() => Some(phrase),
            _ => None,
        }
    }

    /// Returns whether the plan is just its first pattern, in any field.
    pub(super) fn is_one_pattern(&self) -> bool {
        let is_plain = |it: &Phrase| {
            it.field.is_none() && matches!(&*it.slots, [word] if word.patterns == [0])
        };
        self.only_phrase().is_some_and(|phrase| is_plain(&self.phrases[phrase]))
    }
}
