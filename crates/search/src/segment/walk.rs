//! Reading the rows of a section in rising order, without a request for each.

use lodger_kv::Bytes;

use super::{ROWS_PER_REQUEST, Segment};
use crate::Result;
use crate::layout::Section;

/// Each request asks for twice as many rows as the last, so a walk that stops soon wastes little.
pub(super) struct Walk {
    section: Section,
    /// How many rows the section has.
    end: u32,
    batch: u32,
    /// The number of the first of `rows`.
    first: u32,
    rows: Vec<Bytes>,
}

impl Walk {
    pub(super) fn new(section: Section, end: u32, batch: u32) -> Self {
        Self { section, end, batch, first: 0, rows: Vec::new() }
    }

    pub(super) fn row(&mut self, segment: &Segment<'_>, number: u32) -> Result<Bytes> {
        if let Some(row) = number.checked_sub(self.first).and_then(|at| self.rows.get(at as usize))
        {
            return Ok(row.clone());
        }
        // A cached row is no reason to look ahead.
        if let Some(row) = segment.cached_row(self.section, number) {
            return Ok(row);
        }
        let numbers = number..self.end.min(number.saturating_add(self.batch));
        self.first = number;
        self.rows = segment.fetch(self.section, numbers.collect())?;
        self.batch = (2 * self.batch).min(ROWS_PER_REQUEST as u32);
        self.rows.first().cloned().ok_or_else(super::missing)
    }
}
