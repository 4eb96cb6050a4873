//! Writing records as CSV that is safe to open in a spreadsheet, and imports to the same records.

use std::collections::HashMap;

use lodger::unstable::import::{Decimal, Json, record_type};
use lodger::{AnyRecord, Result, Schema};

use crate::convert::cells::Class;
use crate::{bad_option, bad_row, formula};

/// Turns the records of one type into lines of CSV, with a column for each field.
///
/// A list, a map or a message is JSON text. Text that a spreadsheet would run as a formula gets an
/// apostrophe in front, which an [`Import`](crate::Import) takes off again.
///
/// ```
/// # let (db, store, _) = lodger_notes::setting()?;
/// let csv = lodger_import::CsvWriter::new(&store.schema(), "Note")?;
/// print!("{}", csv.header());
/// for record in store.iter(lodger::Query::of(["Note"])) {
///     print!("{}", csv.line(&record?)?);
/// }
/// # Ok::<(), lodger::Error>(())
/// ```
pub struct CsvWriter {
    record_type: String,
    columns: Vec<Column>,
}

struct Column {
    name: String,
    class: Class,
    /// Whether an empty text has to be told from no value.
    shows_empty: bool,
}

impl CsvWriter {
    /// Takes the short or full name of a record type.
    pub fn new(schema: &Schema, name: &str) -> Result<Self> {
        let def = record_type(schema, name)?;
        let key_paths = || def.primary_key.iter().flat_map(|column| &column.term.paths);
        let class = |kind, is_list| if is_list { Class::Word } else { Class::of(&kind) };
        let fields = def.message.fields().map(|field| Column {
            name: field.name().to_owned(),
            class: class(field.kind(), field.is_list()),
            shows_empty: field.supports_presence()
                || key_paths().any(|it| it.as_str() == field.name()),
        });
        let extensions = def.message.extensions().map(|extension| Column {
            name: extension.json_name().to_owned(),
            class: class(extension.kind(), extension.is_list()),
            shows_empty: true,
        });
        let record_type = def.message.full_name().to_owned();
        Ok(Self { record_type, columns: fields.chain(extensions).collect() })
    }

    /// Returns the first line, with its line end.
    pub fn header(&self) -> String {
        Vec::from_iter(self.columns.iter().map(|column| &*column.name)).join(",") + "\n"
    }

    /// Returns a record's line, with its line end.
    pub fn line(&self, record: &AnyRecord) -> Result<String> {
        if record.record_type() != self.record_type {
            let cause =
                format!("the record is a {}, not a {}", record.record_type(), self.record_type);
            return Err(bad_option(cause));
        }
        let json = serde_json::to_string(record).map_err(|error| bad_row(error.to_string()))?;
        let values: HashMap<_, _> = Json::parse(&json)?.members()?.into_iter().collect();
        let cell = |column: &Column| values.get(&*column.name).map(|value| column.cell(value));
        let cells =
            Vec::from_iter(self.columns.iter().map(|column| cell(column).unwrap_or_default()));
        if cells.iter().all(String::is_empty) {
            return Err(bad_row(format!(
                "{} has no values, so it would be a blank line",
                record.key()?
            )));
        }
        Ok(cells.join(",") + "\n")
    }
}

impl Column {
    fn cell(&self, value: &Json<'_>) -> String {
        let text = match value {
            Json::String(text) if self.class == Class::Json => &crate::convert::cells::string(text),
            Json::String(text) if text.is_empty() && !self.shows_empty => return String::new(),
            Json::String(text) => &**text,
            Json::Null if self.class == Class::Json => "null",
            Json::Null => "NULL_VALUE",
            Json::Bool(value) => return value.to_string(),
            Json::Number(digits) => return (*digits).to_owned(),
            Json::List(text) | Json::Object(text) => text,
        };
        if self.class == Class::Number && Decimal::parse(text).is_some() {
            return text.to_owned();
        }
        // Quotes also tell an import that a row is neither blank, nor a header, nor a total.
        let cell = formula::guard(text);
        let needs_quotes = cell.contains([',', ';', '\t', '|', '"', '\r', '\n'])
            || cell.trim() != cell
            || cell.starts_with('\u{feff}')
            || cell == self.name
            || formula::labels_a_total(&cell);
        if needs_quotes { format!("\"{}\"", cell.replace('"', "\"\"")) } else { cell }
    }
}
