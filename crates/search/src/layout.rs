//! Every key of an index.
//!
//! | Key | Value |
//! |---|---|
//! | `(0)` | The manifest: the segments, the merges under way, and where the log starts |
//! | `(1, epoch, stamp)` | A row of the log: documents that one transaction put or removed |
//! | `(2, segment, 0, 0)` | A bit for each document of the segment that has since been replaced |
//! | `(2, segment, 1, page)` | The keys of some documents |
//! | `(2, segment, 2, pages)` | The last key of some pages, up to so many |
//! | `(2, segment, 3, page)` | The lengths of some documents |
//! | `(2, segment, 4, page)` | A page of the dictionary |
//! | `(2, segment, 5, pages)` | The last term of some pages, up to so many |
//! | `(2, segment, 6, block)` | A block of postings |
//! | `(2, segment, 7, part)` | Where the documents of an unfinished merge came from |
//!
//! Only the manifest and the dead bits are ever overwritten, and no scan crosses them. Numbers of
//! segments aren't used again and the log is read from its start, so no scan meets a cleared key.

use lodger_kv::{KeyRange, Stamped, Subspace, Versionstamp};

use crate::{Error, Result};

const MANIFEST: u16 = 0;
const LOG: u16 = 1;
const SEGMENTS: u16 = 2;

/// A place in the log.
pub(crate) type Mark = (u32, Versionstamp);

#[derive(Clone, Debug)]
pub(crate) struct Layout(pub(crate) Subspace);

impl Layout {
    pub(crate) fn manifest(&self) -> Vec<u8> {
        self.0.pack(MANIFEST)
    }

    pub(crate) fn new_log_entry(&self, (epoch, stamp): Mark) -> Stamped {
        self.0.pack_stamped((LOG, epoch), stamp, ())
    }

    /// Returns the places of a transaction's own rows, from one stamp on.
    pub(crate) fn pending_log_from(&self, epoch: u32, order: u32) -> KeyRange {
        let key = |order| self.0.pack((LOG, epoch, Versionstamp::pending(order)));
        (key(order)..key(u32::MAX)).into()
    }

    pub(crate) fn log_after(&self, mark: Mark) -> KeyRange {
        let mut start = self.0.pack((LOG, mark));
        start.push(0);
        (start..self.0.pack(LOG + 1)).into()
    }

    /// Returns the log after one mark, up to and including another.
    pub(crate) fn log_between(&self, after: Mark, last: Mark) -> KeyRange {
        self.log_after(after).intersect(..=self.0.pack((LOG, last)))
    }

    pub(crate) fn mark(&self, log_key: &[u8]) -> Result<Mark> {
        let unpacked = self.0.unpack::<(u16, u32, Versionstamp)>(log_key);
        let (_, epoch, stamp) = unpacked.map_err(|_| Error::corrupt("a log key is malformed"))?;
        Ok((epoch, stamp))
    }

    pub(crate) fn segment(&self, id: u64) -> SegmentLayout<'_> {
        SegmentLayout { index: &self.0, id }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Section {
    Dead = 0,
    Keys = 1,
    KeyDirectory = 2,
    Lengths = 3,
    Dictionary = 4,
    TermDirectory = 5,
    Blocks = 6,
    Origins = 7,
}

#[derive(Clone, Copy)]
pub(crate) struct SegmentLayout<'a> {
    index: &'a Subspace,
    id: u64,
}

impl SegmentLayout<'_> {
    pub(crate) fn key(self, section: Section, number: u32) -> Vec<u8> {
        self.index.pack((SEGMENTS, self.id, section as u16, number))
    }

    pub(crate) fn section(self, section: Section) -> KeyRange {
        self.index.child((SEGMENTS, self.id, section as u16)).range()
    }

    pub(crate) fn all(self) -> KeyRange {
        self.index.child((SEGMENTS, self.id)).range()
    }
}
