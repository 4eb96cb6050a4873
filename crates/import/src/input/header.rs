//! Finding a CSV file's separator, and its header among the titles above it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use lodger::Result;
use lodger::unstable::import::{find_field, quoted};
use prost_reflect::MessageDescriptor;

use super::csv::{Splitter, is_blank};
use crate::bad_row;

/// Where two do equally well, the first is taken.
pub(crate) const ANY_SEPARATOR: &[u8] = b",;\t|";
pub(crate) const TAB: &[u8] = b"\t";

const ROWS_SEARCHED: usize = 100;

#[derive(Clone, Copy)]
pub(crate) struct Separator {
    pub(super) byte: u8,
    /// Whether spaces follow it which aren't part of the cell.
    pub(super) is_padded: bool,
}

pub(crate) struct Header {
    pub(super) separator: Separator,
    /// How many rows lie above it.
    pub(super) titles: usize,
}

/// The first rows of a file, if it has this separator.
struct Sample {
    separator: u8,
    rows: Vec<Vec<Vec<u8>>>,
}

/// Returns the first row that names the most fields, or `None` if there are no rows.
pub(crate) fn by_fields(
    start: &[u8],
    separators: &[u8],
    message: &MessageDescriptor,
) -> Result<Option<Header>> {
    let fields_named = |row: &[Vec<u8>]| {
        let field = |cell: &Vec<u8>| find_field(message, String::from_utf8_lossy(cell).trim());
        BTreeSet::from_iter(row.iter().filter_map(field).map(|field| field.number())).len()
    };
    let samples = Vec::from_iter(separators.iter().map(|&separator| Sample::new(start, separator)));
    let rows = samples.iter().flat_map(|sample| (0..sample.rows.len()).map(move |at| (sample, at)));
    let scored = rows.map(|(sample, at)| (fields_named(&sample.rows[at]), sample, at));
    match scored
        .min_by_key(|&(named, sample, at)| (Reverse(named), at, Reverse(sample.rows[at].len())))
    {
        None => Ok(None),
        Some((0, ..)) => {
            let text = String::from_utf8_lossy(start);
            let first = quoted(text.trim_start().lines().next().unwrap_or_default());
            let example = Vec::from_iter(message.fields().take(3).map(|it| it.name().to_owned()));
            Err(bad_row(format!(
                "the input is neither JSON nor a table with a header that names fields of {}, such as {:?}; it starts with {first}",
                message.full_name(),
                example.join(",")
            )))
        }
        Some((_, sample, best)) => {
            // Where two files have been joined, the second header may be the wider.
            let is_header = |row: &Vec<Vec<u8>>| fields_named(row) > (filled(row) / 2).max(1);
            Ok(Some(sample.header(sample.rows[..best].iter().position(is_header).unwrap_or(best))))
        }
    }
}

/// With no schema: the separator is the one that gives the most rows of one width. The header is the
/// first of those that is more than half full.
pub(crate) fn by_shape(start: &[u8], separators: &[u8]) -> Option<Header> {
    let samples = separators.iter().map(|&separator| Sample::new(start, separator));
    let sample = samples.min_by_key(|sample| {
        let (rows, width) = sample.usual_width();
        Reverse((width > 1 && rows * 2 >= sample.rows.len(), rows, width))
    })?;
    let (_, width) = sample.usual_width();
    let rows = || sample.rows.iter().enumerate().filter(|(_, row)| row.len() == width);
    let most = rows().map(|(_, row)| filled(row)).max()?;
    // The first column often has no name.
    let (at, _) = rows().find(|(_, row)| (filled(&row[1..]) + 1) * 2 > most)?;
    Some(sample.header(at))
}

fn filled(row: &[Vec<u8>]) -> usize {
    row.iter().filter(|cell| !is_blank(cell)).count()
}

impl Sample {
    fn new(start: &[u8], separator: u8) -> Self {
        let mut splitter = Splitter::new(start, Separator { byte: separator, is_padded: false });
        let rows = std::iter::from_fn(|| splitter.next().ok().flatten()).take(ROWS_SEARCHED);
        Self { separator, rows: rows.map(|row| row.cells).collect() }
    }

    /// Returns how many rows have the most common width, and that.
    fn usual_width(&self) -> (usize, usize) {
        let count = |width: usize| self.rows.iter().filter(|row| row.len() == width).count();
        self.rows.iter().map(|row| (count(row.len()), row.len())).max().unwrap_or_default()
    }

    fn header(&self, at: usize) -> Header {
        let later = &self.rows[at][1..];
        let is_padded = !later.is_empty() && later.iter().all(|cell| cell.starts_with(b" "));
        Header { separator: Separator { byte: self.separator, is_padded }, titles: at }
    }
}
