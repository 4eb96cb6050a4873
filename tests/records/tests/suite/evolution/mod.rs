//! Changing schemas, and building indexes.

mod builds;
mod interleaving;
mod older_programs;
mod removed_types;
mod rules;
mod successors;
mod upgrades;
mod waiting;

use lodger::{AnyRecord, Error, ErrorKind, IndexState, Query, RecordStore, Result, Schema};
use serde_json::Value;

/// Compiles a file of the package `app`. It is proto3 unless it says otherwise.
pub(crate) fn schema(text: &str) -> Schema {
    let syntax = if text.starts_with("syntax") { "" } else { "syntax = 'proto3';" };
    let package = if text.contains("package ") { "" } else { "package app;" };
    let import = if text.contains("options.proto") { "" } else { "import 'lodger/options.proto';" };
    let text = text
        .replace("KEY", "[(lodger.primary_key) = true]")
        .replace("ZONE", "[(lodger.zone) = true]");
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("app.proto");
    std::fs::write(&file, format!("{syntax} {text} {package} {import}")).unwrap();
    Schema::decode(&lodger_build::Builder::new().encode(&[file], &[folder.path()]).unwrap())
        .unwrap()
}

pub(crate) fn save(
    store: &RecordStore,
    name: &str,
    records: impl IntoIterator<Item = Value>,
) -> Result<()> {
    let parse =
        |json: Value| AnyRecord::from_json(&store.schema(), name, &json.to_string()).unwrap();
    let records = Vec::from_iter(records.into_iter().map(parse));
    store.write(|tx| records.iter().try_for_each(|record| tx.save(record)))
}

fn all(store: &RecordStore, name: &str) -> Result<Vec<Value>> {
    store.iter(Query::of([name])).map(|record| Ok(serde_json::to_value(record?).unwrap())).collect()
}

pub(crate) fn state(store: &RecordStore, index: &str) -> IndexState {
    let indexes = store.read(|tx| tx.indexes()).unwrap();
    indexes.iter().find(|status| status.name == index).unwrap().state
}

fn held(store: &RecordStore) -> Schema {
    store.read(|tx| Ok(tx.schema())).unwrap()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, phrases: &[&str]) {
    let error = outcome.unwrap_err();
    assert!(
        error.kind() == kind && phrases.iter().all(|phrase| error.to_string().contains(phrase)),
        "{error:?}"
    );
}

/// Lets a build take a number of steps, and stops it as a crash would.
fn stop_after(mut steps: u32) -> impl FnMut(&lodger::IndexStatus) -> Result<()> {
    move |_| {
        steps -= 1;
        if steps == 0 { Err(Error::new(ErrorKind::Cancelled, "stopped")) } else { Ok(()) }
    }
}
