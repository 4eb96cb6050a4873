//! A file or a stream: unzipping it, telling its format, and turning it into text.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::str::FromStr;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use lodger::{Error, ErrorKind, Result};

use crate::{bad_option, bad_row, unreadable};

const GZIP: &[u8] = b"\x1f\x8b";
const SQLITE: &[u8] = b"SQLite format 3\0";

/// The starts of files that people may take for ones that can be read, and what to do about them.
const FOREIGN: [(&[u8], &str); 5] = [
    (b"PK\x03\x04", "a workbook or a ZIP archive; save the sheet as CSV, or unpack the archive"),
    (b"\xd0\xcf\x11\xe0", "an old Excel workbook; save the sheet as CSV"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"),
    (b"\xfd7zXZ", "compressed with xz; unpack it first"),
    (b"PAR1\x15", "a Parquet file; convert it to CSV or JSON"),
];

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// JSON Lines, or one array of objects.
    Json,
    /// A table with a header, and commas, semicolons, tabs or bars between its cells.
    Csv,
    /// The same with tabs.
    Tsv,
    /// A SQLite database.
    Sqlite,
}

/// What to import. It can be gzipped.
pub struct Source {
    bytes: Box<dyn Read>,
    path: Option<PathBuf>,
    size: Option<u64>,
    format: Option<Format>,
    encoding: Option<String>,
    pub(crate) table: Option<String>,
    pub(crate) bytes_read: Rc<Cell<u64>>,
}

pub(crate) enum Opened {
    Json(Text),
    Csv(Text),
    Tsv(Text),
    #[cfg(feature = "sqlite")]
    Sqlite(crate::input::sqlite::Database),
}

/// Bytes that should be UTF-8. Each row is checked by itself, so that a bad one can be named.
pub(crate) struct Text {
    pub(crate) bytes: Box<dyn BufRead>,
    pub(crate) decoding: Decoding,
}

/// The encoding that the text has been converted from, if any.
#[derive(Clone, Copy)]
pub(crate) struct Decoding(Option<&'static Encoding>);

struct Counted(Box<dyn Read>, Rc<Cell<u64>>);

impl Source {
    /// Opens a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|error| {
            let is_missing = error.kind() == io::ErrorKind::NotFound;
            let kind = if is_missing { ErrorKind::NotFound } else { ErrorKind::Storage };
            Error::new(kind, format!("can't read {}: {error}", path.display()))
        })?;
        let size = file.metadata().ok().filter(|about| about.is_file()).map(|about| about.len());
        Ok(Self { path: Some(path.to_owned()), size, ..Self::stream(file) })
    }

    /// Takes any stream of bytes.
    pub fn stream(bytes: impl Read + 'static) -> Self {
        let bytes_read = Rc::default();
        let bytes = Box::new(Counted(Box::new(bytes), Rc::clone(&bytes_read)));
        Self {
            bytes,
            path: None,
            size: None,
            format: None,
            encoding: None,
            table: None,
            bytes_read,
        }
    }

    /// Says what it holds, in place of its extension and its first bytes.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Names the encoding of text that has no byte-order mark and isn't UTF-8, such as `windows-1252`.
    pub fn encoding(self, name: impl Into<String>) -> Self {
        Self { encoding: Some(name.into()), ..self }
    }

    /// Chooses a table or a view of a SQLite file. For other files, it names the inferred message.
    pub fn table(self, name: impl Into<String>) -> Self {
        Self { table: Some(name.into()), ..self }
    }

    /// Returns the size of a file, which [`Imported::bytes_read`](crate::Imported::bytes_read) counts up to.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// Returns the file's name up to its first dot.
    pub(crate) fn stem(&self) -> Option<String> {
        Some(self.path.as_ref()?.file_prefix()?.to_string_lossy().into_owned())
    }

    pub(crate) fn into_opened(self) -> Result<Opened> {
        let format = self.format.or_else(|| format_by_name(self.path.as_ref()?));
        let (mut start, mut bytes) = peek(self.bytes, SQLITE.len())?;
        let is_gzipped = start.starts_with(GZIP);
        if is_gzipped {
            (start, bytes) = peek(Box::new(MultiGzDecoder::new(bytes)), SQLITE.len())?;
        }
        if let Some((_, advice)) = FOREIGN.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Err(bad_row(format!("the input is {advice}")));
        }
        if start == SQLITE {
            let path = self.path.filter(|_| self.size.is_some() && !is_gzipped);
            return open_sqlite(path.as_deref(), bytes);
        }

        let named = self.encoding.as_deref().map(encoding_named).transpose()?;
        let encoding = Encoding::for_bom(&start).map(|(marked, _)| marked).or(named);
        let decoding = Decoding(encoding.filter(|&encoding| encoding != UTF_8));
        // UTF-8 passes through unchecked, since the decoder would replace what is invalid.
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(decoding.0).utf8_passthru(true).strip_bom(true);
        let (start, bytes) = peek(Box::new(decoder.build(bytes)), 1024)?;
        let text = Text { bytes: Box::new(BufReader::with_capacity(64 << 10, bytes)), decoding };
        match (format, start.trim_ascii_start().first()) {
            (Some(Format::Json), _) | (None, None | Some(b'{' | b'[')) => Ok(Opened::Json(text)),
            (Some(Format::Csv) | None, _) => Ok(Opened::Csv(text)),
            (Some(Format::Tsv), _) => Ok(Opened::Tsv(text)),
            (Some(Format::Sqlite), _) => Err(bad_row("the input is not a SQLite database")),
        }
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match &*name.to_ascii_lowercase() {
            "json" | "jsonl" | "ndjson" => Ok(Self::Json),
            "csv" => Ok(Self::Csv),
            "tsv" | "tab" => Ok(Self::Tsv),
            "sqlite" | "sqlite3" => Ok(Self::Sqlite),
            _ => Err(bad_option("the formats are json, csv, tsv and sqlite")),
        }
    }
}

impl Decoding {
    pub(crate) fn check(self, bytes: &[u8]) -> Result<&str> {
        const ADVICE: &str =
            "save the file as UTF-8, or name its encoding, as in --encoding windows-1252";
        let (valid, encoding) = match (str::from_utf8(bytes), self.0) {
            (Ok(text), None) => return Ok(text),
            // The decoder has put that character in place of what it couldn't read.
            (Ok(text), Some(encoding)) => match text.split_once(char::REPLACEMENT_CHARACTER) {
                Some((valid, _)) => (valid, encoding),
                None => return Ok(text),
            },
            (Err(_), _) => (bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()), UTF_8),
        };
        let before =
            valid[valid.floor_char_boundary(valid.len().saturating_sub(40))..].trim_start();
        Err(bad_row(format!(
            "the text after `{before}` is not valid {}; {ADVICE}",
            encoding.name()
        )))
    }
}

impl Read for Counted {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).inspect(|&count| self.1.update(|total| total + count as u64))
    }
}

/// Returns up to `count` bytes, and a stream that still has them.
pub(crate) fn peek(mut bytes: Box<dyn Read>, count: usize) -> Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    bytes.by_ref().take(count as u64).read_to_end(&mut start).map_err(unreadable)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(bytes))))
}

fn format_by_name(path: &Path) -> Option<Format> {
    let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
    let format = name.trim_end_matches(".gz").rsplit_once('.')?.1.parse().ok()?;
    // Spreadsheets save any separator under either extension.
    Some(if format == Format::Tsv { Format::Csv } else { format })
}

fn encoding_named(name: &str) -> Result<&'static Encoding> {
    let unknown =
        || bad_option(format!("{name:?} is not an encoding, such as windows-1252 or shift_jis"));
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(unknown)
}

#[cfg(feature = "sqlite")]
fn open_sqlite(path: Option<&Path>, bytes: impl Read) -> Result<Opened> {
    use crate::input::sqlite::Database;
    path.map_or_else(|| Database::copy_of(bytes), Database::open).map(Opened::Sqlite)
}

#[cfg(not(feature = "sqlite"))]
fn open_sqlite(_: Option<&Path>, _: impl Read) -> Result<Opened> {
    Err(bad_option("the input is a SQLite database, which takes the cargo feature `sqlite`"))
}
