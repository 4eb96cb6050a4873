//! BM25 over the live documents of a whole index.
//!
//! A page starts after the score and key of a hit, so a score must not change by one bit when
//! segments are merged. The statistics are therefore exact integers, and the scores of a query's
//! phrases are added in fixed point, where the order doesn't matter.

use std::ops::AddAssign;

use super::{Plan, Postings};
use crate::postings::Posting;
use crate::{Config, Result};

/// How soon more occurrences stop raising a score.
const K1: f64 = 1.2;

/// How much a long document is marked down.
const B: f64 = 0.75;

const SCALE: f64 = (1u64 << 44) as f64;

#[derive(Clone, Copy)]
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
}

impl Bm25 {
    /// Gathers statistics from all the parts of an index.
    pub(crate) fn new(config: &Config, plan: &Plan, parts: &[Postings<'_>]) -> Result<Self> {
        let docs: u64 = parts.iter().map(|part| part.totals().documents).sum();
        let words: u64 = parts.iter().map(|part| part.totals().words).sum();
        let mut idfs = vec![None; plan.patterns.len()];
        let mut idf = |pattern: usize| -> Result<f64> {
            if let Some(idf) = idfs[pattern] {
                return Ok(idf);
            }
            let with = parts.iter().map(|part| part.frequency(pattern)).sum::<Result<u64>>()?;
            let odds = (docs.saturating_sub(with) as f64 + 0.5) / (with as f64 + 0.5);
            Ok(*idfs[pattern].insert(odds.ln_1p()))
        };
        // A phrase is as rare as its words together, and a word as rare as its stem.
        let ceilings = plan.phrases.iter().map(|phrase| {
            let idf = phrase.slots.iter().map(|slot| idf(slot.patterns[0])).sum::<Result<f64>>()?;
            Ok(idf * (K1 + 1.0) * SCALE)
        });
        Ok(Self {
            ceilings: ceilings.collect::<Result<_>>()?,
            weights: config.fields.iter().map(|field| field.weight.into()).collect(),
            penalty_per_word: K1 * B * docs as f64 / words.max(1) as f64,
        })
    }

    /// Scores a phrase in a document of so many `words`, given its count in each field.
    #[inline]
    pub(super) fn score(&self, phrase: usize, counts: &[Posting], words: u32) -> Score {
        let weighted = |it: &Posting| self.weights[usize::from(it.field)] * f64::from(it.count);
        let count: f64 = match counts {
            [only] => weighted(only),
            _ => counts.iter().map(weighted).sum(),
        };
        let penalty = K1 * (1.0 - B) + self.penalty_per_word * f64::from(words);
        Score((self.ceilings[phrase] * count / (count + penalty)) as i64)
    }
}
