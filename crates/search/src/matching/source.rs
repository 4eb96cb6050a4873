//! The postings that a plan needs from one part of an index.
//!
//! Documents that aren't in a segment yet are given the form of one, with only the terms that the
//! plan asks for. So the log, a lone document and a segment are all matched by the same code.

use std::cell::Cell;

use super::places::Place;
use super::plan::Slot;
use super::{Plan, Within};
use crate::Result;
use crate::cache::{self, Item};
use crate::document::Body;
use crate::layout::Section;
use crate::order::Headed;
use crate::postings::{BlockReader, BlockWriter, Blocks, Doc, List, Posting, Shape, each_position};
use crate::segment::{Dead, Lengths, Segment, Terms};

const PREFETCHED_LISTS: usize = 128;
const PREFETCHED_BLOCKS: u32 = 32;

pub(crate) struct Postings<'a> {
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
        plan: &Plan,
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
                let term = Headed::new(&pattern.term);
                let first = entries.partition_point(|entry| Headed::new(entry.term) < term);
                for entry in entries[first..].iter().take_while(|it| pattern.accepts(it.term)) {
                    block.push(doc, entry.field, entry.positions)?;
                }
            }
        }
        Ok(Self {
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
        segment.prefetch(Section::Dictionary, plan.patterns.iter().map(|it| page(&it.term)));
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
        plan: &Plan,
        segment: &'a Segment<'a>,
        dead: &'a Dead,
    ) -> Result<Self> {
        let mut lists = Vec::new();
        for (number, pattern) in plan.patterns.iter().enumerate() {
            let mut terms = Terms::from(segment, &pattern.term, 1)?;
            while terms.term().is_some_and(|term| pattern.accepts(term)) {
                lists.push((number, terms.list()?));
                if !pattern.prefix {
                    break;
                }
                terms.advance()?;
            }
        }
        Ok(Self {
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

    /// Returns an upper bound on the number of documents that fill `slot`.
    pub(super) fn cost(&self, slot: &Slot) -> u64 {
        self.lists_of(&slot.patterns).map(|list| u64::from(list.docs)).sum()
    }

    /// Returns how many live documents have a term that the pattern accepts.
    pub(super) fn frequency(&self, pattern: usize) -> Result<u64> {
        match (self.lists_of_one(pattern), self.dead()) {
            ([], _) => Ok(0),
            ([(_, list)], None) => Ok(list.docs.into()),
            _ if self.is_one_pattern => {
                let counts = self.count(&[pattern], None, None)?;
                let docs = counts.chunk_by(|a, b| a.doc == b.doc).count();
                self.counted.set(Some(counts));
                Ok(docs as u64)
            }
            ([(_, list)], Some(dead)) => self.live_frequency(list, dead).map(u64::from),
            _ => {
                let mut seen = vec![0u64; self.shape.docs.div_ceil(64) as usize];
                self.each_posting(&[pattern], None, None, |Posting { doc, .. }, _| {
                    seen[doc as usize / 64] |= 1 << (doc % 64);
                    Ok(())
                })?;
                Ok(seen.iter().map(|bits| u64::from(bits.count_ones())).sum())
            }
        }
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

    /// Returns how often `slot` is filled, in order of document and field.
    pub(super) fn counts(
        &self,
        slot: &Slot,
        field: Option<u8>,
        within: Within<'_>,
    ) -> Result<Vec<Posting>> {
        self.counted.take().map_or_else(|| self.count(&slot.patterns, field, within), Ok)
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

    /// Returns the places where a phrase would have to start for `slot` to be filled.
    pub(super) fn starts(
        &self,
        slot: &Slot,
        field: Option<u8>,
        within: Within<'_>,
    ) -> Result<Vec<Place>> {
        let mut starts = Vec::with_capacity(self.room(&slot.patterns, within));
        self.each_posting(&slot.patterns, field, within, |posting, block| {
            each_position(block.positions()?, |position| {
                if let Some(start) = position.checked_sub(slot.offset) {
                    starts.push(Place::new(posting.doc, posting.field, start));
                }
            })
        })?;
        if self.may_interleave(&slot.patterns) {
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
        let docs: u64 = self.lists_of(patterns).map(|list| u64::from(list.docs)).sum();
        docs.min(within.map_or(self.shape.docs.into(), |docs| docs.len() as u64)) as usize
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
