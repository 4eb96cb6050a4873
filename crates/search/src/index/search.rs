//! Matching each part of an index, and making one page of the results.

use lodger_kv::Transaction;

use super::Index;
use super::log::Change;
use super::view::{Overlaid, View};
use crate::matching::{Bm25, Matcher, Plan, Postings, Rank, Statistics, Top};
use crate::postings::Doc;
use crate::segment::{Keys, SEGMENT_DOCS};
use crate::{Error, ErrorKind, Query, Result, limits};

/// The order of hits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Order {
    /// The highest BM25 score first, and equal scores by key.
    #[default]
    Relevance,
    /// By the bytes of the key. Nothing is scored.
    Key,
}

/// A document that matched.
#[derive(Clone, Debug, PartialEq)]
pub struct Hit {
    /// The key that it was put under.
    pub key: Vec<u8>,
    /// Its BM25 score, or zero in [`Order::Key`].
    pub score: f32,
}

/// A page of hits.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hits {
    /// The hits, in the order that was asked for.
    pub hits: Vec<Hit>,
    /// Whether more hits follow these.
    pub more: bool,
    /// What they were scored by.
    pub statistics: Statistics,
}

/// Where an earlier page has ended.
#[derive(Clone, Copy, Debug)]
pub struct After<'a> {
    /// Its last hit.
    pub hit: &'a Hit,
    /// Its statistics, so that a document which hasn't changed keeps its score. With `None`, the
    /// index is counted again.
    pub statistics: Option<&'a Statistics>,
}

impl Index<'_> {
    /// Returns up to `limit` hits, from the start or `after` the last hit of a page.
    ///
    /// It sees the transaction's own writes, and conflicts with any other write to the index.
    pub fn search(
        &self,
        tx: &Transaction,
        query: &Query,
        order: Order,
        after: Option<After<'_>>,
        limit: usize,
    ) -> Result<Hits> {
        let carried = after.and_then(|after| after.statistics);
        let after = after.map(|after| Cursor::new(after.hit, order)).transpose()?;
        let plan = Plan::new(self.config, query)?;
        let view = View::read(self, tx)?;
        let parts: Vec<_> = view.parts().collect();
        for part in view.segments.iter().filter(|_| tx.is_remote()) {
            Postings::prefetch_terms(&plan, &part.segment)?;
        }
        let postings: Vec<_> = parts.iter().map(|it| it.postings(&plan)).collect::<Result<_>>()?;
        postings.iter().filter(|_| tx.is_remote()).try_for_each(Postings::prefetch_blocks)?;
        let statistics = match (order, carried) {
            (Order::Key, _) => Statistics::default(),
            (Order::Relevance, Some(carried)) => carried.clone(),
            (Order::Relevance, None) => Statistics::gather(self.config, &plan, &postings)?,
        };
        let bm25 = match order {
            Order::Relevance => Some(Bm25::new(&plan, &statistics).ok_or_else(invalid_cursor)?),
            Order::Key => None,
        };

        let mut best = Vec::with_capacity(parts.len());
        let mut top = Top::new(limit.saturating_add(1));
        for (part, postings) in parts.iter().zip(&postings) {
            let first = |is_taken: &dyn Fn(f32) -> bool| {
                after
                    .as_ref()
                    .map_or(Ok(Rank::FIRST), |after| after.first_rank(part, is_taken(after.score)))
            };
            best.push(top.of_part(&Matcher::new(&plan, postings, bm25.as_ref()), first)?);
        }
        Ok(Hits { statistics, ..page(&parts, best, limit)? })
    }

    /// Returns how many documents match. It reads no keys and scores nothing.
    pub fn count(&self, tx: &Transaction, query: &Query) -> Result<u64> {
        let plan = Plan::new(self.config, query)?;
        let count = |part: Part<'_>| {
            Ok(Matcher::new(&plan, &part.postings(&plan)?, None).matches()?.len() as u64)
        };
        View::read(self, tx)?.parts().map(count).sum()
    }
}

/// Merges the best ranks of each part.
fn page(parts: &[Part<'_>], best: Vec<Vec<Rank>>, limit: usize) -> Result<Hits> {
    // Keys are read only for documents whose score could put them on the page.
    let mut all = best.concat();
    let lowest = if all.len() > limit { all.select_nth_unstable(limit).1.score() } else { 0.0 };
    let mut hits = Vec::with_capacity(all.len());
    for (part, mut ranks) in parts.iter().zip(best) {
        ranks.retain(|rank| rank.score() >= lowest);
        if ranks.is_empty() {
            continue;
        }
        ranks.sort_unstable_by_key(|rank| rank.doc());
        let docs: Vec<_> = ranks.iter().map(|rank| rank.doc()).collect();
        let mut scores = ranks.iter().map(|rank| rank.score());
        part.each_key(&docs, |key| hits.extend(scores.next().map(|score| Hit { key, score })))?;
    }
    hits.sort_unstable_by(|a, b| b.score.total_cmp(&a.score).then_with(|| a.key.cmp(&b.key)));
    let more = hits.len() > limit;
    hits.truncate(limit);
    Ok(Hits { hits, more, ..Hits::default() })
}

struct Cursor<'a> {
    score: f32,
    key: &'a [u8],
}

impl<'a> Cursor<'a> {
    fn new(hit: &'a Hit, order: Order) -> Result<Self> {
        let score = if order == Order::Key { 0.0 } else { hit.score };
        if !score.is_finite() || score.is_sign_negative() || hit.key.len() > limits::KEY_BYTES {
            return Err(invalid_cursor());
        }
        Ok(Self { score, key: &hit.key })
    }

    /// Returns the lowest rank that a later hit can have, among those of a part.
    fn first_rank(&self, part: &Part<'_>, has_ties: bool) -> Result<Rank> {
        Ok(Rank::new(self.score, if has_ties { part.first_after(self.key)? } else { 0 }))
    }
}

fn invalid_cursor() -> Error {
    let message = "the hit to continue after didn't come from this search; start again";
    Error::new(ErrorKind::InvalidCursor, message)
}

/// Documents that are numbered in key order.
enum Part<'a> {
    Segment(&'a Overlaid<'a>),
    Log(&'a [Change]),
}

impl View<'_> {
    fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let logged = self.logged.chunks(SEGMENT_DOCS as usize).map(Part::Log);
        self.segments.iter().map(Part::Segment).chain(logged)
    }
}

impl<'a> Part<'a> {
    fn postings(&self, plan: &'a Plan) -> Result<Postings<'a>> {
        match *self {
            Self::Segment(Overlaid { segment, dead }) => Postings::of_segment(plan, segment, dead),
            Self::Log(changes) => Postings::of_documents(plan, changes.iter().map(Change::body)),
        }
    }

    fn first_after(&self, key: &[u8]) -> Result<Doc> {
        Ok(match self {
            Self::Segment(it) => {
                let found = Keys::find(&it.segment, &[key])?.pop();
                found.map_or(0, |found| found.map_or_else(|at| at, |at| at + 1))
            }
            Self::Log(changes) => changes.partition_point(|it| it.key() <= key) as Doc,
        })
    }

    fn each_key(&self, docs: &[Doc], mut visit: impl FnMut(Vec<u8>)) -> Result<()> {
        match self {
            Self::Segment(it) => Keys::each(&it.segment, docs, visit)?,
            Self::Log(changes) => {
                docs.iter().for_each(|&doc| visit(changes[doc as usize].key().into()))
            }
        }
        Ok(())
    }
}
