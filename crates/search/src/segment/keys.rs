//! The keys of a segment's documents, front-coded in pages of a fixed count.
//!
//! A document's number gives its page. The way back is through a [`Directory`].

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use lodger_kv::Bytes;

use super::directory::{Directory, DirectoryWriter};
use super::walk::Walk;
use super::{Rows, Segment};
use crate::codec::{Input, Output, Seeker};
use crate::error::ensure;
use crate::layout::Section;
use crate::postings::Doc;
use crate::{Error, Result, limits};

pub(crate) const KEYS_PER_PAGE: u32 = 64;

/// How many pages a reader of all keys fetches at first.
const PAGES_AHEAD: u32 = 64;

/// Reads most of the keys of a segment, in rising order.
pub(crate) struct Keys {
    /// The document whose key is in `key`, and the rest of its page.
    doc: Option<Doc>,
    key: Vec<u8>,
    page: Bytes,
    offset: usize,
    pages: Walk,
}

impl Keys {
    pub(crate) fn new(segment: &Segment<'_>) -> Self {
        let pages = Walk::new(Section::Keys, page_count(segment), PAGES_AHEAD);
        Self { doc: None, key: Vec::new(), page: Bytes::default(), offset: 0, pages }
    }

    pub(crate) fn get(&mut self, segment: &Segment<'_>, doc: Doc) -> Result<&[u8]> {
        let page = doc / KEYS_PER_PAGE;
        let next = match self.doc.take() {
            Some(current) if current <= doc && current / KEYS_PER_PAGE == page => current + 1,
            _ => {
                self.page = self.pages.row(segment, page)?;
                self.offset = 0;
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

    /// Visits the keys of `docs`, which must be in rising order.
    pub(crate) fn each(
        segment: &Segment<'_>,
        docs: &[Doc],
        mut visit: impl FnMut(Vec<u8>),
    ) -> Result<()> {
        let mut by_page = docs.chunk_by(|a, b| a / KEYS_PER_PAGE == b / KEYS_PER_PAGE);
        let pages = by_page.clone().map(|docs| docs[0] / KEYS_PER_PAGE);
        segment.each_row(Section::Keys, pages, |page| {
            let mut input = Input(&page);
            let mut next = 0;
            let mut entries = [(0, &[][..]); KEYS_PER_PAGE as usize];
            for doc in by_page.next().unwrap_or_default() {
                let end = (doc % KEYS_PER_PAGE) as usize + 1;
                for entry in entries.iter_mut().take(end).skip(next) {
                    *entry = (input.number()?, input.counted()?);
                }
                visit(spell_last(&entries[..end])?);
                next = end;
            }
            Ok(())
        })
    }

    /// Returns the document with each of `keys`, or else as an error the first one after it. They
    /// must be in rising order.
    pub(crate) fn find(segment: &Segment<'_>, keys: &[&[u8]]) -> Result<Vec<Result<Doc, Doc>>> {
        let docs = segment.summary.docs;
        let directory = Self::directory(segment)?;
        let page_of = |key| directory.as_ref().map_or(0, |directory| directory.page_of(key));
        let placed: Vec<_> = keys.iter().map(|&key| (page_of(key), key)).collect();
        let mut by_page = placed.chunk_by(|a, b| a.0 == b.0);
        let pages = by_page.clone().map(|same| same[0].0);
        let mut found = Vec::with_capacity(keys.len());
        segment.each_row(
            Section::Keys,
            pages.take_while(|&it| it < page_count(segment)),
            |page| {
                for &(number, key) in by_page.next().unwrap_or_default() {
                    let first = number * KEYS_PER_PAGE;
                    found.push(find_in_page(&page, first..docs.min(first + KEYS_PER_PAGE), key)?);
                }
                Ok(())
            },
        )?;
        found.resize(keys.len(), Err(docs));
        Ok(found)
    }

    pub(crate) fn directory(segment: &Segment<'_>) -> Result<Option<Arc<Directory>>> {
        Directory::read(segment, Section::KeyDirectory, page_count(segment))
    }
}

/// Takes front-coded entries, as a shared length and a suffix each. It goes backwards, since few of
/// them have a part of the last.
fn spell_last(entries: &[(usize, &[u8])]) -> Result<Vec<u8>> {
    let length = entries.last().map_or(0, |(shared, suffix)| shared.saturating_add(suffix.len()));
    ensure(length <= limits::KEY_BYTES, "a key is too long")?;
    let mut key = vec![0; length];
    let mut unknown = length;
    for &(shared, suffix) in entries.iter().rev() {
        if shared < unknown {
            key[shared..unknown].copy_from_slice(Input(suffix).take(unknown - shared)?);
            unknown = shared;
        }
        if unknown == 0 {
            return Ok(key);
        }
    }
    Err(Error::corrupt("a shared prefix is too long"))
}

fn page_count(segment: &Segment<'_>) -> u32 {
    segment.summary.docs.div_ceil(KEYS_PER_PAGE)
}

fn find_in_page(page: &[u8], docs: Range<Doc>, key: &[u8]) -> Result<Result<Doc, Doc>> {
    let mut input = Input(page);
    let mut seeker = Seeker::new(key);
    for doc in docs.clone() {
        match seeker.compare_next(&mut input)? {
            Ordering::Less => {}
            Ordering::Equal => return Ok(Ok(doc)),
            Ordering::Greater => return Ok(Err(doc)),
        }
    }
    Ok(Err(docs.end))
}

#[derive(Default)]
pub(super) struct KeyWriter {
    page: Vec<u8>,
    last: Vec<u8>,
    directory: DirectoryWriter,
}

impl KeyWriter {
    pub(super) fn push(&mut self, rows: &mut Rows, doc: Doc, key: &[u8]) {
        if doc.is_multiple_of(KEYS_PER_PAGE) {
            self.end_page(rows, doc);
        }
        self.page.front_coded(&mut self.last, key);
    }

    /// Writes all that is left of the documents before `end`.
    pub(super) fn flush(&mut self, rows: &mut Rows, end: Doc, more_follow: bool) {
        self.end_page(rows, end);
        self.directory.flush(rows, Section::KeyDirectory, end.div_ceil(KEYS_PER_PAGE), more_follow);
    }

    fn end_page(&mut self, rows: &mut Rows, end: Doc) {
        if !self.page.is_empty() {
            rows.push(Section::Keys, (end - 1) / KEYS_PER_PAGE, self.page.clone());
            self.directory.push(&self.last);
            self.page.clear();
            self.last.clear();
        }
    }
}
