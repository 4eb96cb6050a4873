//! The keys of a segment's documents, front-coded in pages of a fixed count.
//!
//! A document's number gives its page. For the way back, each page but the last is listed under the
//! key that it ends with.

use lodger_kv::Bytes;

use super::{Rows, Segment};
use crate::Result;
use crate::codec::{Input, Output};
use crate::error::ensure;
use crate::layout::Section;
use crate::postings::Doc;

pub(super) const KEYS_PER_PAGE: u32 = 64;

/// Reads keys. It is quickest when it is asked for them in rising order.
#[derive(Default)]
pub(crate) struct Keys {
    /// The document whose key is in `key`, and the rest of its page.
    doc: Option<Doc>,
    key: Vec<u8>,
    page: Bytes,
    offset: usize,
}

impl Keys {
    pub(crate) fn get(&mut self, segment: &Segment<'_>, doc: Doc) -> Result<&[u8]> {
        let page = doc / KEYS_PER_PAGE;
        let next = match self.doc.take() {
            Some(current) if current <= doc && current / KEYS_PER_PAGE == page => current + 1,
            _ => {
                (self.page, self.offset) = (segment.row(Section::Keys, page)?, 0);
                self.key.clear();
                page * KEYS_PER_PAGE
            }
        };
        let mut input = Input(&self.page[self.offset..]);
        (next..=doc).try_for_each(|_| input.front_coded(&mut self.key))?;
        self.offset = self.page.len() - input.0.len();
        self.doc = Some(doc);
        Ok(&self.key)
    }

    /// Returns the keys of `docs`, which must be in rising order.
    pub(crate) fn many(segment: &Segment<'_>, docs: &[Doc]) -> Result<Vec<Vec<u8>>> {
        let mut by_page = docs.chunk_by(|a, b| a / KEYS_PER_PAGE == b / KEYS_PER_PAGE);
        let pages = by_page.clone().map(|docs| docs[0] / KEYS_PER_PAGE);
        let (mut keys, mut key) = (Vec::with_capacity(docs.len()), Vec::new());
        segment.each_row(Section::Keys, pages, |page| {
            let (mut input, mut next) = (Input(&page), 0);
            key.clear();
            for place in by_page.next().unwrap_or_default().iter().map(|doc| doc % KEYS_PER_PAGE) {
                (next..=place).try_for_each(|_| input.front_coded(&mut key))?;
                keys.push(key.clone());
                next = place + 1;
            }
            Ok(())
        })?;
        Ok(keys)
    }

    /// Returns the document with `key`, or else as an error the first one after it.
    pub(crate) fn find(&mut self, segment: &Segment<'_>, key: &[u8]) -> Result<Result<Doc, Doc>> {
        let docs = segment.summary.docs;
        let last_page = docs.saturating_sub(1) / KEYS_PER_PAGE;
        let mut page = last_page;
        if last_page > 0 {
            let later = segment.layout.from(Section::KeyPages, key);
            if let Some((_, number)) = segment.reader.range(later).limit(1).next().transpose()? {
                page = Input(&number).number()?;
                ensure(page <= last_page, "a page of keys is out of range")?;
            }
        }
        let end = docs.min((page + 1) * KEYS_PER_PAGE);
        for doc in page * KEYS_PER_PAGE..end {
            match self.get(segment, doc)?.cmp(key) {
                std::cmp::Ordering::Less => {}
                std::cmp::Ordering::Equal => return Ok(Ok(doc)),
                std::cmp::Ordering::Greater => return Ok(Err(doc)),
            }
        }
        Ok(Err(end))
    }
}

#[derive(Default)]
pub(super) struct KeyWriter {
    page: Vec<u8>,
    last: Vec<u8>,
}

impl KeyWriter {
    pub(super) fn push(&mut self, rows: &mut Rows, doc: Doc, key: &[u8]) {
        if doc.is_multiple_of(KEYS_PER_PAGE) {
            self.flush(rows, doc, true);
        }
        self.page.front_coded(&mut self.last, key);
    }

    /// Writes the page that ends before the document `end`.
    pub(super) fn flush(&mut self, rows: &mut Rows, end: Doc, more_follow: bool) {
        if self.page.is_empty() {
            return;
        }
        let page = (end - 1) / KEYS_PER_PAGE;
        rows.push(Section::Keys, page, std::mem::take(&mut self.page));
        if more_follow {
            let mut number = Vec::new();
            number.varint(page);
            rows.push(Section::KeyPages, &*self.last, number);
        }
        self.last.clear();
    }
}
