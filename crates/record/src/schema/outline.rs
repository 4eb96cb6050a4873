//! A schema as people and scripts read it.

use std::fmt;

use lodger_schema::{Index, RecordType};
use prost_reflect::{Cardinality, FieldDescriptor, Kind};
use serde_json::{Value, json};

use super::Schema;

/// Lists each record type with its key, fields and indexes.
impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "schema {} of the family {:?}", self.id(), self.family())?;
        for record in self.records() {
            let name = record.message.full_name();
            let key = texts(&record.primary_key).join(", ");
            write!(f, "\n\n{name} ({}{key})", if record.has_zone { "zone " } else { "" })?;
            for field in record.message.fields() {
                write!(f, "\n  {} {} = {}", type_of(&field), field.name(), field.number())?;
            }
            for index in &record.indexes {
                write!(f, "\n  index {}: {}", index.name, index.kind_name())?;
                for (option, value) in options(index) {
                    write!(f, " {option}: {value}")?;
                }
            }
        }
        Ok(())
    }
}

/// Serializes what [`Display`](fmt::Display) shows, as `schema`, `family` and `types`.
impl serde::Serialize for Schema {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let types = Vec::from_iter(self.records().iter().map(record));
        json!({"schema": self.id(), "family": self.family(), "types": types}).serialize(out)
    }
}

fn record(record: &RecordType) -> Value {
    let field = |field: FieldDescriptor| json!({"name": field.name(), "number": field.number(), "type": type_of(&field)});
    let index = |index: &Index| {
        let basics = [("name", json!(index.name)), ("kind", json!(index.kind_name()))];
        Value::from_iter(basics.into_iter().chain(options(index)))
    };
    let key = texts(&record.primary_key);
    json!({
        "name": record.message.full_name(),
        "zone": key.first().filter(|_| record.has_zone),
        "primary_key": key,
        "fields": Value::from_iter(record.message.fields().map(field)),
        "indexes": Value::from_iter(record.indexes.iter().map(index)),
    })
}

/// Returns those that are set.
fn options(index: &Index) -> impl Iterator<Item = (&'static str, Value)> {
    let is_weighted = index.weights.iter().any(|weight| *weight != 1.0);
    let all = [
        ("group", json!(texts(index.group()))),
        ("key", json!(texts(index.key()))),
        ("covering", json!(texts(&index.covering))),
        ("where", json!(texts(&index.conditions))),
        ("weights", json!(if is_weighted { &index.weights[..] } else { &[] })),
        ("analyzer", json!(index.analyzer)),
        ("stop_words", json!(index.stop_words)),
        ("dense", json!(index.dense)),
        ("shared", json!(index.shared)),
        ("for", index.duty.as_ref().map_or(json!(false), |duty| json!(duty.to_string()))),
    ];
    all.into_iter()
        .filter(|(_, value)| ![json!([]), json!(false), json!("default")].contains(value))
}

fn type_of(field: &FieldDescriptor) -> String {
    let is_declared_optional = field.supports_presence() && field.kind().as_message().is_none();
    match (field.kind(), field.cardinality()) {
        (Kind::Message(entry), _) if field.is_map() => {
            format!(
                "map<{:?}, {:?}>",
                entry.map_entry_key_field().kind(),
                entry.map_entry_value_field().kind()
            )
        }
        (kind, Cardinality::Repeated) => format!("repeated {kind:?}"),
        (kind, Cardinality::Required) => format!("required {kind:?}"),
        (kind, _) if is_declared_optional => format!("optional {kind:?}"),
        (kind, _) => format!("{kind:?}"),
    }
}

fn texts(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}
