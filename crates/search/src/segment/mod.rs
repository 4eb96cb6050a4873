//! An immutable part of an index: some documents, and the postings of all their terms.
//!
//! Documents are numbered from zero in the order of their keys. So postings are lists of small
//! numbers, results in key order need no sorting, and a tie is broken without reading a key.
//! A document that is replaced stays where it is, marked [`Dead`], until a merge leaves it out.

mod dead;
mod dictionary;
mod keys;
mod lengths;
mod writer;

use lodger_kv::tuple::Pack;
use lodger_kv::{Bytes, Reader};

pub(crate) use self::dead::Dead;
pub(crate) use self::dictionary::Terms;
pub(crate) use self::keys::Keys;
pub(crate) use self::lengths::Lengths;
pub(crate) use self::writer::{Rows, SegmentWriter};
use crate::codec::{Input, Output};
use crate::error::ensure;
use crate::layout::{Layout, Section, SegmentLayout};
use crate::postings::{Blocks, List, Shape};
use crate::{Error, Result};

/// The most documents in a segment. It bounds the memory of a merge and of a search.
pub(crate) const SEGMENT_DOCS: u32 = 1 << 20;

const ROWS_PER_REQUEST: usize = 256;

/// What the manifest knows of a segment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Summary {
    pub(crate) id: u64,
    /// All documents, and how many of them are dead.
    pub(crate) docs: u32,
    pub(crate) dead: u32,
    /// The total length of the live documents.
    pub(crate) words: u64,
    /// The size of the stored values.
    pub(crate) bytes: u64,
    pub(crate) blocks: u32,
}

impl Summary {
    pub(crate) fn live(&self) -> u32 {
        self.docs - self.dead
    }

    /// Accounts for the death of a document of this length.
    pub(crate) fn bury(&mut self, words: u32) -> Result<()> {
        ensure(self.live() > 0 && self.words >= words.into(), "a segment's totals are too low")?;
        self.dead += 1;
        self.words -= u64::from(words);
        Ok(())
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let Self { id, docs, dead, words, bytes, blocks } = *self;
        for number in [id, docs.into(), dead.into(), words, bytes, blocks.into()] {
            out.varint(number);
        }
    }

    pub(crate) fn decode(input: &mut Input<'_>) -> Result<Self> {
        let summary = Self {
            id: input.number()?,
            docs: input.number()?,
            dead: input.number()?,
            words: input.number()?,
            bytes: input.number()?,
            blocks: input.number()?,
        };
        let Self { id, docs, dead, words, bytes, .. } = summary;
        let plausible = dead <= docs && docs <= SEGMENT_DOCS && (id | words | bytes) >> 48 == 0;
        ensure(plausible, "a segment's totals are out of range")?;
        Ok(summary)
    }
}

/// A segment as one transaction sees it.
pub(crate) struct Segment<'t> {
    reader: Reader<'t>,
    layout: SegmentLayout,
    pub(crate) shape: Shape,
    pub(crate) summary: Summary,
}

impl<'t> Segment<'t> {
    pub(crate) fn new(reader: Reader<'t>, index: &Layout, fields: usize, summary: Summary) -> Self {
        let shape = Shape { docs: summary.docs, fields };
        Self { reader, layout: index.segment(summary.id), shape, summary }
    }

    /// Visits the blocks of `list` that `wanted` accepts, given the last document of each.
    pub(crate) fn each_block(
        &self,
        list: &List,
        mut wanted: impl FnMut(u32) -> bool,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (first, last_docs) = match &list.blocks {
            Blocks::Inline(block) => return visit(block),
            Blocks::Stored { first, last_docs } => (u64::from(*first), last_docs),
        };
        let numbers = (first..).zip(last_docs).filter(|(_, last)| wanted(**last));
        self.each_row(Section::Blocks, numbers.map(|(number, _)| number), |block| visit(&block))
    }

    /// Visits numbered rows, and asks for many at once: on a network each request is a round trip.
    fn each_row(
        &self,
        section: Section,
        numbers: impl Iterator<Item: Pack>,
        mut visit: impl FnMut(Bytes) -> Result<()>,
    ) -> Result<()> {
        let keys: Vec<_> = numbers.map(|number| self.layout.key(section, number)).collect();
        for keys in keys.chunks(ROWS_PER_REQUEST) {
            for row in self.reader.get_many(keys)? {
                visit(row.ok_or_else(missing)?)?;
            }
        }
        Ok(())
    }

    fn row(&self, section: Section, suffix: impl Pack) -> Result<Bytes> {
        self.reader.get(self.layout.key(section, suffix))?.ok_or_else(missing)
    }
}

fn missing() -> Error {
    Error::corrupt("a part of a segment is missing")
}
