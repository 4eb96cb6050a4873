//! Keys, tenants, and rows that are set aside.

use lodger::{RecordStore, Schema};
use lodger_import::{Import, Imported};
use serde_json::json;

use crate::{all, assert_refused, column, compile, database, source, store};

fn people() -> Schema {
    compile(
        "syntax = 'proto3'; import 'lodger/options.proto';
        message Person { int32 id = 1 [(lodger.primary_key) = true]; string mail = 2 [(lodger.index) = UNIQUE]; string team = 3; }
        message Line { int64 rowid = 1 [(lodger.primary_key) = true]; int32 n = 2; }",
    )
}

/// Also returns the rows that were set aside, and the start of each one's cause.
fn past_bad_rows(name: &str, text: &str, store: &RecordStore) -> (Imported, String, Vec<String>) {
    let mut rows = Vec::new();
    let mut places = Vec::new();
    let note = |error: &lodger::Error| {
        places.push(error.to_string().split(':').next().unwrap().to_owned())
    };
    let done = Import::of(name).rejects(&mut rows, note).run(source(text), store).unwrap();
    (done, String::from_utf8(rows).unwrap(), places)
}

#[test]
fn a_record_needs_a_key_and_those_that_replace_others_are_counted() {
    for keyless in ["{}", r#"{"id": null}"#, r#"{"inner": {"id": 1}}"#, "id,string\n,x"] {
        assert_refused(column(Import::of("Every"), keyless, "id"), &["\"id\"", "--default-key"]);
        assert_eq!(
            column(Import::of("Every").default_key(true), keyless, "id").unwrap(),
            json!([0])
        );
    }
    let store = store(people());
    let counts = |text: &str| {
        Import::of("Person").run(source(text), &store).map(|it| (it.saved, it.replaced))
    };
    assert_eq!(counts("id,mail\n0,a\n1,b\n1,c").unwrap(), (3, 1));
    assert_eq!(counts("id,mail\n0,a\n2,b").unwrap(), (2, 1));
}

#[test]
fn bad_rows_are_set_aside_as_they_were_and_in_order() {
    let bad = [
        r#"{"id": 3, "mail": "a"}"#,
        r#"{"id": 4, "mail": "cut"#,
        r#"{"id": 5,"#,
        r#"{"id": 6"#,
        "oops",
    ];
    let lines = bad
        .iter()
        .zip(10..)
        .map(|(bad, id)| format!("{bad}\n{{\"id\": {id}, \"mail\": \"{id}\"}}\n"));
    let text = "{\"id\": 1, \"mail\": \"a\"}\n".to_owned() + &String::from_iter(lines);
    let (done, rows, places) = past_bad_rows("Person", &text, &store(people()));
    assert_eq!((done.saved, done.rejected, rows), (6, 5, bad.join("\n") + "\n"));
    assert_eq!(places, [2, 4, 6, 8, 10].map(|line| format!("line {line}")));

    let (done, rows, _) = past_bad_rows(
        "Person",
        "Title\nid;mail\r\n1;a\r\nx;\"b\nc\"\r\n2;a\r\n3;d",
        &store(people()),
    );
    assert_eq!((done.saved, done.titles, &*rows), (2, 1, "id;mail\nx;\"b\nc\"\n2;a\n"));
}

#[test]
fn numbered_rows_keep_their_numbers_when_they_are_mended() {
    for text in ["n\n7\nx\n9", "{\"n\": 7}\n{\"n\": \"x\"}\n{\"n\": 9}"] {
        let store = store(people());
        let (_, rows, _) = past_bad_rows("Line", text, &store);
        Import::of("Line").run(source(rows.replace('x', "8")), &store).unwrap();
        assert_eq!(
            all(&store, "Line"),
            [1, 2, 3].map(|id| json!({"rowid": id.to_string(), "n": id + 6}))
        );
    }
}

#[test]
fn a_bad_row_stops_every_tenant_at_the_same_place() {
    let db = database();
    let open = |team: &str| RecordStore::open(&db, ["team", team], people());
    let rows =
        (0..2500).map(|id| format!("{id},m{},t/{}\n", if id == 1500 { 0 } else { id }, id % 3));
    let import = |text: String| {
        Import::of("Person")
            .tenant_field("Team")
            .run_with(source(text), &people(), |team, _| open(team.unwrap()))
    };
    let outcome = import("id,mail,team\n".to_owned() + &String::from_iter(rows));
    assert_refused(outcome, &["line 1502", "saved 1500 records"]);
    for team in 0..3 {
        let ids = all(&open(&format!("t/{team}")).unwrap(), "Person")
            .into_iter()
            .map(|it| it["id"].as_i64().unwrap());
        assert!(ids.eq((team..1500).step_by(3)));
    }
    assert_refused(import("id,mail,team\n1,a,".to_owned()), &["no tenant", "\"team\""]);
}
