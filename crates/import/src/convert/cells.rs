//! Turning a row of cells into a JSON object, by the types of their columns' fields.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use lodger::Result;
use lodger::unstable::import::{find_field, quoted};
use prost_reflect::{Kind, MessageDescriptor};
use serde_json::value::RawValue;

use super::numbers::Numbers;
use super::{IGNORE_UNKNOWN, Settings};
use crate::input::Cell;
use crate::{bad_row, formula};

/// How the text of a cell is read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Class {
    Text,
    Bytes,
    Number,
    /// A `google.protobuf.Value`, which is JSON or else text.
    Json,
    /// A bool, an enum, a time or a message. Spaces around it mean nothing.
    Word,
}

pub(super) struct Columns {
    columns: Vec<Column>,
    null: Vec<String>,
    list_separator: Option<String>,
}

enum Column {
    Field {
        name: String,
        class: Class,
        is_list: bool,
    },
    Ignored,
    /// It has no name, which is fine while it is empty.
    Spare,
}

impl Class {
    pub(crate) fn of(kind: &Kind) -> Self {
        match kind {
            Kind::String => Self::Text,
            Kind::Bytes => Self::Bytes,
            Kind::Bool | Kind::Enum(_) => Self::Word,
            Kind::Message(message) => match message.full_name().strip_prefix("google.protobuf.") {
                Some("Value") => Self::Json,
                Some("FieldMask") => Self::Text,
                Some(name) if name.ends_with("Value") => message
                    .get_field_by_name("value")
                    .map_or(Self::Word, |inner| Self::of(&inner.kind())),
                _ => Self::Word,
            },
            _ => Self::Number,
        }
    }
}

/// Returns the name under which a column with none can be a field.
pub(crate) fn name_by_place(place: usize) -> String {
    format!("column_{}", place + 1)
}

impl Columns {
    /// `first` is the place of the file's own first column.
    pub(super) fn new(
        names: &[String],
        first: usize,
        message: &MessageDescriptor,
        settings: &Settings,
    ) -> Result<Self> {
        let mut taken: HashMap<String, &str> = HashMap::new();
        let mut columns = Vec::new();
        for (place, header) in names.iter().enumerate() {
            let sought = if header.is_empty() { &name_by_place(place - first) } else { header };
            let extension = message.get_extension_by_json_name(sought);
            let extension =
                extension.map(|it| (it.json_name().to_owned(), it.kind(), it.is_list()));
            let field = || {
                find_field(message, sought)
                    .map(|it| (it.name().to_owned(), it.kind(), it.is_list()))
            };
            columns.push(match extension.or_else(field) {
                Some((name, kind, is_list)) => {
                    if let Some(other) = taken.insert(name.clone(), header) {
                        let both = format!("{} and {}", quoted(other), quoted(header));
                        return Err(bad_row(format!(
                            "the columns {both} both name the field {name:?}"
                        )));
                    }
                    Column::Field { name, class: Class::of(&kind), is_list }
                }
                None if settings.ignores_unknown => Column::Ignored,
                None if header.is_empty() => Column::Spare,
                None => {
                    let known = message.fields().map(|field| field.name().to_owned());
                    let cause = lodger_schema::unknown(message.full_name(), "field", header, known);
                    return Err(bad_row(format!("{cause} ({IGNORE_UNKNOWN})")));
                }
            });
        }
        let Settings { null, list_separator, .. } = settings.clone();
        Ok(Self { columns, null, list_separator })
    }

    pub(super) fn hold_bytes(&self) -> Vec<bool> {
        let holds_bytes =
            |it: &Column| matches!(it, Column::Field { class: Class::Bytes, is_list: false, .. });
        self.columns.iter().map(holds_bytes).collect()
    }

    pub(super) fn to_json(&self, cells: &[Cell], numbers: &mut Numbers) -> Result<String> {
        let mut members = Vec::with_capacity(cells.len());
        for (place, (column, cell)) in self.columns.iter().zip(cells).enumerate() {
            match (column, cell) {
                (Column::Field { name, class, is_list }, _) => {
                    let value = self.value(cell, *class, *is_list, numbers);
                    let value =
                        value.map_err(|cause| bad_row(format!("field {name:?}: {cause}")))?;
                    members.extend(value.map(|value| format!("\"{name}\":{value}")));
                }
                (Column::Spare, Cell::Written(text)) if !text.trim().is_empty() => {
                    let cause =
                        format!("column {} has no name, but holds {}", place + 1, quoted(text));
                    return Err(bad_row(format!("{cause} ({IGNORE_UNKNOWN})")));
                }
                _ => {}
            }
        }
        Ok(format!("{{{}}}", members.join(",")))
    }

    /// Returns the cell as JSON, or `None` if it has no value.
    fn value(
        &self,
        cell: &Cell,
        class: Class,
        is_list: bool,
        numbers: &mut Numbers,
    ) -> Result<Option<String>, String> {
        let is_bytes = class == Class::Bytes && !is_list;
        let text = match cell {
            Cell::Null => return Ok(None),
            Cell::Written(text) if text.is_empty() => return Ok(None),
            Cell::Written(text) | Cell::Text(text)
                if self.null.iter().any(|it| it == text.trim()) =>
            {
                return Ok(None);
            }
            Cell::Written(text) => formula::unguard(text),
            Cell::Text(text) | Cell::Number(text) if is_bytes => {
                return Ok(Some(base64(text.as_bytes())));
            }
            Cell::Blob(bytes) if is_bytes => return Ok(Some(base64(bytes))),
            Cell::Number(digits) if !is_list => return Ok(Some(digits.clone())),
            Cell::Text(text) | Cell::Number(text) => text,
            Cell::Blob(bytes) => str::from_utf8(bytes)
                .map_err(|_| "the value isn't UTF-8 text, so it needs a field of bytes")?,
        };
        let keeps_blanks = !is_list && matches!(class, Class::Text | Class::Bytes);
        match &self.list_separator {
            _ if !keeps_blanks && text.trim().is_empty() => Ok(None),
            _ if !is_list => element(text, class, numbers).map(Some),
            _ if text.starts_with("['") => {
                Err(format!("{} is a list of Python; write it with json.dumps", quoted(text)))
            }
            _ if text.starts_with('{') && text.ends_with('}') => Err(format!(
                "{} is no list in JSON; in PostgreSQL, select the array with to_json",
                quoted(text)
            )),
            _ if text.trim_start().starts_with('[') => Ok(Some(string(text))),
            Some(separator) => {
                let elements =
                    text.split(&**separator).map(|it| element(it.trim(), class, numbers));
                Ok(Some(format!("[{}]", elements.collect::<Result<Vec<_>, _>>()?.join(","))))
            }
            None => Err(format!(
                "{} is not a list in JSON; give --list-separator with what stands between its elements",
                quoted(text)
            )),
        }
    }
}

fn element(text: &str, class: Class, numbers: &mut Numbers) -> Result<String, String> {
    Ok(match class {
        Class::Json if serde_json::from_str::<&RawValue>(text).is_ok() => text.to_owned(),
        Class::Text | Class::Json => string(text),
        Class::Number => string(&numbers.read(text.trim())?),
        Class::Bytes | Class::Word => string(text.trim()),
    })
}

pub(crate) fn string(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}

pub(crate) fn base64(bytes: &[u8]) -> String {
    format!("\"{}\"", BASE64_STANDARD.encode(bytes))
}
