//! Cutting sorted postings into the rows of a new segment.

use lodger_kv::Transaction;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Summary;
use super::dictionary::DictionaryWriter;
use super::keys::{KEYS_PER_PAGE, KeyWriter};
use super::lengths::{self, LENGTHS_PER_PAGE};
use crate::Result;
use crate::layout::{Section, SegmentLayout};
use crate::postings::{Doc, ListWriter};

const _: () = assert!(LENGTHS_PER_PAGE.is_multiple_of(KEYS_PER_PAGE));

/// Rows of one segment, held back while the transaction is being read from.
#[derive(Default)]
pub(crate) struct Rows(Vec<(Section, u32, Vec<u8>)>);

impl Rows {
    pub(crate) fn push(&mut self, section: Section, number: u32, row: Vec<u8>) {
        self.0.push((section, number, row));
    }

    pub(crate) fn store(self, tx: &mut Transaction, layout: SegmentLayout<'_>) -> Result<()> {
        let mut rows = self.0.into_iter();
        Ok(rows.try_for_each(|(section, number, row)| tx.set(layout.key(section, number), row))?)
    }
}

/// Writes a segment, or the next part of one: documents in key order, then terms in order.
pub(crate) struct SegmentWriter {
    summary: Summary,
    rows: Rows,
    keys: KeyWriter,
    lengths: Vec<u32>,
    list: ListWriter,
    dictionary: DictionaryWriter,
}

impl SegmentWriter {
    /// Goes on from `summary`, which is empty but for its id if the segment is new.
    pub(crate) fn new(fields: usize, summary: Summary) -> Self {
        Self {
            summary,
            rows: Rows::default(),
            keys: KeyWriter::default(),
            lengths: Vec::new(),
            list: ListWriter::new(fields, summary.blocks),
            dictionary: DictionaryWriter::new(summary.term_pages),
        }
    }

    pub(crate) fn add_document(&mut self, key: &[u8], words: u32) {
        if self.is_between_pages() {
            self.flush_lengths();
        }
        self.keys.push(&mut self.rows, self.summary.docs, key);
        self.lengths.push(words);
        self.summary.docs += 1;
        self.summary.words += u64::from(words);
    }

    /// Returns whether another writer could add the next document.
    pub(crate) fn is_between_pages(&self) -> bool {
        self.summary.docs.is_multiple_of(LENGTHS_PER_PAGE)
    }

    /// Writes the last pages of documents.
    pub(crate) fn end_documents(&mut self, more_follow: bool) {
        self.keys.flush(&mut self.rows, self.summary.docs, more_follow);
        self.flush_lengths();
    }

    /// Adds to the postings of the term that will be ended next.
    #[inline]
    pub(crate) fn add_posting(&mut self, doc: Doc, field: u8, positions: &[u8]) -> Result<()> {
        self.list.push(doc, field, positions)
    }

    /// Files the postings since the last term under `term`, if there were any.
    pub(crate) fn end_term(&mut self, term: &[u8]) {
        if !self.list.is_empty() {
            self.dictionary.push(&mut self.rows, term, &mut self.list);
            for (number, block) in self.list.finished.drain(..) {
                self.rows.push(Section::Blocks, number, block);
            }
        }
    }

    pub(crate) fn finish(mut self, more_follow: bool) -> (Summary, Rows) {
        self.summary.term_pages = self.dictionary.finish(&mut self.rows, more_follow);
        self.summary.blocks = self.list.next_block;
        for (section, number, row) in &self.rows.0 {
            let place = u64::from(*number) << 8 | *section as u64;
            self.summary.contents = xxh3_64_with_seed(row, self.summary.contents ^ place);
            self.summary.bytes += row.len() as u64;
        }
        (self.summary, self.rows)
    }

    fn flush_lengths(&mut self) {
        if !self.lengths.is_empty() {
            let page = (self.summary.docs - 1) / LENGTHS_PER_PAGE;
            self.rows.push(Section::Lengths, page, lengths::encode(&self.lengths));
            self.lengths.clear();
        }
    }
}
