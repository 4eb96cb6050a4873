//! Finding the objects in JSON Lines, or in one JSON array.
//!
//! It only follows brackets and quotes, and leaves the grammar to whoever reads the object. So objects
//! can be pretty-printed, and one that is broken costs no more than its own lines.

use lodger::Result;

use super::{Content, Each, Lines, ROWID, Row, check_size};
use crate::source::Text;
use crate::{bad_row, unreadable};

pub(crate) struct Objects {
    text: Text,
    lines: Lines,
    last: Last,
    pub(super) numbers_rows: bool,
}

/// What came last.
#[derive(Clone, Copy, PartialEq)]
enum Last {
    Nothing,
    Record,
    OpeningBracket,
    Element,
    Comma,
    ClosingBracket,
}

/// How far an object has been read.
#[derive(Default)]
struct Nesting {
    depth: u64,
    is_in_string: bool,
    is_escaped: bool,
    /// The last byte, other than white space.
    previous: u8,
    is_at_line_start: bool,
}

impl Objects {
    pub(crate) fn new(text: Text) -> Self {
        Self { text, lines: Lines::default(), last: Last::Nothing, numbers_rows: false }
    }

    pub(super) fn for_each(mut self, each: Each<'_>) -> Result<()> {
        let mut number = 0;
        while let Some(first) = self.seek().map_err(|error| self.lines.place().blame(&error))? {
            let place = self.lines.place();
            let mut nesting = Nesting::default();
            let mut text = match first {
                b'{' => self.take(|byte| nesting.takes(byte)),
                _ => self.take(|byte| !b"\r\n".contains(&byte)),
            }
            .map_err(|error| place.blame(&error))?;
            text.truncate(text.trim_ascii_end().len());

            number += 1;
            let content = match self.text.decoding.check(&text) {
                Ok(_) if first != b'{' => Err(unexpected(self.last, Some(first))),
                Ok(json) if json.contains('\0') => Err(bad_row(ZERO_BYTE)),
                checked => checked.map(|_| Content::Json),
            };
            let name = format!("\"{ROWID}\"");
            if self.numbers_rows && first == b'{' && !String::from_utf8_lossy(&text).contains(&name)
            {
                let comma = if text[1..].trim_ascii() == b"}" { "" } else { "," };
                text.splice(1..1, format!("{name}:{number}{comma}").bytes());
            }
            each(Row { place, text, content })?;
        }
        Ok(())
    }

    /// Passes over what lies between rows, and returns the first byte of the next.
    fn seek(&mut self) -> Result<Option<u8>> {
        use Last::*;
        loop {
            self.take(|byte| byte.is_ascii_whitespace())?;
            let next = self.text.bytes.fill_buf().map_err(unreadable)?.first().copied();
            self.last = match (self.last, next) {
                (Nothing | Record | ClosingBracket, None) => return Ok(None),
                (Nothing, Some(b'[')) => OpeningBracket,
                (Nothing | Record, Some(_)) => Record,
                (OpeningBracket | Comma, Some(b'{')) => Element,
                (Element, Some(b',')) => Comma,
                (OpeningBracket | Element, Some(b']')) => ClosingBracket,
                (last, found) => return Err(unexpected(last, found)),
            };
            if matches!(self.last, Record | Element) {
                return Ok(next);
            }
            self.text.bytes.consume(1);
        }
    }

    fn take(&mut self, mut belongs: impl FnMut(u8) -> bool) -> Result<Vec<u8>> {
        let mut taken = Vec::new();
        loop {
            let buffer = self.text.bytes.fill_buf().map_err(unreadable)?;
            let count = buffer.iter().take_while(|&&byte| belongs(byte)).count();
            let is_done = count < buffer.len() || buffer.is_empty();
            taken.extend_from_slice(&buffer[..count]);
            self.lines.pass(&buffer[..count]);
            self.text.bytes.consume(count);
            check_size(&taken)?;
            if is_done {
                return Ok(taken);
            }
        }
    }
}

const ZERO_BYTE: &str =
    "JSON can't hold a zero byte; if the file is UTF-16, give --encoding utf-16le";

impl Nesting {
    /// Returns whether the object goes on with this byte.
    fn takes(&mut self, byte: u8) -> bool {
        let is_line_end = matches!(byte, b'\r' | b'\n');
        let is_closed = self.depth == 0 && self.previous != 0;
        let is_next_record =
            byte == b'{' && self.is_at_line_start && self.has_no_room_for_a_value();
        if is_closed || is_next_record || self.is_in_string && is_line_end {
            return false;
        }
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = self.is_in_string,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => {}
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth -= 1,
            _ => {}
        }
        self.is_at_line_start = is_line_end;
        if byte > b' ' {
            self.previous = byte;
        }
        true
    }

    fn has_no_room_for_a_value(&self) -> bool {
        match self.previous {
            b',' => self.depth == 1,
            previous => !b":[".contains(&previous),
        }
    }
}

fn unexpected(last: Last, found: Option<u8>) -> lodger::Error {
    let expected = match last {
        Last::Nothing | Last::Record => "a JSON object",
        Last::Comma => "a JSON object after the comma",
        Last::OpeningBracket => "a JSON object or `]`",
        Last::Element => "`,` or `]`",
        Last::ClosingBracket => "nothing after the array",
    };
    let found = match found {
        Some(b'`') => "a code fence".to_owned(),
        Some(b'/' | b'#') => "a comment".to_owned(),
        Some(byte) if byte.is_ascii_graphic() => format!("`{}`", char::from(byte)),
        Some(byte) => format!("the byte {byte:#04x}"),
        None => "the end of the input".to_owned(),
    };
    bad_row(format!("expected {expected}, but found {found}"))
}
