//! Every key of an index.
//!
//! | Key | Value |
//! |---|---|
//! | `(0)` | The manifest: the segments, the merges under way, and where the log starts |
//! | `(1, epoch, stamp)` | A log entry: one document put or removed |
//! | `(2, segment, 0)` | A bit for each document of the segment that has since been replaced |
//! | `(2, segment, 1, page)` | The keys of some documents |
//! | `(2, segment, 2, key)` | The number of the page that ends with this key |
//! | `(2, segment, 3, page)` | The lengths of some documents |
//! | `(2, segment, 4, term)` | The dictionary page that ends with this term |
//! | `(2, segment, 5, block)` | A block of postings |
//! | `(2, segment, 6, part)` | Where the documents of an unfinished merge came from |
//!
//! Only the manifest and the dead bits are ever overwritten, and no scan crosses them. Numbers of
//! segments aren't used again and the log is read from its start, so no scan meets a cleared key.

use lodger_kv::tuple::Pack;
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

    pub(crate) fn log(&self) -> KeyRange {
        self.0.child(LOG).range()
    }

    pub(crate) fn log_after(&self, mark: Mark) -> KeyRange {
        self.log().after(&self.0.pack((LOG, mark)))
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

    pub(crate) fn segment(&self, id: u64) -> SegmentLayout {
        SegmentLayout(self.0.child((SEGMENTS, id)))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Section {
    Dead = 0,
    Keys = 1,
    KeyPages = 2,
    Lengths = 3,
    Dictionary = 4,
    Blocks = 5,
    Origins = 6,
}

pub(crate) struct SegmentLayout(Subspace);

impl SegmentLayout {
    pub(crate) fn key(&self, section: Section, suffix: impl Pack) -> Vec<u8> {
        self.0.pack((section as u16, suffix))
    }

    /// Returns the keys of a section from the one with this suffix on.
    pub(crate) fn from(&self, section: Section, suffix: impl Pack) -> KeyRange {
        (self.key(section, suffix)..self.0.pack(section as u16 + 1)).into()
    }

    pub(crate) fn all(&self) -> KeyRange {
        self.0.range()
    }
}
