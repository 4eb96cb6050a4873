//! How many words each document of a segment has. Scoring needs that for every match, so a page is
//! an array: a byte that gives the width, then little-endian numbers.

use lodger_kv::Bytes;

use super::Segment;
use crate::layout::Section;
use crate::postings::{Doc, Posting};
use crate::{Error, Result};

pub(super) const LENGTHS_PER_PAGE: u32 = 2048;

/// Some of the pages of a segment.
pub(crate) struct Lengths(Vec<Option<Bytes>>);

impl Lengths {
    /// Reads the lengths of `docs`, which must be in rising order, and of those on the same pages.
    pub(crate) fn read(segment: &Segment<'_>, docs: impl Iterator<Item = Doc>) -> Result<Self> {
        let mut pages = vec![None; segment.summary.docs.div_ceil(LENGTHS_PER_PAGE) as usize];
        let mut numbers: Vec<_> = docs.map(|doc| doc / LENGTHS_PER_PAGE).collect();
        numbers.dedup();
        let mut unread = numbers.iter();
        segment.each_row(Section::Lengths, numbers.iter().copied(), |page| {
            if let Some(place) = unread.next().and_then(|&number| pages.get_mut(number as usize)) {
                *place = Some(page);
            }
            Ok(())
        })?;
        Ok(Self(pages))
    }

    /// Reads the lengths of the documents from `first` on.
    pub(crate) fn from(segment: &Segment<'_>, first: Doc) -> Result<Self> {
        let start = first - first % LENGTHS_PER_PAGE;
        Self::read(segment, (start..segment.summary.docs).step_by(LENGTHS_PER_PAGE as usize))
    }

    /// Visits the postings of each document in turn, with its length. They must be in rising order.
    #[inline]
    pub(crate) fn each(
        segment: &Segment<'_>,
        postings: &[Posting],
        mut visit: impl FnMut(&[Posting], u32),
    ) -> Result<()> {
        let mut rest = postings;
        let mut by_page = std::iter::from_fn(move || {
            let number = rest.first()?.doc / LENGTHS_PER_PAGE;
            let end = rest.partition_point(|it| it.doc / LENGTHS_PER_PAGE <= number);
            Some((number, rest.split_off(..end.max(1))?))
        });
        segment.each_row(Section::Lengths, by_page.clone().map(|(number, _)| number), |page| {
            let page = &*page;
            let (_, postings) = by_page.next().unwrap_or_default();
            for same in postings.chunk_by(|a, b| a.doc == b.doc) {
                visit(same, length(page, same[0].doc)?);
            }
            Ok(())
        })
    }

    #[inline]
    pub(crate) fn get(&self, doc: Doc) -> Result<u32> {
        let page = self.0.get((doc / LENGTHS_PER_PAGE) as usize).and_then(Option::as_deref);
        length(page.unwrap_or_default(), doc)
    }
}

#[inline]
fn length(page: &[u8], doc: Doc) -> Result<u32> {
    let at = (doc % LENGTHS_PER_PAGE) as usize;
    let length = match page {
        [1, lengths @ ..] => lengths.get(at).map(|&length| length.into()),
        [2, lengths @ ..] => lengths.as_chunks().0.get(at).map(|&it| u16::from_le_bytes(it).into()),
        [4, lengths @ ..] => lengths.as_chunks().0.get(at).map(|&it| u32::from_le_bytes(it)),
        _ => None,
    };
    length.ok_or_else(|| Error::corrupt("a page of lengths is malformed"))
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
