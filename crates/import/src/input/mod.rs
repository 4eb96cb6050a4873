//! Splitting an input into rows, one at a time.
//!
//! A row that is malformed is still a row, which carries its fault, so an import can set it aside and
//! go on. Only what leaves the rest unreadable ends the input.

pub(crate) mod csv;
pub(crate) mod header;
pub(crate) mod json;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;

use std::fmt;

use lodger::{Error, ErrorKind, Result};

use crate::{ROW_BYTES, reword};

/// The key field that takes the number of a row which has no key of its own.
pub(crate) const ROWID: &str = "rowid";

pub(crate) enum Input {
    Json(json::Objects),
    Csv(Box<csv::Table>),
    #[cfg(feature = "sqlite")]
    Sqlite(sqlite::Table),
}

pub(crate) struct Row {
    pub(crate) place: Place,
    /// As it was written, without its line end. A row of SQLite has none.
    pub(crate) text: Vec<u8>,
    pub(crate) content: Result<Content>,
}

pub(crate) enum Content {
    /// The row's text is an object.
    Json,
    Cells(Vec<Cell>),
}

#[cfg_attr(not(feature = "sqlite"), expect(dead_code, reason = "only SQLite's cells have types"))]
pub(crate) enum Cell {
    Null,
    /// From a CSV file, where nothing has a type and no value is an empty cell.
    Written(String),
    Text(String),
    /// In digits that say exactly what it is.
    Number(String),
    Blob(Vec<u8>),
}

#[derive(Clone, Copy)]
pub(crate) enum Place {
    /// Where the row starts.
    Line(u64),
    /// Its `rowid`, or else its place in the table.
    #[cfg(feature = "sqlite")]
    Row(i64),
}

pub(crate) type Each<'a> = &'a mut dyn FnMut(Row) -> Result<()>;

impl Input {
    /// Has each row give a [`ROWID`], unless it has one.
    pub(crate) fn number_rows(&mut self) {
        match self {
            Self::Json(objects) => objects.numbers_rows = true,
            Self::Csv(table) => table.number_rows(),
            #[cfg(feature = "sqlite")]
            Self::Sqlite(table) => table.number_rows(),
        }
    }

    pub(crate) fn columns(&self) -> &[String] {
        match self {
            Self::Json(_) => &[],
            Self::Csv(table) => &table.columns,
            #[cfg(feature = "sqlite")]
            Self::Sqlite(table) => &table.columns,
        }
    }

    pub(crate) fn for_each(self, each: Each<'_>) -> Result<()> {
        match self {
            Self::Json(objects) => objects.for_each(each),
            Self::Csv(table) => table.for_each(each),
            #[cfg(feature = "sqlite")]
            Self::Sqlite(table) => table.for_each(each),
        }
    }
}

impl Row {
    pub(crate) fn bytes(&self) -> usize {
        let Ok(Content::Cells(cells)) = &self.content else { return self.text.len() };
        let size = |cell: &Cell| match cell {
            Cell::Null => 0,
            Cell::Written(text) | Cell::Text(text) | Cell::Number(text) => text.len(),
            Cell::Blob(bytes) => bytes.len(),
        };
        cells.iter().map(|cell| size(cell) + size_of::<Cell>()).sum()
    }
}

impl Place {
    pub(crate) fn blame(self, error: &Error) -> Error {
        reword(error, |cause| format!("{self}: {cause}"))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            #[cfg(feature = "sqlite")]
            Self::Row(number) => write!(f, "row {number}"),
        }
    }
}

/// Counts lines that end in LF, CRLF or CR.
#[derive(Default)]
struct Lines {
    ended: u64,
    follows_cr: bool,
}

impl Lines {
    fn pass(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.ended += u64::from(byte == b'\r' || byte == b'\n' && !self.follows_cr);
            self.follows_cr = byte == b'\r';
        }
    }

    fn place(&self) -> Place {
        Place::Line(self.ended + 1)
    }
}

fn check_size(text: &[u8]) -> Result<()> {
    if text.len() <= ROW_BYTES {
        return Ok(());
    }
    let message =
        format!("the row is over the limit of {ROW_BYTES} bytes, or a quote is never closed");
    Err(Error::new(ErrorKind::TooLarge, message))
}
