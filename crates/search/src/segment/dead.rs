//! The documents of a segment that have been replaced or removed since it was written.

use super::Segment;
use crate::Result;
use crate::error::ensure;
use crate::layout::Section;
use crate::postings::Doc;

/// The documents of a segment that have been replaced or removed, as a bit each.
#[derive(Clone, Default)]
pub(crate) struct Dead(Vec<u8>);

impl Dead {
    /// The row changes while the segment's hash stays, so it is never cached as a row.
    pub(crate) fn read(segment: &Segment<'_>) -> Result<Self> {
        if segment.summary.dead == 0 {
            return Ok(Self::default());
        }
        let bits = segment.stored_row(Section::Dead, 0)?;
        let end = bits.last().map_or(0, |last| 8 * bits.len() - last.leading_zeros() as usize);
        ensure(end <= segment.summary.docs as usize, "a dead document is out of range")?;
        Ok(Self(bits.to_vec()))
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn contains(&self, doc: Doc) -> bool {
        self.0.get(doc as usize / 8).is_some_and(|byte| byte >> (doc % 8) & 1 == 1)
    }

    /// Returns whether a document from `first` to `last` may be dead.
    pub(crate) fn touches(&self, first: Doc, last: Doc) -> bool {
        let mut bytes = self.0.iter().take(last as usize / 8 + 1).skip(first as usize / 8);
        bytes.any(|&byte| byte != 0)
    }

    pub(crate) fn insert(&mut self, doc: Doc) {
        let at = doc as usize / 8;
        self.0.resize(self.0.len().max(at + 1), 0);
        self.0[at] |= 1 << (doc % 8);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Doc> {
        (0..8 * self.0.len() as Doc).filter(|&doc| self.contains(doc))
    }
}
