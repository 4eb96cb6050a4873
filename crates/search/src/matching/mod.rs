//! Finding the documents that match a query, in one part of an index.
//!
//! Each step of a [`Plan`] gives a sorted list of documents, and may be told to look only `within`
//! another such list. A conjunction starts with its rarest operand and passes what is left to the
//! next, which reads only the blocks that could hold those documents. So a rare word and a common
//! one cost about as much as the rare one.

mod bm25;
mod impacts;
mod places;
mod plan;
mod planner;
mod source;
mod top;
mod typos;

pub use self::bm25::Statistics;
use self::bm25::weighted;
pub(crate) use self::bm25::{Bm25, Score};
pub(crate) use self::places::Place;
use self::plan::{Near, Step};
pub(crate) use self::plan::{Plan, Slot};
pub(crate) use self::source::Postings;
pub(crate) use self::top::{Rank, Top};
use self::typos::MOST_EDITS;
use crate::postings::{Doc, Posting};
use crate::{Config, Document, Query, Result, limits};

/// The documents to look at, in order, or `None` for all.
type Within<'a> = Option<&'a [Doc]>;

#[derive(Clone, Copy)]
pub(crate) struct Match {
    pub(crate) doc: Doc,
    pub(crate) score: Score,
}

/// The places where a phrase of the plan starts.
pub(crate) struct Starts {
    pub(crate) phrase: usize,
    pub(crate) places: Vec<Place>,
}

pub(crate) struct Matcher<'a> {
    plan: &'a Plan,
    postings: &'a Postings<'a>,
    bm25: Option<&'a Bm25>,
}

impl<'a> Matcher<'a> {
    /// Without `bm25`, every score is zero.
    pub(crate) fn new(plan: &'a Plan, postings: &'a Postings<'a>, bm25: Option<&'a Bm25>) -> Self {
        Self { plan, postings, bm25 }
    }

    /// Returns the live documents that match, in order.
    pub(crate) fn matches(&self) -> Result<Vec<Match>> {
        self.step(&self.plan.root, None)
    }

    /// Returns the occurrences that make a lone document match.
    pub(crate) fn evidence(&self) -> Result<Vec<Starts>> {
        let mut evidence = Vec::new();
        let mut steps = vec![&self.plan.root];
        let mut total = 0;
        while let Some(step) = steps.pop() {
            let known = evidence.len();
            match step {
                &Step::Phrase(phrase) => evidence.push(self.starts(phrase, MOST_EDITS, None)?),
                Step::Near(near) => evidence.extend(self.near(near, None)?),
                Step::All(_) if self.step(step, None)?.is_empty() => {}
                Step::All(parts) | Step::Any(parts) | Step::Best(parts) => steps.extend(parts),
                Step::Not(_) => {}
            }
            total += evidence[known..].iter().map(|starts| starts.places.len()).sum::<usize>();
            limits::check("highlights in a document", total, limits::HIGHLIGHTS)?;
        }
        Ok(evidence)
    }

    fn step(&self, step: &Step, within: Within<'_>) -> Result<Vec<Match>> {
        match step {
            &Step::Phrase(phrase) => self.phrase(phrase, within),
            Step::Near(near) => self.near(near, within)?.iter().try_fold(vec![], |sum, starts| {
                Ok(union(sum, self.scored(starts.phrase, 0, &places::count(&starts.places))?))
            }),
            Step::All(parts) => self.all(parts, within),
            Step::Any(parts) => {
                parts.iter().try_fold(vec![], |sum, part| Ok(union(sum, self.step(part, within)?)))
            }
            Step::Best(parts) => parts.iter().try_fold(vec![], |best, part| {
                Ok(merge(best, self.step(part, within)?, Score::max))
            }),
            Step::Not(inner) => {
                let excluded = Self { bm25: None, ..*self }.step(inner, within)?;
                let mut excluded = excluded.iter().peekable();
                let mut docs = within.map_or_else(|| self.postings.live_docs(), <[Doc]>::to_vec);
                docs.retain(|&doc| excluded.next_if(|it| it.doc == doc).is_none());
                Ok(docs.into_iter().map(|doc| Match { doc, score: Score::ZERO }).collect())
            }
        }
    }

    fn all(&self, parts: &[Step], within: Within<'_>) -> Result<Vec<Match>> {
        let mut parts: Vec<&Step> = parts.iter().collect();
        parts.sort_by_cached_key(|part| self.cost(part));
        let Some((rarest, others)) = parts.split_first() else { return Ok(Vec::new()) };
        let mut matches = self.step(rarest, within)?;
        for part in others {
            if matches.is_empty() {
                break;
            }
            let docs: Vec<Doc> = matches.iter().map(|it| it.doc).collect();
            let mut also = self.step(part, Some(&docs))?.into_iter().peekable();
            matches.retain_mut(|it| {
                let other = also.next_if(|other| other.doc == it.doc);
                other.map(|other| it.score += other.score).is_some()
            });
        }
        Ok(matches)
    }

    /// A document is scored by the occurrences with the fewest edits that it has.
    fn phrase(&self, number: usize, within: Within<'_>) -> Result<Vec<Match>> {
        let mut matches = self.phrase_with(number, 0, within)?;
        for edits in 1..=MOST_EDITS {
            let adds_terms = |slot: &Slot| {
                self.postings.cost(slot.up_to(edits)) > self.postings.cost(slot.up_to(edits - 1))
            };
            if self.plan.phrases[number]
                .slots
                .iter()
                .filter(|slot| slot.patterns.len() > slot.exact)
                .any(adds_terms)
            {
                let mut looser = self.phrase_with(number, edits, within)?;
                looser.retain(|it| {
                    matches.binary_search_by_key(&it.doc, |closer| closer.doc).is_err()
                });
                matches = union(matches, looser);
            }
        }
        Ok(matches)
    }

    fn phrase_with(&self, number: usize, edits: u8, within: Within<'_>) -> Result<Vec<Match>> {
        let phrase = &self.plan.phrases[number];
        let counts = match &*phrase.slots {
            [word] => self.postings.counts(word.up_to(edits), phrase.field, within)?,
            _ => places::count(&self.starts(number, edits, within)?.places),
        };
        self.scored(number, edits, &counts)
    }

    fn starts(&self, number: usize, edits: u8, within: Within<'_>) -> Result<Starts> {
        let phrase = &self.plan.phrases[number];
        if self.phrase_cost(number) == 0 {
            return Ok(Starts { phrase: number, places: Vec::new() });
        }
        let mut slots: Vec<_> = phrase.slots.iter().collect();
        slots.sort_by_cached_key(|slot| self.postings.cost(slot.up_to(edits)));
        let mut starts: Option<Vec<Place>> = None;
        for slot in slots {
            let docs = starts.as_deref().map(places::docs);
            let implied = self.postings.starts(
                slot.up_to(edits),
                slot.offset,
                phrase.field,
                docs.as_deref().or(within),
            )?;
            let common = match starts {
                Some(starts) => places::intersect(&starts, implied),
                None => implied,
            };
            starts = Some(common);
            if starts.as_ref().is_some_and(Vec::is_empty) {
                break;
            }
        }
        Ok(Starts { phrase: number, places: starts.unwrap_or_default() })
    }

    /// Returns the occurrences of each phrase that are near enough to the others.
    fn near(&self, near: &Near, within: Within<'_>) -> Result<Vec<Starts>> {
        let mut rarest_first = near.phrases.clone();
        rarest_first.sort_by_cached_key(|&phrase| self.phrase_cost(phrase));
        let mut found: Vec<Starts> = Vec::new();
        for phrase in rarest_first {
            let docs = found.last().map(|starts| places::docs(&starts.places));
            found.push(self.starts(phrase, 0, docs.as_deref().or(within))?);
        }
        found.sort_by_key(|starts| starts.phrase);
        let mut operands: Vec<_> = found
            .iter_mut()
            .map(|starts| (&mut starts.places, self.plan.phrases[starts.phrase].length))
            .collect();
        if near.ordered {
            places::keep_near_in_order(&mut operands, near.distance);
        } else {
            places::keep_near(&mut operands, near.distance);
        }
        Ok(found)
    }

    /// Turns the counts of a phrase, in order of document and field, into matches.
    fn scored(&self, phrase: usize, edits: u8, counts: &[Posting]) -> Result<Vec<Match>> {
        let mut matches = Vec::with_capacity(counts.len());
        match self.bm25.filter(|_| !self.plan.phrases[phrase].is_free) {
            Some(bm25) => self.postings.each_length(counts, |counts, words| {
                let mut score = bm25.of_count(phrase, weighted(bm25.weights(), counts), words);
                score += bm25.bonus(edits);
                matches.push(Match { doc: counts[0].doc, score });
            })?,
            None => {
                let by_doc = counts.chunk_by(|a, b| a.doc == b.doc);
                matches.extend(by_doc.map(|it| Match { doc: it[0].doc, score: Score::ZERO }));
            }
        }
        Ok(matches)
    }

    /// Returns an upper bound on the number of matches.
    fn cost(&self, step: &Step) -> u64 {
        match step {
            &Step::Phrase(phrase) => self.phrase_cost(phrase),
            Step::Near(near) => least(near.phrases.iter().map(|&it| self.phrase_cost(it))),
            Step::All(parts) => least(parts.iter().map(|part| self.cost(part))),
            Step::Any(parts) | Step::Best(parts) => {
                parts.iter().fold(0, |sum, it| sum.saturating_add(self.cost(it)))
            }
            Step::Not(_) => u64::MAX,
        }
    }

    fn phrase_cost(&self, phrase: usize) -> u64 {
        least(self.plan.phrases[phrase].slots.iter().map(|slot| self.postings.cost(&slot.patterns)))
    }
}

fn least(costs: impl Iterator<Item = u64>) -> u64 {
    costs.min().unwrap_or(0)
}

fn union(left: Vec<Match>, right: Vec<Match>) -> Vec<Match> {
    merge(left, right, |mut sum, more| {
        sum += more;
        sum
    })
}

/// `combine` gives the score of a document that is in both.
fn merge(
    left: Vec<Match>,
    right: Vec<Match>,
    combine: impl Fn(Score, Score) -> Score,
) -> Vec<Match> {
    if left.is_empty() {
        return right;
    }
    let mut both = Vec::with_capacity(left.len() + right.len());
    let mut right = right.into_iter().peekable();
    for mut next in left {
        both.extend(std::iter::from_fn(|| right.next_if(|it| it.doc < next.doc)));
        if let Some(same) = right.next_if(|it| it.doc == next.doc) {
            next.score = combine(next.score, same.score);
        }
        both.push(next);
    }
    both.extend(right);
    both
}

impl Config {
    /// Returns whether an index that held `document` would find it.
    pub fn matches(&self, query: &Query, document: &Document) -> Result<bool> {
        self.check_fingerprint(document.fingerprint())?;
        let plan = Plan::new(self, query)?;
        let postings = Postings::of_documents(&plan, [document.body()])?;
        Ok(!Matcher::new(&plan, &postings, None).matches()?.is_empty())
    }
}
