//! Finding the terms that are an edit or two from a word.
//!
//! An automaton would have to walk thousands of a dictionary's terms, since a typo can be in the first letter.
//! It is quicker to pass over a [`Bag`] of eight bytes for each term of a fitting length, and to compare the few that are left.

use std::sync::Arc;

use crate::analysis::is_plain;
use crate::cache::{self, Item};
use crate::segment::{Segment, Terms};
use crate::{Result, limits};

/// How many letters a word needs for one edit, and for two.
const LETTERS: [usize; 2] = [5, 9];

pub(super) const MOST_EDITS: u8 = LETTERS.len() as u8;

/// So many pages of the dictionary make one lexicon, which has to be small enough for the cache.
const PAGES: u32 = 256;

/// So many bags are tested at once, in vector instructions.
const LANES: usize = 16;

/// The terms that are exactly so many edits from a word, or whose best start is.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Typo {
    word: Vec<char>,
    bag: Bag,
    pub(super) edits: u8,
    is_prefix: bool,
}

/// Roughly which letters a word has, and which it has twice. An edit sets at most one bit, and clears at most one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Bag(u64);

/// Those of some terms of a segment that a typo could stand for, by their number of letters.
pub(super) struct Lexicon(Vec<Shelf>);

#[derive(Clone, Default)]
struct Shelf {
    /// The two halves of each term's bag.
    once: Vec<u32>,
    twice: Vec<u32>,
    /// Where each term ends in `terms`.
    ends: Vec<u32>,
    terms: String,
}

impl Bag {
    fn of(word: &str) -> Self {
        Self(word.chars().fold(0, |bag, c| {
            let once = 1 << (u32::from(c) % 32);
            bag | once | (bag & once) << 32
        }))
    }

    /// Returns whether `other` lacks no more than `edits` of these letters.
    #[inline]
    fn fits_in(self, other: Self, edits: u8) -> bool {
        let drop_one = |bits: u64| bits & bits.wrapping_sub(1);
        let rest = drop_one(self.0 & !other.0);
        (if edits > 1 { drop_one(rest) } else { rest }) == 0
    }
}

impl Typo {
    /// Returns one for each number of edits that the word may have.
    pub(super) fn all_of(word: &str, is_prefix: bool) -> Vec<Self> {
        let is_fit = is_plain(word)
            && word.len() <= limits::PREFIX_BYTES
            && !word.contains(char::is_numeric);
        let letters = if is_fit { word.chars().count() } else { 0 };
        let allowed = (1..).zip(LETTERS).filter(|&(_, least)| letters >= least);
        allowed
            .map(|(edits, _)| Self {
                word: word.chars().collect(),
                bag: Bag::of(word),
                edits,
                is_prefix,
            })
            .collect()
    }

    pub(super) fn accepts(&self, term: &[u8]) -> bool {
        term.len() >= self.shortest()
            && as_word(term).is_some_and(|term| {
                self.may_accept(Bag::of(term)) && self.distance(term) == self.edits
            })
    }

    fn shortest(&self) -> usize {
        self.word.len() - usize::from(self.edits)
    }

    #[inline]
    fn may_accept(&self, bag: Bag) -> bool {
        self.bag.fits_in(bag, self.edits) & (self.is_prefix | bag.fits_in(self.bag, self.edits))
    }

    /// The same test on the first halves of many bags, with no branch.
    #[inline]
    fn may_accept_any(&self, halves: &[u32]) -> bool {
        let ours = self.bag.0 as u32;
        let second_edit = u32::from(self.edits > 1);
        let beyond_edits = |bits: u32| {
            let rest = bits & bits.wrapping_sub(1);
            rest & rest.wrapping_sub(second_edit)
        };
        let unwanted = if self.is_prefix { 0 } else { !ours };
        halves.iter().fold(0, |any, half| {
            any | u32::from(beyond_edits(ours & !half) | beyond_edits(half & unwanted) == 0)
        }) != 0
    }

    /// Returns the optimal string alignment distance, or any number above `edits` if it is more.
    fn distance(&self, term: &str) -> u8 {
        let length = self.word.len();
        // The distances from each start of the word to the term's start, now and one and two letters ago.
        let mut rows = [[0u8; limits::PREFIX_BYTES + 1]; 3];
        let [mut now, mut last, mut earlier] = rows.each_mut();
        (0..).zip(&mut now[..=length]).for_each(|(edits, cell)| *cell = edits);
        let mut best = u8::MAX;
        let mut previous = None;
        for letter in term.chars() {
            (now, last, earlier) = (earlier, now, last);
            now[0] = last[0] + 1;
            for (at, &ours) in self.word.iter().enumerate() {
                let changed = last[at] + u8::from(ours != letter);
                now[at + 1] = changed.min(last[at + 1] + 1).min(now[at] + 1);
                if at > 0 && previous == Some(ours) && self.word[at - 1] == letter {
                    now[at + 1] = now[at + 1].min(earlier[at - 1] + 1);
                }
            }
            previous = Some(letter);
            best = if self.is_prefix { best.min(now[length]) } else { now[length] };
            if now[..=length].iter().all(|&edits| edits > self.edits) {
                break;
            }
        }
        best
    }
}

fn as_word(term: &[u8]) -> Option<&str> {
    str::from_utf8(term).ok().filter(|term| term.len() <= limits::PREFIX_BYTES && is_plain(term))
}

impl Lexicon {
    pub(super) fn all_of(segment: &Segment<'_>) -> Result<Vec<Arc<Self>>> {
        (0..segment.summary.term_pages)
            .step_by(PAGES as usize)
            .map(|first| Self::of(segment, first))
            .collect()
    }

    fn of(segment: &Segment<'_>, first_page: u32) -> Result<Arc<Self>> {
        cache::derived(segment.cached(Item::Lexicon(first_page)), || {
            let mut shelves = Vec::new();
            let mut terms = Terms::from_page(segment, first_page, PAGES)?;
            while let Some(term) = terms.term()
                && terms.page() - first_page < PAGES
            {
                if let Some(word) = as_word(term) {
                    let letters = word.chars().count();
                    shelves.resize(shelves.len().max(letters + 1), Shelf::default());
                    shelves[letters].push(word);
                }
                terms.advance()?;
            }
            let bytes = shelves.iter_mut().map(Shelf::shrink).sum();
            Ok((Self(shelves), bytes))
        })
    }

    pub(super) fn terms_for(&self, typo: &Typo) -> Vec<&str> {
        let lengths = if typo.is_prefix { usize::MAX } else { 2 * usize::from(typo.edits) + 1 };
        let mut found = Vec::new();
        for shelf in self.0.iter().skip(typo.shortest()).take(lengths) {
            let (full, _) = shelf.once.as_chunks::<LANES>();
            let chunks = (0..)
                .zip(full)
                .filter(|(_, halves)| typo.may_accept_any(*halves))
                .map(|(chunk, _)| chunk);
            for start in chunks.chain([full.len()]).map(|chunk| chunk * LANES) {
                let near = (start..shelf.once.len().min(start + LANES))
                    .filter(|&at| typo.may_accept(shelf.bag(at)));
                found.extend(
                    near.map(|at| shelf.term(at)).filter(|term| typo.distance(term) == typo.edits),
                );
            }
        }
        found
    }
}

impl Shelf {
    fn push(&mut self, term: &str) {
        let Bag(bits) = Bag::of(term);
        self.once.push(bits as u32);
        self.twice.push((bits >> 32) as u32);
        self.terms.push_str(term);
        self.ends.push(self.terms.len() as u32);
    }

    fn bag(&self, at: usize) -> Bag {
        Bag(u64::from(self.twice[at]) << 32 | u64::from(self.once[at]))
    }

    fn term(&self, at: usize) -> &str {
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.terms[start as usize..self.ends[at] as usize]
    }

    /// Returns its size.
    fn shrink(&mut self) -> usize {
        [&mut self.once, &mut self.twice, &mut self.ends].into_iter().for_each(Vec::shrink_to_fit);
        self.terms.shrink_to_fit();
        size_of::<Self>() + 3 * size_of_val(&*self.ends) + self.terms.len()
    }
}
