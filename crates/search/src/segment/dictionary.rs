//! The terms of a segment in order, each with its [`List`].
//!
//! Terms are front-coded in pages, and a page is stored under its last term. So the first key at or
//! after a term leads to the only page that can hold it, and a prefix is a short scan from there.

use lodger_kv::{Bytes, Scan};

use super::{Rows, Segment};
use crate::Result;
use crate::codec::{Input, Output};
use crate::layout::Section;
use crate::postings::{List, ListWriter};

/// A page ends with the term that takes it past this size.
const PAGE_BYTES: usize = 2048;

/// A cursor over the terms of a segment.
pub(crate) struct Terms<'t> {
    pages: Scan<'t>,
    page: Bytes,
    /// Where the next entry starts. The current one's list ends there.
    offset: usize,
    term: Vec<u8>,
    head: u64,
    payload_start: usize,
    at_end: bool,
}

impl<'t> Terms<'t> {
    /// Starts at the first term that isn't before `first`, and fetches so many `pages` at once.
    pub(crate) fn from(segment: &Segment<'t>, first: &[u8], pages: usize) -> Result<Self> {
        let range = segment.layout.from(Section::Dictionary, first);
        let mut terms = Self {
            pages: segment.reader.range(range).expecting(pages),
            page: Bytes::default(),
            offset: 0,
            term: Vec::new(),
            head: 0,
            payload_start: 0,
            at_end: false,
        };
        terms.advance()?;
        while terms.term().is_some_and(|term| term < first) {
            terms.advance()?;
        }
        Ok(terms)
    }

    /// Returns the current term, or nothing after the last.
    #[inline]
    pub(crate) fn term(&self) -> Option<&[u8]> {
        (!self.at_end).then_some(&self.term)
    }

    pub(crate) fn list(&self) -> Result<List> {
        List::decode(self.head, self.page[self.payload_start..self.offset].into())
    }

    /// Visits all the blocks of the current term.
    pub(crate) fn each_block(
        &self,
        segment: &Segment<'_>,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        if List::is_inline(self.head) {
            return visit(&self.page[self.payload_start..self.offset]);
        }
        segment.each_block(&self.list()?, |_| true, visit)
    }

    #[inline]
    pub(crate) fn advance(&mut self) -> Result<()> {
        if self.offset == self.page.len() {
            let Some((_, page)) = self.pages.next().transpose()? else {
                self.at_end = true;
                return Ok(());
            };
            (self.page, self.offset) = (page, 0);
            self.term.clear();
        }
        let mut input = Input(&self.page[self.offset..]);
        input.front_coded(&mut self.term)?;
        self.head = input.varint()?;
        let payload = input.counted()?;
        self.offset = self.page.len() - input.0.len();
        self.payload_start = self.offset - payload.len();
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct DictionaryWriter {
    page: Vec<u8>,
    last: Vec<u8>,
}

impl DictionaryWriter {
    pub(super) fn push(&mut self, rows: &mut Rows, term: &[u8], list: &mut ListWriter) {
        self.page.front_coded(&mut self.last, term);
        list.finish(&mut self.page);
        if self.page.len() >= PAGE_BYTES {
            self.flush(rows);
        }
    }

    pub(super) fn flush(&mut self, rows: &mut Rows) {
        if !self.page.is_empty() {
            rows.push(Section::Dictionary, &*self.last, self.page.clone());
            self.page.clear();
            self.last.clear();
        }
    }
}
