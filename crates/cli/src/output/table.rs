//! Tables for people, made from the JSON that a script would get.

use std::fmt;

use comfy_table::{ContentArrangement, Table, presets};

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::escape;

/// In a list, cells are cut to this many characters, and rows to this many lines.
const CELL_CHARS: usize = 200;
const ROW_LINES: usize = 3;

/// Column names and their cells, in the order of the JSON.
pub(super) struct Row(Vec<(String, String)>);

impl Row {
    /// Gives each field of an object a column. Anything else gets one, under `heading`.
    pub(super) fn of(heading: &str, json: &str) -> Self {
        let fields = serde_json::Deserializer::from_str(json).deserialize_map(Fields);
        fields.unwrap_or_else(|_| Self(vec![(heading.to_owned(), cell(json))]))
    }

    fn get(&self, column: &str) -> &str {
        self.0.iter().find(|(name, _)| name == column).map_or("", |(_, cell)| cell)
    }
}

/// Keeps the order of the fields, which `serde_json::Value` would sort.
struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = Row;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Row, A::Error> {
        let mut cells = Vec::new();
        while let Some((name, value)) = fields.next_entry::<String, &RawValue>()? {
            cells.push((escape::line(&name), cell(value.get())));
        }
        Ok(Row(cells))
    }
}

fn cell(json: &str) -> String {
    if let Ok(text) = serde_json::from_str::<Option<String>>(json) {
        return escape::line(&text.unwrap_or_default());
    }
    match serde_json::from_str::<Vec<&RawValue>>(json) {
        Ok(list) => list.iter().map(|item| cell(item.get())).collect::<Vec<_>>().join(", "),
        Err(_) => json.to_owned(),
    }
}

pub(super) fn of_rows(rows: &[Row]) -> String {
    // A field that is unset is missing from its row, so no one row need have every column.
    let mut columns: Vec<&str> = Vec::new();
    for (name, _) in rows.iter().flat_map(|row| &row.0) {
        if !columns.contains(&name.as_str()) {
            columns.push(name);
        }
    }
    let mut table = empty();
    table.set_header(&columns);
    for row in rows {
        let mut cells = comfy_table::Row::from(columns.iter().map(|name| shortened(row.get(name))));
        cells.max_height(ROW_LINES);
        table.add_row(cells);
    }
    table.to_string()
}

/// Returns a table with a line for each field.
pub(super) fn upright(row: Row) -> String {
    empty().add_rows(row.0.into_iter().map(<[String; 2]>::from)).to_string()
}

fn empty() -> Table {
    let mut table = Table::new();
    table
        .load_style(presets::UTF8_FULL_CONDENSED)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_truncation_indicator("…")
        .set_width(console::Term::stdout().size().1);
    table
}

fn shortened(cell: &str) -> String {
    match cell.char_indices().nth(CELL_CHARS) {
        Some((cut, _)) => format!("{}…", &cell[..cut]),
        None => cell.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(json: &str) -> Row {
        Row::of("value", json)
    }

    fn words(table: &str) -> Vec<&str> {
        table.split_whitespace().filter(|word| word.is_ascii()).collect()
    }

    #[test]
    fn columns_keep_their_order_and_include_fields_that_only_later_rows_have() {
        let rows = [row(r#"{"z":"1","a":["x",2]}"#), row(r#"{"z":null,"m":{"k":true}}"#)];
        assert_eq!(words(&of_rows(&rows)), ["z", "a", "m", "1", "x,", "2", r#"{"k":true}"#]);
    }

    #[test]
    fn control_codes_are_spelled_out() {
        let json = r#"{"a":"\u001b[2J","b":["\u009b\n"]}"#;
        assert_eq!(words(&upright(row(json))), ["a", r"\u{1b}[2J", "b", r"\u{9b}\n"]);
    }
}
