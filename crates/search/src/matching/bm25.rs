//! BM25 over the live documents of a whole index.
//!
//! A page starts after the score and key of a hit, so a score must not change by one bit when
//! segments are merged. The statistics are therefore exact integers, and the scores of a query's
//! phrases are added in fixed point, where the order doesn't matter. Writes do change the
//! statistics, so later pages are scored by those of the first.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use super::typos::MOST_EDITS;
use super::{Plan, Postings};
use crate::postings::Posting;
use crate::{Config, Result};

/// How soon more occurrences stop raising a score.
const K1: f64 = 1.2;

/// How much a long document is marked down.
const B: f64 = 0.75;

const SCALE: f64 = (1u64 << 44) as f64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Score(i64);

impl Score {
    pub(super) const ZERO: Self = Self(0);

    pub(crate) fn to_f32(self) -> f32 {
        (self.0 as f64 / SCALE) as f32
    }
}

impl AddAssign for Score {
    fn add_assign(&mut self, other: Self) {
        self.0 = self.0.saturating_add(other.0);
    }
}

pub(crate) struct Bm25 {
    /// For each phrase, the score that more and more occurrences would approach.
    ceilings: Vec<f64>,
    weights: Vec<f64>,
    penalty_per_word: f64,
    /// What each edit that a phrase doesn't need is worth. With typos, that is more than all else together.
    exactness: i64,
}

/// What an index held when a search was first scored.
///
/// It is the number of documents, their number of words, the bits of each field's weight, and for each
/// word of the query the number of documents that have it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Statistics(pub Vec<u64>);

impl Statistics {
    /// Counts in all the parts of an index.
    pub(crate) fn gather(config: &Config, plan: &Plan, parts: &[Postings<'_>]) -> Result<Self> {
        let docs = parts.iter().map(|part| part.totals().documents).sum();
        let words = parts.iter().map(|part| part.totals().words).sum();
        let mut counts = vec![docs, words];
        counts.extend(config.fields.iter().map(|field| u64::from(field.weight.to_bits())));
        let weights = Vec::from_iter(config.fields.iter().map(|field| f64::from(field.weight)));
        let mut known = BTreeMap::new();
        for slot in plan.phrases.iter().flat_map(|phrase| &phrase.slots) {
            let telling = &slot.patterns[..slot.telling];
            let count =
                || parts.iter().map(|part| part.frequency(telling, &weights)).sum::<Result<u64>>();
            let with = known.get(telling).copied().map_or_else(count, Ok)?;
            known.insert(telling, with);
            counts.push(with);
        }
        Ok(Self(counts))
    }
}

impl Bm25 {
    /// Returns `None` if the statistics are those of another query.
    pub(crate) fn new(plan: &Plan, statistics: &Statistics) -> Option<Self> {
        let (&[docs, words], mut rest) = statistics.0.split_first_chunk()?;
        let weights = rest.split_off(..plan.fields)?;
        let idf =
            |&with: &u64| ((docs.saturating_sub(with) as f64 + 0.5) / (with as f64 + 0.5)).ln_1p();
        // A phrase is as rare as its words together.
        let ceilings = plan.phrases.iter().map(|phrase| {
            let idf: f64 = rest.split_off(..phrase.slots.len())?.iter().map(idf).sum();
            Some(idf * (K1 + 1.0) * SCALE)
        });
        let ceilings: Vec<f64> = ceilings.collect::<Option<_>>()?;
        Some(Self {
            exactness: if plan.has_typos() { ceilings.iter().sum::<f64>() as i64 } else { 0 },
            ceilings,
            weights: weights.iter().map(|&bits| f32::from_bits(bits as u32).into()).collect(),
            penalty_per_word: K1 * B * docs as f64 / words.max(1) as f64,
        })
    }

    pub(super) fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// Scores a phrase in a document of so many `words`, given its [`weighted`] count.
    #[inline]
    pub(super) fn of_count(&self, phrase: usize, count: f64, words: u32) -> Score {
        let penalty = K1 * (1.0 - B) + self.penalty_per_word * f64::from(words);
        Score((self.ceilings[phrase] * count / (count + penalty)) as i64)
    }

    #[inline]
    pub(super) fn bonus(&self, edits: u8) -> Score {
        Score(self.exactness.saturating_mul((MOST_EDITS - edits).into()))
    }
}

/// Adds up one document's counts in each field.
#[inline]
pub(super) fn weighted(weights: &[f64], counts: &[Posting]) -> f64 {
    let weighted = |it: &Posting| weights[usize::from(it.field)] * f64::from(it.count);
    match counts {
        [only] => weighted(only),
        _ => counts.iter().map(weighted).sum(),
    }
}
