//! The documents of a common word in the order of their scores, so that a search can stop at the best.
//!
//! A score rises with the word's count and falls with the document's length, whatever the statistics. So documents
//! that agree in both form a *tier*, and the tiers of each count have a fixed order. The cache keeps them for each segment.
//!
//! Maxima stored with the postings would skip less: among short texts, nearly every block has one of the best scores.

use std::collections::BinaryHeap;
use std::ops::Range;

use super::bm25::{Bm25, Score};
use crate::postings::Doc;

pub(super) struct Impacts {
    /// By tier, and in rising order in each. Dead ones are among them.
    pub(super) docs: Vec<Doc>,
    /// By count, and then by length.
    tiers: Vec<Tier>,
    /// The first tier of each count.
    heads: Vec<u32>,
}

struct Tier {
    /// With the weights of the fields.
    count: f64,
    words: u32,
    docs: Range<u32>,
}

/// One document of the word.
pub(super) struct Impact {
    pub(super) count: f64,
    pub(super) words: u32,
    pub(super) doc: Doc,
}

/// The tiers from the best on, each with its score.
pub(super) struct Descent<'a> {
    impacts: &'a Impacts,
    bm25: &'a Bm25,
    phrase: usize,
    /// The next tier of each count.
    next: BinaryHeap<(Score, usize)>,
}

impl Impacts {
    /// About the most bytes that a document takes.
    pub(super) const BYTES_PER_DOC: u64 = (size_of::<Doc>() + size_of::<Tier>()) as u64;

    pub(super) fn new(mut all: Vec<Impact>) -> Self {
        let tier_of = |it: &Impact| (it.count.to_bits(), it.words);
        all.sort_by_key(tier_of);
        let mut impacts =
            Self { docs: Vec::with_capacity(all.len()), tiers: Vec::new(), heads: Vec::new() };
        for tier in all.chunk_by(|a, b| tier_of(a) == tier_of(b)) {
            let Impact { count, words, .. } = tier[0];
            if impacts.tiers.last().is_none_or(|last| last.count != count) {
                impacts.heads.push(impacts.tiers.len() as u32);
            }
            let start = impacts.docs.len() as u32;
            impacts.docs.extend(tier.iter().map(|it| it.doc));
            impacts.tiers.push(Tier { count, words, docs: start..impacts.docs.len() as u32 });
        }
        impacts.tiers.shrink_to_fit();
        impacts
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.docs) + size_of_val(&*self.tiers) + size_of_val(&*self.heads)
    }

    /// Scores them as if each occurrence of the word were one of `phrase`.
    pub(super) fn descend<'a>(&'a self, bm25: &'a Bm25, phrase: usize) -> Descent<'a> {
        let mut descent = Descent { impacts: self, bm25, phrase, next: BinaryHeap::new() };
        self.heads.iter().for_each(|&head| descent.offer(head as usize));
        descent
    }
}

impl Descent<'_> {
    fn offer(&mut self, at: usize) {
        let Tier { count, words, .. } = self.impacts.tiers[at];
        self.next.push((self.bm25.of_count(self.phrase, count, words), at));
    }
}

impl<'a> Iterator for Descent<'a> {
    type Item = (f32, &'a [Doc]);

    fn next(&mut self) -> Option<Self::Item> {
        let (score, at) = self.next.pop()?;
        let Impacts { tiers, docs, .. } = self.impacts;
        if tiers.get(at + 1).is_some_and(|next| next.count == tiers[at].count) {
            self.offer(at + 1);
        }
        Some((score.to_f32(), &docs[tiers[at].docs.start as usize..tiers[at].docs.end as usize]))
    }
}
