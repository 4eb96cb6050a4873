//! An immutable part of an index: some documents, and the postings of all their terms.
//!
//! Documents are numbered from zero in the order of their keys. So postings are lists of small
//! numbers, results in key order need no sorting, and a tie is broken without reading a key.
//! A document that is replaced stays where it is, marked [`Dead`], until a merge leaves it out.

mod dead;
mod dictionary;
mod directory;
mod keys;
mod lengths;
mod walk;
mod writer;

use lodger_kv::{Bytes, Reader};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) use self::dead::Dead;
pub(crate) use self::dictionary::Terms;
pub(crate) use self::keys::{KEYS_PER_PAGE, Keys};
pub(crate) use self::lengths::Lengths;
pub(crate) use self::writer::{Rows, SegmentWriter};
use crate::cache::{Cache, Item, Key};
use crate::codec::{Input, Output};
use crate::error::ensure;
use crate::layout::{Layout, Section, SegmentLayout};
use crate::postings::{Doc, Shape};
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
    pub(crate) term_pages: u32,
    /// Hashes of the rows that never change, and of the set of dead documents.
    pub(crate) contents: u64,
    pub(crate) deaths: u64,
}

impl Summary {
    pub(crate) fn live(&self) -> u32 {
        self.docs - self.dead
    }

    /// Accounts for the death of a document of this length.
    pub(crate) fn bury(&mut self, doc: Doc, words: u32) -> Result<()> {
        ensure(self.live() > 0 && self.words >= words.into(), "a segment's totals are too low")?;
        self.dead += 1;
        self.deaths = self.deaths.wrapping_add(xxh3_64(&doc.to_le_bytes()));
        self.words -= u64::from(words);
        Ok(())
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        let Self { id, docs, dead, words, bytes, blocks, term_pages, contents, deaths } = *self;
        for number in [id, docs.into(), dead.into(), words, bytes, blocks.into(), term_pages.into()]
        {
            out.varint(number);
        }
        out.extend(contents.to_le_bytes());
        out.varint(deaths);
    }

    pub(crate) fn decode(input: &mut Input<'_>) -> Result<Self> {
        let summary = Self {
            id: input.number()?,
            docs: input.number()?,
            dead: input.number()?,
            words: input.number()?,
            bytes: input.number()?,
            blocks: input.number()?,
            term_pages: input.number()?,
            contents: u64::from_le_bytes(input.array()?),
            deaths: input.number()?,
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
    index: &'t Layout,
    cache: Option<&'t Cache>,
    pub(crate) shape: Shape,
    pub(crate) summary: Summary,
}

impl<'t> Segment<'t> {
    pub(crate) fn new(
        reader: Reader<'t>,
        index: &'t Layout,
        cache: Option<&'t Cache>,
        fields: usize,
        summary: Summary,
    ) -> Self {
        Self { reader, index, cache, shape: Shape { docs: summary.docs, fields }, summary }
    }

    /// Visits the blocks of postings with these numbers.
    #[inline]
    pub(crate) fn each_block(
        &self,
        numbers: impl Iterator<Item = u32>,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        self.each_row(Section::Blocks, numbers, |block| visit(&block))
    }

    /// Lets those of some rows that aren't cached come with the next request to a server.
    pub(crate) fn prefetch(&self, section: Section, numbers: impl Iterator<Item = u32>) {
        let unknown = numbers.filter(|&number| self.cached_row(section, number).is_none());
        self.reader.prefetch(unknown.map(|number| self.layout().key(section, number)));
    }

    /// Returns where the cache would have `item`, if there is a cache.
    pub(crate) fn cached(&self, item: Item) -> Option<(&'t Cache, Key)> {
        let Summary { contents, deaths, .. } = self.summary;
        let contents = if matches!(item, Item::LiveDocs(_)) { contents ^ deaths } else { contents };
        self.cache.map(|cache| (cache, cache.key(&self.index.0, contents, item)))
    }

    /// Visits numbered rows. It asks for many at once: on a network each request is a round trip.
    #[inline]
    fn each_row(
        &self,
        section: Section,
        mut numbers: impl Iterator<Item = u32>,
        mut visit: impl FnMut(Bytes) -> Result<()>,
    ) -> Result<()> {
        while let Some(number) = numbers.next() {
            if let Some(row) = self.cached_row(section, number) {
                visit(row)?;
                continue;
            }
            let batch = std::iter::once(number).chain(numbers.by_ref().take(ROWS_PER_REQUEST - 1));
            self.fetch(section, batch.collect())?.into_iter().try_for_each(&mut visit)?;
        }
        Ok(())
    }

    fn fetch(&self, section: Section, numbers: Vec<u32>) -> Result<Vec<Bytes>> {
        let known: Vec<_> = numbers.iter().map(|&it| (it, self.cached_row(section, it))).collect();
        let unknown = known.iter().filter(|(_, row)| row.is_none());
        let keys: Vec<_> = unknown.map(|&(number, _)| self.layout().key(section, number)).collect();
        let mut stored = self.reader.get_many(&keys)?.into_iter();
        let rows = known.into_iter().map(|(number, row)| match row {
            Some(row) => Ok(row),
            None => Ok(self.keep(section, number, stored.next().flatten().ok_or_else(missing)?)),
        });
        rows.collect()
    }

    fn stored_row(&self, section: Section, number: u32) -> Result<Bytes> {
        self.reader.get(self.layout().key(section, number))?.ok_or_else(missing)
    }

    fn cached_row(&self, section: Section, number: u32) -> Option<Bytes> {
        self.cached(Item::Row(section, number)).and_then(|(cache, key)| cache.row(&key))
    }

    fn keep(&self, section: Section, number: u32, row: Bytes) -> Bytes {
        if let Some((cache, key)) = self.cached(Item::Row(section, number)) {
            cache.keep_row(key, &row);
        }
        row
    }

    fn layout(&self) -> SegmentLayout<'t> {
        self.index.segment(self.summary.id)
    }
}

fn missing() -> Error {
    Error::corrupt("a part of a segment is missing")
}
