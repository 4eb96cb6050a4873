//! The rows of a CSV or TSV file.
//!
//! `csv-core` finds the cells. It makes the best of any quotes, so each cell is compared with its text.

use std::io::{BufRead, BufReader};

use csv_core::ReadFieldResult;
use lodger::unstable::import::{loosely, quoted};
use lodger::{Error, ErrorKind, Result};

use super::header::{Header, Separator};
use super::{Cell, Content, Each, Lines, Place, ROWID, Row, check_size};
use crate::source::{Decoding, Text, peek};
use crate::{COLUMNS, bad_row, formula, unreadable};

/// The header has to lie in so many bytes.
const SAMPLE_BYTES: usize = 256 << 10;

pub(crate) struct Table {
    splitter: Splitter<Box<dyn BufRead>>,
    decoding: Decoding,
    /// One with no name is empty here.
    pub(crate) columns: Vec<String>,
    header_text: Vec<u8>,
    pub(crate) header_place: Place,
    /// How many rows above the header weren't empty.
    pub(crate) titles: usize,
    numbers_rows: bool,
    /// Of the numbers in each column so far.
    sums: Vec<f64>,
}

pub(super) struct Splitter<R> {
    text: R,
    parser: csv_core::Reader,
    separator: Separator,
    lines: Lines,
}

/// A row that isn't blank.
pub(super) struct Split {
    place: Place,
    text: Vec<u8>,
    pub(super) cells: Vec<Vec<u8>>,
    has_stray_quote: bool,
}

impl Table {
    /// `find` looks for the header in the file's start. Returns `None` if the file is blank.
    pub(crate) fn open(
        text: Text,
        find: impl FnOnce(&[u8]) -> Result<Option<Header>>,
    ) -> Result<Option<Self>> {
        let (sample, bytes) = peek(text.bytes, SAMPLE_BYTES)?;
        if sample.iter().take(4).any(|&byte| byte == 0) {
            return Err(bad_row("the input isn't text; if it is UTF-16, give --encoding utf-16le"));
        }
        let Some(Header { separator, titles }) = find(&sample)? else { return Ok(None) };
        let bytes: Box<dyn BufRead> = Box::new(BufReader::with_capacity(64 << 10, bytes));
        let mut splitter = Splitter::new(bytes, separator);
        for _ in 0..titles {
            splitter.next()?;
        }
        let Some(header) = splitter.next()? else { return Ok(None) };
        text.decoding.check(&header.text).map_err(|error| header.place.blame(&error))?;
        let name = |cell: &Vec<u8>| String::from_utf8_lossy(cell).trim().to_owned();
        Ok(Some(Self {
            splitter,
            decoding: text.decoding,
            columns: header.cells.iter().map(name).collect(),
            header_text: header.text,
            header_place: header.place,
            titles,
            numbers_rows: false,
            sums: vec![0.0; header.cells.len()],
        }))
    }

    pub(crate) fn separator(&self) -> u8 {
        self.splitter.separator.byte
    }

    pub(super) fn number_rows(&mut self) {
        self.numbers_rows = !self.columns.iter().any(|name| loosely(name) == ROWID);
        if self.numbers_rows {
            self.columns.insert(0, ROWID.to_owned());
        }
    }

    pub(crate) fn header_text(&self) -> Vec<u8> {
        self.numbered(ROWID, self.header_text.clone())
    }

    fn numbered(&self, number: &str, mut text: Vec<u8>) -> Vec<u8> {
        if self.numbers_rows {
            let Separator { byte, is_padded } = self.splitter.separator;
            text.splice(..0, number.bytes().chain([byte]).chain(is_padded.then_some(b' ')));
        }
        text
    }

    pub(super) fn for_each(mut self, each: Each<'_>) -> Result<()> {
        let mut count = 0_u64;
        while let Some(split) = self.splitter.next()? {
            count += 1;
            let number = count.to_string();
            let checked = self.check(&split, count);
            let Split { place, text, cells, .. } = split;
            let content = checked.map(|()| {
                let cells =
                    cells.into_iter().map(|cell| String::from_utf8(cell).unwrap_or_default());
                let number = self.numbers_rows.then(|| number.clone());
                Content::Cells(number.into_iter().chain(cells).map(Cell::Written).collect())
            });
            each(Row { place, text: self.numbered(&number, text), content })?;
        }
        Ok(())
    }

    fn check(&mut self, row: &Split, count: u64) -> Result<()> {
        self.decoding.check(&row.text)?;
        if row.text.trim_ascii() == b"```" {
            return Err(bad_row("the row is the end of a code fence; delete it"));
        }
        if row.has_stray_quote {
            return Err(bad_row(
                "a quote is never closed, or one inside a quoted cell isn't doubled",
            ));
        }
        let columns = &self.columns[usize::from(self.numbers_rows)..];
        let named = columns.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let has_surplus = row.cells.iter().skip(columns.len()).any(|cell| !is_blank(cell));
        if has_surplus || row.cells.len() < named {
            let separator = char::from(self.splitter.separator.byte);
            return Err(bad_row(format!(
                "the header has {named} cells and this row has {}; a cell with a {separator:?} or a line break needs quotes",
                row.cells.len()
            )));
        }
        if row.text == self.header_text {
            return Err(bad_row(
                "the row repeats the header; delete it, or put its first cell in quotes",
            ));
        }
        self.check_not_a_total(row, count)
    }

    fn check_not_a_total(&mut self, row: &Split, count: u64) -> Result<()> {
        let number = |cell: &Vec<u8>| {
            let text = str::from_utf8(cell).ok().filter(|text| text.len() < 30)?;
            text.trim().replace(',', ".").parse::<f64>().ok()
        };
        let numbers = Vec::from_iter(row.cells.iter().map(number));
        let is_sum = |(number, sum): (&Option<f64>, &f64)| {
            *sum != 0.0
                && number.is_some_and(|number| (number - sum).abs() <= 0.01 + sum.abs() * 1e-9)
        };
        let first = row.cells.iter().find(|cell| !is_blank(cell));
        if let Some(label) = first.map(|cell| String::from_utf8_lossy(cell))
            && formula::labels_a_total(&label)
            && !row.text.contains(&b'"')
            && count > 2
            && numbers.iter().zip(&self.sums).any(is_sum)
        {
            let label = quoted(&label);
            return Err(bad_row(format!(
                "the row sums up those above it; delete it, or put {label} in quotes if it is a record"
            )));
        }
        self.sums.iter_mut().zip(numbers).for_each(|(sum, number)| *sum += number.unwrap_or(0.0));
        Ok(())
    }
}

impl<R: BufRead> Splitter<R> {
    pub(super) fn new(text: R, separator: Separator) -> Self {
        let parser = csv_core::ReaderBuilder::new().delimiter(separator.byte).build();
        Self { text, parser, separator, lines: Lines::default() }
    }

    pub(super) fn next(&mut self) -> Result<Option<Split>> {
        while self.skip(b"\r\n")? {
            let place = self.lines.place();
            let mut row =
                Split { place, text: Vec::new(), cells: Vec::new(), has_stray_quote: false };
            while self.read_cell(&mut row).map_err(|error| place.blame(&error))? {}
            // White space counts if it is in quotes.
            let is_quoted = row.text.contains(&b'"');
            if !row
                .cells
                .iter()
                .all(|cell| if is_quoted { cell.is_empty() } else { is_blank(cell) })
            {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// Returns whether anything follows those bytes.
    fn skip(&mut self, bytes: &[u8]) -> Result<bool> {
        loop {
            match self.text.fill_buf().map_err(unreadable)?.first().copied() {
                Some(byte) if bytes.contains(&byte) => self.lines.pass(&[byte]),
                next => return Ok(next.is_some()),
            }
            self.text.consume(1);
        }
    }

    /// Returns whether the row goes on.
    fn read_cell(&mut self, row: &mut Split) -> Result<bool> {
        if row.cells.len() == COLUMNS {
            let message = format!("the row is over the limit of {COLUMNS} cells");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        if self.separator.is_padded && !row.cells.is_empty() {
            self.skip(b" ")?;
            row.text.push(b' ');
        }
        let start = row.text.len();
        let mut cell = Vec::new();
        let (goes_on, terminator) = loop {
            let input = self.text.fill_buf().map_err(unreadable)?;
            let mut output = [0; 256];
            let (outcome, read, written) = self.parser.read_field(input, &mut output);
            row.text.extend_from_slice(&input[..read]);
            cell.extend_from_slice(&output[..written]);
            self.lines.pass(&input[..read]);
            self.text.consume(read);
            check_size(&row.text)?;
            match outcome {
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
                ReadFieldResult::Field { record_end } => break (!record_end, read.min(1)),
                ReadFieldResult::End => break (false, 0),
            }
        };

        let end = row.text.len() - terminator;
        let written = &row.text[start..end];
        let quotes = cell.iter().filter(|&&byte| byte == b'"').count();
        let is_well_quoted = written.len() == cell.len() + quotes + 2 && written.ends_with(b"\"");
        if written.starts_with(b"\"") && !is_well_quoted {
            // Many programs write TSV with no quoting at all.
            let is_literal =
                self.separator.byte == b'\t' && !written.iter().any(u8::is_ascii_control);
            row.has_stray_quote |= !is_literal;
            cell = written.to_vec();
        }
        row.cells.push(cell);
        if !goes_on {
            row.text.truncate(end);
        }
        Ok(goes_on)
    }
}

pub(super) fn is_blank(cell: &[u8]) -> bool {
    cell.trim_ascii().is_empty()
}
