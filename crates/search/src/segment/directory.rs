//! The way from a term, or from a document's key, to the one page that can hold it.
//!
//! A directory lists the last entry of every page. It is read whole and then cached, since a scan
//! to find a page would cost more than all else in a search for a rare word. Each step of a writer
//! adds one row to it. A section of one page needs none.

use std::sync::Arc;

use super::{Rows, Segment};
use crate::Result;
use crate::cache::{self, Item};
use crate::codec::{Input, Output};
use crate::error::ensure;
use crate::layout::Section;
use crate::order::Headed;

#[derive(Default)]
pub(crate) struct Directory {
    /// For each page, the head of its last entry and the place of the whole in `bytes`.
    lasts: Vec<(u64, std::ops::Range<usize>)>,
    bytes: Vec<u8>,
}

impl Directory {
    /// Returns nothing if there is only one page, or none.
    pub(crate) fn read(
        segment: &Segment<'_>,
        section: Section,
        pages: u32,
    ) -> Result<Option<Arc<Self>>> {
        let read = || {
            let mut directory = Self::default();
            let mut last = Vec::new();
            for row in segment.reader.range(segment.layout().section(section)) {
                let (_, row) = row?;
                let mut input = Input(&row);
                while !input.is_empty() {
                    input.front_coded(&mut last)?;
                    let start = directory.bytes.len();
                    directory.lasts.push((Headed::new(&last).head, start..start + last.len()));
                    directory.bytes.extend_from_slice(&last);
                }
            }
            ensure(directory.lasts.len() == pages as usize, "a directory has lost pages")?;
            directory.lasts.shrink_to_fit();
            directory.bytes.shrink_to_fit();
            let bytes = size_of_val(&*directory.lasts) + directory.bytes.len();
            Ok((directory, bytes))
        };
        (pages > 1)
            .then(|| cache::derived(segment.cached(Item::Directory(section)), read))
            .transpose()
    }

    /// Returns the first page that doesn't end before `entry`, or else the number of pages.
    pub(crate) fn page_of(&self, entry: &[u8]) -> u32 {
        let entry = Headed::new(entry);
        let page = self.lasts.partition_point(|(head, place)| {
            Headed { head: *head, bytes: &self.bytes[place.clone()] } < entry
        });
        page as u32
    }
}

#[derive(Default)]
pub(super) struct DirectoryWriter {
    row: Vec<u8>,
    last: Vec<u8>,
}

impl DirectoryWriter {
    pub(super) fn push(&mut self, last_of_page: &[u8]) {
        self.row.front_coded(&mut self.last, last_of_page);
    }

    /// Writes this step's row. `pages` counts those of earlier steps too.
    pub(super) fn flush(
        &mut self,
        rows: &mut Rows,
        section: Section,
        pages: u32,
        more_follow: bool,
    ) {
        let row = std::mem::take(self).row;
        if !row.is_empty() && (pages > 1 || more_follow) {
            rows.push(section, pages, row);
        }
    }
}
