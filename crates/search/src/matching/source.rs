//! The postings that a plan needs from one part of an index.
//!
//! Documents that aren't in a segment yet are given the form of one, with only the terms that the
//! plan asks for. So the log, a lone document and a segment are all matched by the same code.

use std::cell::Cell;
use std::hash::Hash;
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3Default;

use super::bm25::weighted;
use super::impacts::{Impact, Impacts};
use super::places::Place;
use super::plan::Pattern;
use super::typos::Lexicon;
use super::{Plan, Within};
use crate::Result;
use crate::cache::{self, Item};
use crate::document::{Body, Entry};
use crate::layout::Section;
use crate::order::Headed;
use crate::postings::{BlockReader, BlockWriter, Blocks, Doc, List, Posting, Shape, each_position};
use crate::segment::{Dead, Lengths, Segment, Terms};

const PREFETCHED_LISTS: usize = 128;
const PREFETCHED_BLOCKS: u32 = 32;

/// Fewer postings than this are scored sooner than [`Impacts`] are looked up.
const COMMON: u64 = 256;

pub(crate) struct Postings<'a> {
    plan: &'a Plan,
    /// The lists of the terms that each pattern of the plan accepts, with its number, in that order.
    lists: Vec<(usize, List)>,
    /// A plan of one pattern needs the same postings for its statistics and for its matches, so
    /// they are kept from the one for the other.
    is_one_pattern: bool,
    counted: Cell<Option<Vec<Posting>>>,
    shape: Shape,
    source: Source<'a>,
}

enum Source<'a> {
    Memory { lengths: Vec<u32> },
    Segment { segment: &'a Segment<'a>, dead: &'a Dead },
}

/// How much live text there is.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub(super) documents: u64,
    pub(super) words: u64,
}

impl<'a> Postings<'a> {
    /// Numbers the documents in the order in which they come.
    pub(crate) fn of_documents<'d>(
        plan: &'a Plan,
        documents: impl IntoIterator<Item = Body<'d>>,
    ) -> Result<Self> {
        let mut blocks: Vec<_> =
            plan.patterns.iter().map(|_| BlockWriter::new(plan.fields)).collect();
        let mut lengths = Vec::new();
        let mut entries = Vec::new();
        for (doc, body) in (0..).zip(documents) {
            lengths.push(body.words()?);
            body.read_entries(plan.fields, &mut entries)?;
            for (pattern, block) in plan.patterns.iter().zip(&mut blocks) {
                let push = |entry: &Entry<'_>| block.push(doc, entry.field, entry.positions);
                let is_accepted = |entry: &&Entry<'_>| pattern.accepts(entry.term);
                match pattern.first().map(Headed::new) {
                    Some(term) => {
                        let first = entries.partition_point(|entry| Headed::new(entry.term) < term);
                        entries[first..].iter().take_while(is_accepted).try_for_each(push)?
                    }
                    None => entries.iter().filter(is_accepted).try_for_each(push)?,
                }
            }
        }
        Ok(Self {
            plan,
            lists: blocks
                .into_iter()
                .enumerate()
                .filter_map(|(at, it)| Some((at, it.into_list()?)))
                .collect(),
            is_one_pattern: plan.is_one_pattern(),
            counted: Cell::default(),
            shape: Shape { docs: lengths.len() as u32, fields: plan.fields },
            source: Source::Memory { lengths },
        })
    }

    /// On a server, lets the dictionary pages of all patterns share a round trip.
    pub(crate) fn prefetch_terms(plan: &Plan, segment: &Segment<'_>) -> Result<()> {
        let directory = Terms::directory(segment)?;
        let page = |term: &[u8]| directory.as_ref().map_or(0, |directory| directory.page_of(term));
        segment.prefetch(
            Section::Dictionary,
            plan.patterns.iter().filter_map(Pattern::first).map(page),
        );
        Ok(())
    }

    /// The same for the blocks of all lists, but for long ones, of which a search may need little.
    pub(crate) fn prefetch_blocks(&self) -> Result<()> {
        let Source::Segment { segment, .. } = &self.source else { return Ok(()) };
        for (_, list) in self.lists.iter().take(PREFETCHED_LISTS) {
            if let Blocks::Stored { first, last_docs } = list.blocks()?
                && let blocks @ ..=PREFETCHED_BLOCKS = last_docs.len() as u32
            {
                segment.prefetch(Section::Blocks, first..first.saturating_add(blocks));
            }
        }
        Ok(())
    }

    pub(crate) fn of_segment(
        plan: &'a Plan,
        segment: &'a Segment<'a>,
        dead: &'a Dead,
    ) -> Result<Self> {
        let mut lists = Vec::new();
        let lexicons = if plan.has_typos() { Lexicon::all_of(segment)? } else { Vec::new() };
        for (number, pattern) in plan.patterns.iter().enumerate() {
            let mut add = |first: &[u8]| -> Result<()> {
                let mut terms = Terms::from(segment, first, 1)?;
                while terms.term().is_some_and(|term| term.starts_with(first)) {
                    let is_prefix = matches!(pattern, Pattern::Prefix(_));
                    if is_prefix || terms.term() == Some(first) {
                        lists.push((number, terms.list()?));
                    }
                    if !is_prefix {
                        break;
                    }
                    terms.advance()?;
                }
                Ok(())
            };
            match pattern {
                Pattern::Term(first) | Pattern::Prefix(first) => add(first)?,
                Pattern::Typo(typo) => lexicons
                    .iter()
                    .flat_map(|it| it.terms_for(typo))
                    .try_for_each(|term| add(term.as_bytes()))?,
            }
        }
        Ok(Self {
            plan,
            lists,
            is_one_pattern: plan.is_one_pattern(),
            counted: Cell::default(),
            shape: segment.shape,
            source: Source::Segment { segment, dead },
        })
    }

    pub(super) fn totals(&self) -> Totals {
        match &self.source {
            Source::Memory { lengths } => Totals {
                documents: lengths.len() as u64,
                words: lengths.iter().copied().map(u64::from).sum(),
            },
            Source::Segment { segment, .. } => {
                Totals { documents: segment.summary.live().into(), words: segment.summary.words }
            }
        }
    }

    pub(super) fn live_docs(&self) -> Vec<Doc> {
        let dead = self.dead();
        (0..self.shape.docs).filter(|&doc| dead.is_none_or(|dead| !dead.contains(doc))).collect()
    }

    /// Visits the postings of each document in turn, with its length.
    #[inline]
    pub(super) fn each_length(
        &self,
        postings: &[Posting],
        mut visit: impl FnMut(&[Posting], u32),
    ) -> Result<()> {
        match &self.source {
            Source::Memory { lengths } => {
                let by_doc = postings.chunk_by(|a, b| a.doc == b.doc);
                by_doc.for_each(|same| visit(same, lengths[same[0].doc as usize]));
                Ok(())
            }
            Source::Segment { segment, .. } => Lengths::each(segment, postings, visit),
        }
    }

    /// Returns an upper bound on the number of documents that have one of the patterns.
    pub(super) fn cost(&self, patterns: &[usize]) -> u64 {
        self.lists_of(patterns).map(|list| u64::from(list.docs)).sum()
    }

    pub(super) fn is_live(&self, doc: Doc) -> bool {
        self.dead().is_none_or(|dead| !dead.contains(doc))
    }

    /// Returns how many live documents have a term that one of the patterns accepts.
    pub(super) fn frequency(&self, patterns: &[usize], weights: &[f64]) -> Result<u64> {
        let mut lists = self.lists_of(patterns);
        let Some(list) = lists.next() else { return Ok(0) };
        let is_single = lists.next().is_none();
        match self.dead() {
            None if is_single => return Ok(list.docs.into()),
            Some(dead) if is_single && u64::from(list.docs) >= COMMON => {
                return self.live_frequency(list, dead).map(u64::from);
            }
            _ => {}
        }
        if let Some(impacts) = self.impacts(patterns, weights)? {
            let dead = self
                .dead()
                .map_or(0, |dead| impacts.docs.iter().filter(|&&doc| dead.contains(doc)).count());
            return Ok((impacts.docs.len() - dead) as u64);
        }
        let counts = self.count(patterns, None, None)?;
        let docs = counts.chunk_by(|a, b| a.doc == b.doc).count();
        self.counted.set(Some(counts).filter(|_| self.is_one_pattern));
        Ok(docs as u64)
    }

    /// Returns nothing if the patterns are rare, or the cache wouldn't keep the result.
    pub(super) fn impacts(
        &self,
        patterns: &[usize],
        weights: &[f64],
    ) -> Result<Option<Arc<Impacts>>> {
        let cost = self.cost(patterns);
        let (Source::Segment { segment, .. }, COMMON..) = (&self.source, cost) else {
            return Ok(None);
        };
        let mut hash = Xxh3Default::new();
        patterns.iter().for_each(|&pattern| self.plan.patterns[pattern].hash(&mut hash));
        weights.iter().for_each(|weight| weight.to_bits().hash(&mut hash));
        let bytes = cost.min(self.shape.docs.into()) * Impacts::BYTES_PER_DOC;
        let place = segment
            .cached(Item::Impacts(hash.digest128()))
            .filter(|(cache, _)| cache.has_room_for(bytes));
        let derive = || {
            let source = Source::Segment { segment, dead: &Dead::default() };
            let with_dead =
                Postings { lists: self.lists.clone(), counted: Cell::default(), source, ..*self };
            let counts = with_dead.count(patterns, None, None)?;
            let mut all = Vec::with_capacity(counts.len());
            self.each_length(&counts, |counts, words| {
                all.push(Impact { count: weighted(weights, counts), words, doc: counts[0].doc })
            })?;
            let impacts = Impacts::new(all);
            let bytes = impacts.bytes();
            Ok((impacts, bytes))
        };
        place.map(|place| cache::derived(Some(place), derive)).transpose()
    }

    /// This reads all of a common word, of which the search itself may need one block. So it is cached.
    fn live_frequency(&self, list: &List, dead: &Dead) -> Result<u32> {
        let place = match (&self.source, list.blocks()?) {
            (Source::Segment { segment, .. }, Blocks::Stored { first, .. }) => {
                segment.cached(Item::LiveDocs(first))
            }
            _ => None,
        };
        let live = cache::derived(place, || {
            let mut previous = None;
            let mut live = list.docs;
            let wanted = |first, last| dead.touches(first, last);
            self.each_block([list].into_iter(), wanted, |_, block| {
                while let Some(Posting { doc, .. }) = block.next()? {
                    let is_new = previous.replace(doc) != Some(doc);
                    live = live.saturating_sub((dead.contains(doc) & is_new).into());
                }
                Ok(())
            })?;
            Ok((live, size_of_val(&live)))
        })?;
        Ok(*live)
    }

    /// Returns how often the patterns occur, in order of document and field.
    pub(super) fn counts(
        &self,
        patterns: &[usize],
        field: Option<u8>,
        within: Within<'_>,
    ) -> Result<Vec<Posting>> {
        self.counted
            .take()
            .filter(|_| within.is_none())
            .map_or_else(|| self.count(patterns, field, within), Ok)
    }

    fn count(
        &self,
        patterns: &[usize],
        field: Option<u8>,
        within: Within<'_>,
    ) -> Result<Vec<Posting>> {
        let mut counts = Vec::with_capacity(self.room(patterns, within));
        self.each_posting(patterns, field, within, |posting, _| {
            counts.push(posting);
            Ok(())
        })?;
        if self.may_interleave(patterns) {
            counts.sort_by_key(|posting| u64::from(posting.doc) << 8 | u64::from(posting.field));
            counts.dedup_by(|next, kept| {
                let same = (next.doc, next.field) == (kept.doc, kept.field);
                kept.count = kept.count.saturating_add(if same { next.count } else { 0 });
                same
            });
        }
        Ok(counts)
    }

    /// Returns the places where a phrase would have to start to have one of the patterns at `offset`.
    pub(super) fn starts(
        &self,
        patterns: &[usize],
        offset: u32,
        field: Option<u8>,
        within: Within<'_>,
    ) -> Result<Vec<Place>> {
        let mut starts = Vec::with_capacity(self.room(patterns, within));
        self.each_posting(patterns, field, within, |posting, block| {
            each_position(block.positions()?, |position| {
                if let Some(start) = position.checked_sub(offset) {
                    starts.push(Place::new(posting.doc, posting.field, start));
                }
            })
        })?;
        if self.may_interleave(patterns) {
            starts.sort();
            starts.dedup();
        }
        Ok(starts)
    }

    /// Returns whether postings can come from several terms. In memory, a prefix's share one list.
    fn may_interleave(&self, patterns: &[usize]) -> bool {
        matches!(self.source, Source::Memory { .. }) || self.lists_of(patterns).nth(1).is_some()
    }

    fn lists_of_one(&self, pattern: usize) -> &[(usize, List)] {
        let rest = &self.lists[self.lists.partition_point(|it| it.0 < pattern)..];
        &rest[..rest.partition_point(|it| it.0 == pattern)]
    }

    fn lists_of(&self, patterns: &[usize]) -> impl Iterator<Item = &List> {
        patterns.iter().flat_map(|&pattern| self.lists_of_one(pattern)).map(|(_, list)| list)
    }

    /// Guesses how many postings there will be.
    fn room(&self, patterns: &[usize], within: Within<'_>) -> usize {
        self.cost(patterns).min(within.map_or(self.shape.docs.into(), |docs| docs.len() as u64))
            as usize
    }

    /// Returns the dead documents, if there are any.
    fn dead(&self) -> Option<&'a Dead> {
        match self.source {
            Source::Segment { dead, .. } if !dead.is_empty() => Some(dead),
            _ => None,
        }
    }

    /// Visits the live postings of each list in turn.
    #[inline]
    fn each_posting(
        &self,
        patterns: &[usize],
        field: Option<u8>,
        within: Within<'_>,
        mut visit: impl FnMut(Posting, &mut BlockReader<'_>) -> Result<()>,
    ) -> Result<()> {
        let dead = self.dead();
        let in_field = |it: Posting| field.is_none_or(|field| field == it.field);
        let from = |docs: &[Doc], first| docs.partition_point(|&doc| doc < first);
        let wanted = |first, last| {
            within.is_none_or(|docs| docs.get(from(docs, first)).is_some_and(|&doc| doc <= last))
        };
        self.each_block(self.lists_of(patterns), wanted, |first, block| {
            let mut docs = within.map(|docs| &docs[from(docs, first)..]);
            while let Some(posting) = block.next_among(&mut docs)? {
                if in_field(posting) && dead.is_none_or(|dead| !dead.contains(posting.doc)) {
                    visit(posting, block)?;
                }
            }
            Ok(())
        })
    }

    /// Visits blocks, each with the lowest document that it could hold. Those of one list come in
    /// order. `wanted` gets the bounds of each stored block, and all are then fetched together.
    #[inline]
    fn each_block<'l>(
        &self,
        lists: impl Iterator<Item = &'l List>,
        wanted: impl Fn(Doc, Doc) -> bool,
        mut visit: impl FnMut(Doc, &mut BlockReader<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut stored = Vec::new();
        for list in lists {
            match list.blocks()? {
                Blocks::Inline(block) => visit(0, &mut BlockReader::new(block, self.shape))?,
                Blocks::Stored { first, last_docs } => {
                    let mut lowest = 0;
                    for (at, last) in (0..).zip(last_docs) {
                        if wanted(lowest, last) {
                            stored.push((first.saturating_add(at), lowest));
                        }
                        lowest = last.saturating_add(1);
                    }
                }
            }
        }
        let Source::Segment { segment, .. } = &self.source else { return Ok(()) };
        let mut lowest = stored.iter().map(|&(_, lowest)| lowest);
        segment.each_block(stored.iter().map(|&(number, _)| number), |block| {
            visit(lowest.next().unwrap_or(0), &mut BlockReader::new(block, self.shape))
        })
    }
}
