//! Keeping stored text from commanding the terminal that shows it.

use std::io::{self, Write};

use lodger::{Error, ErrorKind, Result};
use serde::Serialize;
use serde_json::ser::Formatter;

/// Control codes, and the marks that reorder the text around them.
fn is_command(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Returns the text on one line, with its control codes spelled out.
pub(crate) fn line(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_command(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// Like [`line`], but keeps the line breaks.
pub(crate) fn lines(text: &str) -> String {
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// Returns compact JSON with no control codes in it.
pub(crate) fn json(value: &impl Serialize) -> Result<String> {
    let unprintable =
        |cause: &dyn std::error::Error| Error::new(ErrorKind::InvalidRecord, cause.to_string());
    let mut text = Vec::new();
    value
        .serialize(&mut serde_json::Serializer::with_formatter(&mut text, Escaping))
        .map_err(|error| unprintable(&error))?;
    String::from_utf8(text).map_err(|error| unprintable(&error))
}

/// JSON itself requires escapes only below U+0020, but terminals also obey U+007F to U+009F.
struct Escaping;

impl Formatter for Escaping {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        mut text: &str,
    ) -> io::Result<()> {
        while let Some((at, c)) = text.char_indices().find(|&(_, c)| is_command(c)) {
            write!(out, "{}\\u{:04x}", &text[..at], u32::from(c))?;
            text = &text[at + c.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }
}
