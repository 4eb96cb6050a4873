//! The Rust in the README and the manual. The build script makes a test of each page.
#![allow(
    unused_variables,
    unreachable_pub,
    reason = "an example shows a call, and needn't use its result"
)]

use std::time::Duration;

use lodger::prost_types::FieldMask;
use lodger::{
    Batch, Budget, Build, Database, Edit, ErrorKind, Feed, IndexState, RecordStore, Stop, Stored,
};
use notes::Note;

mod notes {
    lodger::include_schema!("notes");
}

/// What the pages take for granted.
fn setting() -> (Database, RecordStore, Note) {
    let db = Database::temporary().unwrap();
    let store = RecordStore::open(&db, ["example"], notes::schema()).unwrap();
    let note = Note {
        folder: "work".into(),
        id: "n1".into(),
        title: "Annual plan".into(),
        ..Note::default()
    };
    store.write(|tx| tx.save(&note)).unwrap();
    (db, store, note)
}

include!(concat!(env!("OUT_DIR"), "/manual.rs"));

#[test]
fn the_readme_shows_the_schema_that_its_code_is_compiled_with() {
    let shown = include_str!("../../../../README.md")
        .split("```proto")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    assert!(
        shown
            .split_whitespace()
            .eq(include_str!("../../../../examples/quickstart/proto/notes.proto")
                .split_whitespace())
    );
}
