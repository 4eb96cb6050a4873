//! The text of an inferred schema.

use std::collections::BTreeSet;

use heck::ToUpperCamelCase;
use lodger::unstable::import::loosely;

use super::names::{self, Scope};
use super::shape::{Column, Object, Shape};
use crate::input::ROWID;

pub(super) struct RecordType {
    pub(super) name: String,
    pub(super) comments: Vec<String>,
    pub(super) object: Object,
    pub(super) key: Key,
    pub(super) indexes: Vec<Index>,
}

/// Columns go by their places.
pub(super) enum Key {
    #[cfg(feature = "sqlite")]
    Declared(Vec<usize>),
    Found(usize),
    Rowid,
}

pub(super) struct Index {
    pub(super) name: String,
    pub(super) kind: &'static str,
    pub(super) key: Vec<IndexColumn>,
}

pub(super) struct IndexColumn {
    pub(super) place: usize,
    pub(super) ignores_case: bool,
    pub(super) is_descending: bool,
}

#[derive(Default)]
struct Writer {
    text: String,
    depth: usize,
    imports: BTreeSet<&'static str>,
    index_names: Scope,
}

pub(super) fn write(stem: Option<&str>, types: &[RecordType], notes: &[String]) -> String {
    let mut body = Writer::default();
    body.imports.insert("lodger/options.proto");
    let mut messages = Scope::default();
    for record_type in types {
        body.line("");
        body.record_type(&messages.camel(&record_type.name), record_type);
    }

    let mut head = Writer::default();
    head.comment("Inferred from the data. Check the keys and types before the first import:");
    head.comment("indexes and fields can be added later, but a key can't be changed.");
    notes.iter().for_each(|note| head.comment(note));
    let package = Scope::default().snake(stem.unwrap_or_default(), "app");
    let package = if ["google", "lodger"].contains(&&*package) { "app" } else { &package };
    head.line(&format!("syntax = \"proto3\";\n\npackage {package};\n"));
    body.imports.iter().for_each(|file| head.line(&format!("import \"{file}\";")));
    head.text + &body.text
}

impl Writer {
    fn record_type(&mut self, name: &str, record_type: &RecordType) {
        let RecordType { comments, object, key, indexes, .. } = record_type;
        comments.iter().for_each(|comment| self.comment(comment));
        self.open(&format!("message {name} {{"));
        let fields = field_names(object);
        let own_rowid = object.columns.iter().position(|column| loosely(&column.name) == ROWID);
        let places = match key {
            #[cfg(feature = "sqlite")]
            Key::Declared(places) => places.clone(),
            Key::Found(place) => vec![*place],
            Key::Rowid => Vec::from_iter(own_rowid),
        };

        let mut options = Vec::from_iter(indexes.iter().map(|index| self.index(index, &fields)));
        if places.len() > 1 {
            let names = Vec::from_iter(places.iter().map(|&place| &fields[place].0));
            options.insert(0, format!("primary_key: {names:?}"));
        }
        if !options.is_empty() {
            self.open("option (lodger.record) = {");
            options.iter().for_each(|option| self.line(option));
            self.close("};\n");
        }
        if places.is_empty() {
            self.comment(
                "No column is a key, so an import numbers the rows. One of another file would",
            );
            self.comment("replace these records, since it counts from the start again.");
            self.line(&format!("int64 {ROWID} = 1 [(lodger.primary_key) = true];"));
        }
        let remark = matches!(key, Key::Found(_)).then_some("The key: each row has another value.");
        self.fields(object, &fields, &places, remark);
        self.close("}");
    }

    fn index(&mut self, index: &Index, fields: &[(String, bool)]) -> String {
        let key = Vec::from_iter(index.key.iter().map(|column| {
            let name = &fields[column.place].0;
            let term = if column.ignores_case { format!("fold({name})") } else { name.clone() };
            if column.is_descending { term + " desc" } else { term }
        }));
        let name = self.index_names.snake(&index.name, "index");
        format!("index: {{ name: {name:?} kind: {} key: {key:?} }}", index.kind)
    }

    /// `key` has the places of a record type's key. If it is empty, the first number is taken.
    fn fields(
        &mut self,
        object: &Object,
        names: &[(String, bool)],
        key: &[usize],
        remark: Option<&str>,
    ) {
        let first = if self.depth == 1 && key.is_empty() { 2 } else { 1 };
        // Protobuf reserves these numbers.
        let numbers = (first..).filter(|number| !(19_000..20_000).contains(number));
        for (place, (column, number)) in object.columns.iter().zip(numbers).enumerate() {
            let (name, needs_json_name) = &names[place];
            let is_key = key.contains(&place);
            let type_name = self.type_of(&column.shape, name, true);
            remark
                .filter(|_| is_key)
                .into_iter()
                .chain(advice(&column.shape))
                .for_each(|it| self.comment(it));
            column.comments.iter().for_each(|comment| self.comment(comment));

            let mut options = Vec::new();
            options.extend((key == [place]).then(|| "(lodger.primary_key) = true".to_owned()));
            options
                .extend(needs_json_name.then(|| format!("json_name = {}", literal(&column.name))));
            let options = if options.is_empty() {
                String::new()
            } else {
                format!(" [{}]", options.join(", "))
            };
            let label = if !is_key && is_optional(column, object.rows) { "optional " } else { "" };
            self.line(&format!("{label}{type_name} {name} = {number}{options};"));
        }
    }

    /// Also writes the message of an object.
    fn type_of(&mut self, shape: &Shape, field: &str, can_repeat: bool) -> String {
        let (name, import) = match shape {
            Shape::Unknown | Shape::Text | Shape::LocalTime => ("string", None),
            Shape::Bool => ("bool", None),
            Shape::Number(number) => (if number.is_int64 { "int64" } else { "double" }, None),
            Shape::Bytes => ("bytes", None),
            Shape::Time => ("google.protobuf.Timestamp", Some("google/protobuf/timestamp.proto")),
            Shape::List(element) if can_repeat => {
                return format!("repeated {}", self.type_of(element, field, false));
            }
            Shape::List(_) | Shape::Anything => {
                ("google.protobuf.Value", Some("google/protobuf/struct.proto"))
            }
            Shape::Object(object) => {
                let name = field.to_upper_camel_case();
                self.open(&format!("message {name} {{"));
                self.fields(object, &field_names(object), &[], None);
                self.close("}");
                return name;
            }
        };
        self.imports.extend(import);
        name.to_owned()
    }

    /// A comment can quote the input, which must not get out of it.
    fn comment(&mut self, text: &str) {
        self.line(&format!(
            "// {}",
            text.replace(|c: char| c.is_control() || "{}".contains(c), " ")
        ));
    }

    fn open(&mut self, line: &str) {
        self.line(line);
        self.depth += 1;
    }

    fn close(&mut self, line: &str) {
        self.depth -= 1;
        self.line(line);
    }

    fn line(&mut self, line: &str) {
        self.text += &format!("{}{line}\n", "  ".repeat(self.depth));
    }
}

fn field_names(object: &Object) -> Vec<(String, bool)> {
    names::fields(&Vec::from_iter(object.columns.iter().map(|column| &*column.name)))
}

/// Messages and lists can be unset as they are.
fn is_optional(column: &Column, rows: u64) -> bool {
    use Shape::*;
    let is_scalar = matches!(column.shape, Unknown | Bool | Number(_) | LocalTime | Text | Bytes);
    is_scalar && column.is_nullable.unwrap_or(column.filled < rows)
}

fn advice(shape: &Shape) -> Option<&'static str> {
    match shape {
        Shape::Unknown => Some("No row has a value, so the type is a guess."),
        Shape::LocalTime => Some(
            "Dates, or times with no zone. As a google.protobuf.Timestamp, they need --timezone.",
        ),
        Shape::Anything => Some("Its values have no one type, so it holds any JSON."),
        _ => None,
    }
}

/// Returns a string as protobuf writes it.
fn literal(text: &str) -> String {
    let spell = |c: char| match c {
        _ if c.is_alphanumeric() || " _-.,:/()#%".contains(c) => c.to_string(),
        _ => c.to_string().bytes().map(|byte| format!("\\{byte:03o}")).collect(),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(spell)))
}
