//! The postings that a plan needs from one part of an index.
//!
//! Documents that aren't in a segment yet are given the form of one, with only the terms that the
//! plan asks for. So the log, a lone document and a segment are all matched by the same code.

use std::cell::RefCell;

use super::places::{Place, seek};
use super::plan::Slot;
use super::{Plan, Within};
use crate::Result;
use crate::document::Body;
use crate::postings::{BlockReader, BlockWriter, Blocks, Doc, List, Posting, Shape, each_position};
use crate::segment::{Dead, Lengths, Segment, Terms};

pub(crate) struct Postings<'a> {
    /// For each pattern of the plan, the lists of the terms that it accepts.
    lists: Vec<Vec<List>>,
    shape: Shape,
    source: Source<'a>,
}

enum Source<'a> {
    Memory { lengths: Vec<u32> },
    Segment { segment: &'a Segment<'a>, dead: &'a Dead, lengths: RefCell<Lengths> },
}

impl<'a> Postings<'a> {
    /// Numbers the documents in the order in which they come.
    pub(crate) fn of_documents<'d>(
        plan: &Plan,
        documents: impl IntoIterator<Item = Body<'d>>,
    ) -> Result<Self> {
        let mut blocks: Vec<_> =
            plan.patterns.iter().map(|_| BlockWriter::new(plan.fields)).collect();
        let (mut lengths, mut entries) = (Vec::new(), Vec::new());
        for (doc, body) in (0..).zip(documents) {
            lengths.push(body.words()?);
            body.read_entries(plan.fields, &mut entries)?;
            for (pattern, block) in plan.patterns.iter().zip(&mut blocks) {
                let first = entries.partition_point(|entry| *entry.term < *pattern.term);
                for entry in entries[first..].iter().take_while(|it| pattern.accepts(it.term)) {
                    block.push(doc, entry.field, entry.positions)?;
                }
            }
        }
        Ok(Self {
            lists: blocks.into_iter().map(|block| vec![block.into_list()]).collect(),
            shape: Shape { docs: lengths.len() as u32, fields: plan.fields },
            source: Source::Memory { lengths },
        })
    }

    pub(crate) fn of_segment(
        plan: &Plan,
        segment: &'a Segment<'a>,
        dead: &'a Dead,
    ) -> Result<Self> {
        let lists = plan.patterns.iter().map(|pattern| {
            let (mut terms, mut lists) = (Terms::from(segment, &pattern.term, 1)?, Vec::new());
            while terms.term().is_some_and(|term| pattern.accepts(term)) {
                lists.push(terms.list()?);
                if !pattern.prefix {
                    break;
                }
                terms.advance()?;
            }
            Ok(lists)
        });
        Ok(Self {
            lists: lists.collect::<Result<_>>()?,
            shape: segment.shape,
            source: Source::Segment { segment, dead, lengths: Lengths::new(segment).into() },
        })
    }

    /// Returns the number of live documents, and their total length.
    pub(super) fn totals(&self) -> (u64, u64) {
        match &self.source {
            Source::Memory { lengths } => {
                (lengths.len() as u64, lengths.iter().copied().map(u64::from).sum())
            }
            Source::Segment { segment, .. } => {
                (segment.summary.live().into(), segment.summary.words)
            }
        }
    }

    pub(super) fn live_docs(&self) -> Vec<Doc> {
        (0..self.shape.docs).filter(|&doc| !self.is_dead(doc)).collect()
    }

    pub(super) fn lengths(&self, docs: &[Doc]) -> Result<Vec<u32>> {
        match &self.source {
            Source::Memory { lengths } => {
                Ok(docs.iter().map(|&doc| lengths[doc as usize]).collect())
            }
            Source::Segment { segment, lengths, .. } => lengths.borrow_mut().many(segment, docs),
        }
    }

    /// Returns an upper bound on the number of documents that fill `slot`.
    pub(super) fn cost(&self, slot: &Slot) -> u64 {
        self.lists_of(slot).map(|list| u64::from(list.docs)).sum()
    }

    /// Returns how many live documents have a term that the pattern accepts.
    pub(super) fn frequency(&self, pattern: usize) -> Result<u64> {
        match (&*self.lists[pattern], &self.source) {
            ([], _) => Ok(0),
            ([list], Source::Segment { dead, .. }) if !dead.is_empty() => {
                let (mut first, mut previous, mut live) = (0, None, list.docs);
                let wanted = |last| dead.touches(std::mem::replace(&mut first, last), last);
                self.each_block(list, wanted, |mut block| {
                    while let Some(Posting { doc, .. }) = block.next()? {
                        let is_lost = dead.contains(doc) && previous.replace(doc) != Some(doc);
                        live = live.saturating_sub(is_lost.into());
                    }
                    Ok(())
                })?;
                Ok(live.into())
            }
            ([list], _) => Ok(list.docs.into()),
            (lists, _) => {
                let mut seen = vec![0u64; self.shape.docs.div_ceil(64) as usize];
                self.each_posting(lists.iter(), None, None, |Posting { doc, .. }, _| {
                    seen[doc as usize / 64] |= 1 << (doc % 64);
                    Ok(())
                })?;
                Ok(seen.iter().map(|bits| u64::from(bits.count_ones())).sum())
            }
        }
    }

    /// Returns how often `slot` is filled, in order of document and field.
    pub(super) fn counts(
        &self,
        slot: &Slot,
        field: Option<u8>,
        within: Within<'_>,
    ) -> Result<Vec<Posting>> {
        let mut counts = Vec::new();
        self.each_posting(self.lists_of(slot), field, within, |posting, _| {
            counts.push(posting);
            Ok(())
        })?;
        counts.sort_by_key(|posting| u64::from(posting.doc) << 8 | u64::from(posting.field));
        counts.dedup_by(|next, kept| {
            let same = (next.doc, next.field) == (kept.doc, kept.field);
            kept.count = kept.count.saturating_add(if same { next.count } else { 0 });
            same
        });
        Ok(counts)
    }

    /// Returns the places where a phrase would have to start for `slot` to be filled.
    pub(super) fn starts(
        &self,
        slot: &Slot,
        field: Option<u8>,
        within: Within<'_>,
    ) -> Result<Vec<Place>> {
        let mut starts = Vec::new();
        self.each_posting(self.lists_of(slot), field, within, |posting, block| {
            each_position(block.positions()?, |position| {
                let start = position.checked_sub(slot.offset);
                starts.extend(start.map(|start| Place::new(posting.doc, posting.field, start)));
            })
        })?;
        starts.sort();
        starts.dedup();
        Ok(starts)
    }

    fn lists_of(&self, slot: &Slot) -> impl Iterator<Item = &List> {
        slot.patterns.iter().flat_map(|&pattern| &self.lists[pattern])
    }

    #[inline]
    fn is_dead(&self, doc: Doc) -> bool {
        matches!(self.source, Source::Segment { dead, .. } if dead.contains(doc))
    }

    /// Visits the live postings of each list in turn.
    fn each_posting<'l>(
        &self,
        lists: impl Iterator<Item = &'l List>,
        field: Option<u8>,
        within: Within<'_>,
        mut visit: impl FnMut(Posting, &mut BlockReader<'_>) -> Result<()>,
    ) -> Result<()> {
        for list in lists {
            let (mut unplaced, mut unseen) = (within, within);
            let wanted = |last| {
                unplaced.as_mut().is_none_or(|docs| {
                    let before = docs.len();
                    gallop(docs, |doc| doc <= last);
                    docs.len() < before
                })
            };
            self.each_block(list, wanted, |mut block| {
                while let Some(posting) = block.next()? {
                    let is_wanted = match &mut unseen {
                        None => !self.is_dead(posting.doc),
                        Some([]) => break,
                        Some(docs) => gallop(docs, |doc| doc < posting.doc) == Some(posting.doc),
                    };
                    if is_wanted && field.is_none_or(|field| field == posting.field) {
                        visit(posting, &mut block)?;
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn each_block(
        &self,
        list: &List,
        wanted: impl FnMut(Doc) -> bool,
        mut visit: impl FnMut(BlockReader<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut visit = |block: &[u8]| visit(BlockReader::new(block, self.shape)?);
        match (&self.source, &list.blocks) {
            (Source::Segment { segment, .. }, _) => segment.each_block(list, wanted, visit),
            (Source::Memory { .. }, Blocks::Inline(block)) => visit(block),
            (Source::Memory { .. }, Blocks::Stored { .. }) => Ok(()),
        }
    }
}

/// Like [`seek`], but it takes long strides first, for goals that may be far off.
#[inline]
fn gallop(docs: &mut &[Doc], before: impl Fn(Doc) -> bool) -> Option<Doc> {
    if docs.get(8).is_some_and(|&doc| before(doc)) {
        *docs = &docs[docs.partition_point(|&doc| before(doc))..];
    }
    seek(docs, before)
}
