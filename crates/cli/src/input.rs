//! Reading records from JSON Lines or one JSON array, a record at a time.
//!
//! Lines mean nothing to the reader, apart from in errors: it takes objects that follow each other,
//! and lets serde_json find where each ends. So pretty-printed objects need no code of their own.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use lodger::{AnyRecord, Error, ErrorKind, Result, Schema};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::failure::reword;

/// The most JSON for one record. It leaves room for the largest record in base64, or with escapes.
const JSON_BYTES: usize = 4 * lodger::limits::RECORD_BYTES;

pub(crate) struct Entry {
    /// The line on which the record starts.
    pub(crate) line: u64,
    pub(crate) record: AnyRecord,
}

pub(crate) struct Input {
    text: BufReader<Box<dyn Read>>,
    schema: Schema,
    record_type: String,
    line: u64,
    place: Place,
}

/// What came last.
#[derive(Clone, Copy)]
enum Place {
    Start,
    Record,
    OpeningBracket,
    Element,
    Comma,
    ClosingBracket,
}

impl Input {
    pub(crate) fn new(bytes: impl Read + 'static, schema: Schema, name: &str) -> Result<Self> {
        // UTF-8 passes through unchecked, since the decoder would replace what is invalid.
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Self {
            text: BufReader::with_capacity(64 << 10, Box::new(text)),
            record_type: schema.record_type(name)?.to_owned(),
            schema,
            line: 1,
            place: Place::Start,
        })
    }

    /// Returns the next record, or `None` at the end.
    pub(crate) fn read(&mut self) -> Result<Option<Entry>> {
        let found = self.seek_record();
        let line = self.line;
        let record = found.and_then(|found| found.then(|| self.record()).transpose());
        let entry = record.map(|record| record.map(|record| Entry { line, record }));
        entry.map_err(|error| on_line(line, &error))
    }

    /// Passes over what lies between records, and returns whether another starts here.
    fn seek_record(&mut self) -> Result<bool> {
        use Place::*;
        loop {
            let next = self.text.fill_buf().map_err(|error| unreadable(&error))?.first().copied();
            self.place = match (self.place, next) {
                (place, Some(b' ' | b'\t' | b'\r' | b'\n')) => place,
                (Start | Record, Some(b'{')) => Record,
                (OpeningBracket | Comma, Some(b'{')) => Element,
                (Start, Some(b'[')) => OpeningBracket,
                (Element, Some(b',')) => Comma,
                (OpeningBracket | Element, Some(b']')) => ClosingBracket,
                (Start | Record | ClosingBracket, None) => return Ok(false),
                (place, found) => return Err(unexpected(place, found)),
            };
            if next == Some(b'{') {
                return Ok(true);
            }
            self.line += u64::from(next == Some(b'\n'));
            self.text.consume(1);
        }
    }

    fn record(&mut self) -> Result<AnyRecord> {
        let mut tape = Tape { text: &mut self.text, bytes: Vec::with_capacity(1024) };
        let syntax = IgnoredAny::deserialize(&mut serde_json::Deserializer::from_reader(&mut tape));
        if tape.bytes.len() > JSON_BYTES {
            let message = format!("the record's JSON is over the limit of {JSON_BYTES} bytes");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        if let Some(error) = syntax.as_ref().err().filter(|error| error.is_io()) {
            return Err(unreadable(error));
        }
        let lines = tape.bytes.iter().filter(|&&byte| byte == b'\n').count() as u64;
        self.line += lines;

        // Malformed JSON is read again too, because the schema can name the field that it lies in.
        let json = text_of(&tape.bytes, syntax.is_ok())?;
        let record = AnyRecord::from_json(&self.schema, &self.record_type, &json);
        match (record, syntax) {
            (record, Ok(_)) => record,
            (Err(error), Err(_)) if !json.trim_end().contains('\n') => Err(error),
            (Err(error), Err(_)) => {
                Err(reword(&error, |cause| format!("{cause} (noticed on line {})", self.line)))
            }
            (Ok(_), Err(error)) => Err(malformed(error.to_string())),
        }
    }
}

/// Keeps what serde_json reads, which it does a byte at a time and no further than the object's end.
struct Tape<'a, R> {
    text: &'a mut R,
    bytes: Vec<u8>,
}

impl<R: BufRead> Read for Tape<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let (Some(slot), Some(&byte)) = (out.first_mut(), self.text.fill_buf()?.first()) else {
            return Ok(0);
        };
        if self.bytes.len() > JSON_BYTES {
            return Ok(0);
        }
        *slot = byte;
        self.bytes.push(byte);
        self.text.consume(1);
        Ok(1)
    }
}

fn text_of(bytes: &[u8], is_well_formed: bool) -> Result<Cow<'_, str>> {
    const ADVICE: &str = "save the file as UTF-8, or as UTF-16 with a byte-order mark";
    let error = match str::from_utf8(bytes) {
        Ok(text) if text.ends_with('\0') => {
            return Err(malformed(format!("JSON can't hold a zero byte; {ADVICE}")));
        }
        Ok(text) => return Ok(text.into()),
        Err(error) => error,
    };
    // A syntax error can stop the reading inside a character. Such text is only ever diagnosed.
    if !is_well_formed && error.error_len().is_none() {
        return Ok(String::from_utf8_lossy(bytes));
    }
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let before = &valid[valid.floor_char_boundary(valid.len().saturating_sub(40))..];
    Err(malformed(format!("the text after `{}` is not valid UTF-8; {ADVICE}", before.trim_start())))
}

pub(crate) fn on_line(line: u64, error: &Error) -> Error {
    reword(error, |cause| format!("line {line}: {cause}"))
}

fn unexpected(place: Place, found: Option<u8>) -> Error {
    let expected = match place {
        Place::Start => "a JSON object, or an array of them",
        Place::Record => "a JSON object",
        Place::Comma => "a JSON object after the comma",
        Place::OpeningBracket => "a JSON object or `]`",
        Place::Element => "`,` or `]`",
        Place::ClosingBracket => "nothing after the array",
    };
    let found = match found {
        Some(byte) if byte.is_ascii_graphic() => format!("`{}`", char::from(byte)),
        Some(byte) => format!("the byte {byte:#04x}"),
        None => "the end of the input".to_owned(),
    };
    malformed(format!("expected {expected}, but found {found}"))
}

fn malformed(message: String) -> Error {
    Error::new(ErrorKind::InvalidRecord, message)
}

fn unreadable(cause: &dyn std::error::Error) -> Error {
    Error::new(ErrorKind::Storage, format!("can't read the input: {cause}"))
}
