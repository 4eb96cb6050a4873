//! How many words each document of a segment has. Scoring needs that for every match, so a page is
//! an array: a byte that gives the width, then little-endian numbers.

use lodger_kv::Bytes;

use super::Segment;
use crate::layout::Section;
use crate::postings::Doc;
use crate::{Error, Result};

pub(super) const LENGTHS_PER_PAGE: u32 = 2048;

/// Reads lengths, and keeps the pages that it has read.
pub(crate) struct Lengths(Vec<Option<Bytes>>);

impl Lengths {
    pub(crate) fn new(segment: &Segment<'_>) -> Self {
        Self(vec![None; segment.summary.docs.div_ceil(LENGTHS_PER_PAGE) as usize])
    }

    /// Returns the lengths of `docs`, which must be in rising order.
    pub(crate) fn many(&mut self, segment: &Segment<'_>, docs: &[Doc]) -> Result<Vec<u32>> {
        let by_page = docs.chunk_by(|a, b| a / LENGTHS_PER_PAGE == b / LENGTHS_PER_PAGE);
        let numbers = by_page.map(|docs| docs[0] / LENGTHS_PER_PAGE);
        let unread: Vec<_> = numbers.filter(|&number| self.0[number as usize].is_none()).collect();
        let mut pages = Vec::new();
        segment.each_row(Section::Lengths, unread.iter().copied(), |page| {
            pages.push(page);
            Ok(())
        })?;
        for (number, page) in unread.into_iter().zip(pages) {
            self.0[number as usize] = Some(page);
        }
        docs.iter().map(|&doc| self.get(segment, doc)).collect()
    }

    #[inline]
    pub(crate) fn get(&mut self, segment: &Segment<'_>, doc: Doc) -> Result<u32> {
        let (number, at) = (doc / LENGTHS_PER_PAGE, (doc % LENGTHS_PER_PAGE) as usize);
        let page = match &mut self.0[number as usize] {
            Some(page) => page,
            unread => unread.insert(segment.row(Section::Lengths, number)?),
        };
        let length = match &**page {
            [1, lengths @ ..] => lengths.get(at).map(|&length| length.into()),
            [2, lengths @ ..] => {
                lengths.as_chunks().0.get(at).map(|&it| u16::from_le_bytes(it).into())
            }
            [4, lengths @ ..] => lengths.as_chunks().0.get(at).map(|&it| u32::from_le_bytes(it)),
            _ => None,
        };
        length.ok_or_else(|| Error::corrupt("a page of lengths is malformed"))
    }
}

pub(super) fn encode(lengths: &[u32]) -> Vec<u8> {
    let width = match lengths.iter().max() {
        None | Some(..0x100) => 1,
        Some(..0x1_0000) => 2,
        Some(_) => 4,
    };
    let mut page = Vec::with_capacity(1 + width * lengths.len());
    page.push(width as u8);
    lengths.iter().for_each(|length| page.extend_from_slice(&length.to_le_bytes()[..width]));
    page
}
