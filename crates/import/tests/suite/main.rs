//! Imports and exports through the library.
#![cfg(test)]

mod inference;
mod json;
mod round_trip;
mod rows;
mod spreadsheets;
mod sqlite;

use std::io::Cursor;

use lodger::{Database, Durability, Query, RecordStore, Result, Schema};
use lodger_import::{Import, Source};
use serde_json::Value;

fn compile(proto: &str) -> Schema {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("app.proto");
    std::fs::write(&file, proto).unwrap();
    std::fs::write(folder.path().join("old.proto"), include_str!("old.proto")).unwrap();
    let encoded = lodger_build::Builder::new().encode(&[file], &[folder.path()]);
    Schema::decode(&encoded.unwrap_or_else(|error| panic!("{error}\n{proto}"))).unwrap()
}

/// Has a type `Every`, with a field of each kind.
fn every() -> Schema {
    static SCHEMA: std::sync::LazyLock<Schema> =
        std::sync::LazyLock::new(|| compile(include_str!("every.proto")));
    SCHEMA.clone()
}

fn database() -> Database {
    Database::options()
        .durability(Durability::Relaxed)
        .maintain_in_background(false)
        .temporary()
        .unwrap()
}

fn store(schema: Schema) -> RecordStore {
    RecordStore::open(&database(), ["t"], schema).unwrap()
}

fn source(bytes: impl AsRef<[u8]>) -> Source {
    Source::stream(Cursor::new(bytes.as_ref().to_vec()))
}

fn all(store: &RecordStore, name: &str) -> Vec<Value> {
    store
        .iter(Query::of([name]))
        .map(|record| serde_json::to_value(record.unwrap()).unwrap())
        .collect()
}

/// Imports into a new store of `Every`, and returns one field of each record.
fn column(import: Import<'_>, text: impl AsRef<[u8]>, field: &str) -> Result<Value> {
    let store = store(every());
    import.run(source(text), &store)?;
    Ok(all(&store, "Every").into_iter().map(|record| record[field].clone()).collect())
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, phrases: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "no {phrases:?} in {message}");
}
