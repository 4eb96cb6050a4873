//! A SQLite file, from its schema to its records.

use lodger_import::{Import, Source, infer_schema};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::{all, assert_refused, column, compile, every, source, store};

fn file(sql: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    rusqlite::Connection::open(file.path()).unwrap().execute_batch(sql).unwrap();
    file
}

const APP: &str = r#"
    pragma foreign_keys = off;
    create table user_notes (owner text not null, n integer, title text collate nocase, pinned boolean,
        made datetime, score real, body blob, primary key (n, owner), unique (owner, title)) without rowid;
    create index newest on user_notes (made desc, score);
    create index loud on user_notes (upper(title));
    create unique index one_pinned on user_notes (owner) where pinned;
    insert into user_notes values ('ann', 1, 'Plan', 1, '2024-01-02 03:04:05', 0.1, x'00ff'), ('bob', 1, null, 0, null, 2, 'text');
    create table "2 ""odd""
    table" ("Größe" int, "a b" text, a_b, "}" numeric references user_notes);
    insert into "2 ""odd""
    table" (rowid, "Größe", "a b", a_b, "}") values (7, 'n/a', '', 9007199254740993, 1.5), (9, 3, 'x', 0.5, 2);
    create table docs (id integer primary key, body text);
    create virtual table docs_search using fts5(body, content='docs');
    create view titles as select title from user_notes;
"#;

#[test]
fn every_table_gets_its_keys_and_indexes_and_then_its_rows() {
    let file = file(APP);
    let open = || Source::open(&file).unwrap();
    let proto = infer_schema(open()).unwrap();
    for line in [
        r#"primary_key: ["n", "owner"]"#,
        r#"index: { name: "newest" kind: VALUE key: ["made desc", "score"] }"#,
        r#"kind: UNIQUE key: ["owner", "fold(title)"] }"#,
        r#"index: { name: "docs_search" kind: TEXT key: ["body"] }"#,
        r#"The index "loud" is left out"#,
        r#"The index "one_pinned" is left out"#,
        r#"the view "titles""#,
    ] {
        assert!(proto.contains(line), "no {line} in {proto}");
    }

    let store = store(compile(&proto));
    assert_eq!(store.schema().record_types().count(), 3);
    Import::of("UserNotes").run(open(), &store).unwrap();
    let ann = json!({"owner": "ann", "n": "1", "title": "Plan", "pinned": true, "made": "2024-01-02 03:04:05", "score": 0.1, "body": "AP8="});
    let bob = json!({"owner": "bob", "n": "1", "pinned": false, "score": 2.0, "body": "dGV4dA=="});
    assert_eq!(all(&store, "UserNotes"), [ann, bob]);

    assert_refused(Import::of("Table2OddTable").run(open(), &store), &["--table", "user_notes"]);
    Import::of("Table2OddTable").run(open().table("2 \"odd\"\n    table"), &store).unwrap();
    let odd = json!({"rowid": "7", "gr_e": "n/a", "a_b_2": "", "a_b_3": "9007199254740993", "field": 1.5});
    assert_eq!(all(&store, "Table2OddTable")[0], odd);
}

#[test]
fn values_are_read_by_their_fields_and_never_rounded() {
    let value = |field: &str, sql: &str| {
        let file = file(&format!("create table t (id, {field}); insert into t values (1, {sql})"));
        column(Import::of("Every"), std::fs::read(file).unwrap(), field).map(|it| it[0].clone())
    };
    assert_eq!(value("int64", "1234567890123456768.0").unwrap(), "1234567890123456768");
    assert_eq!(value("double", "-9e999").unwrap(), "-Infinity");
    assert_eq!(value("tags", "json_array('a', 'b')").unwrap(), json!(["a", "b"]));
    assert_eq!(value("maybe_double", "''").unwrap(), json!(null));
    assert_eq!(value("string", "char(39) || '=1'").unwrap(), "'=1");
    assert_refused(value("int32", "1.5"), &["row 1", "not a whole number"]);
    assert_refused(value("double", "9007199254740993"), &["too many digits"]);
    assert_refused(value("string", "x'ff'"), &["UTF-8"]);
}

#[test]
fn a_damaged_file_or_a_missing_table_is_named() {
    let bytes = std::fs::read(file(APP)).unwrap();
    let import = |source| Import::of("Every").run(source, &store(every()));
    assert_refused(import(source(&bytes).table("doc")), &["did you mean \"docs\""]);
    assert_refused(import(source(&bytes[..5000]).table("docs")), &["malformed"]);
}

#[test]
fn a_rejected_row_imports_as_it_would_have() {
    let file = file(
        "create table t (id, bytes, string, int32); insert into t values (1, 'abcd', x'6869', 'bad')",
    );
    let mut rows = Vec::new();
    let store = store(every());
    Import::of("Every")
        .rejects(&mut rows, |_| ())
        .run(Source::open(&file).unwrap(), &store)
        .unwrap();
    Import::of("Every")
        .run(source(String::from_utf8(rows).unwrap().replace("bad", "1")), &store)
        .unwrap();
    let record = &all(&store, "Every")[0];
    assert_eq!([&record["bytes"], &record["string"]], ["YWJjZA==", "hi"]);
}
