//! Which folders become databases, and which are refused.

use std::fs;

use crate::desk::{Desk, SCHEMA, numbered};

#[test]
fn only_import_creates_a_database() {
    let desk = Desk::new();
    for command in [
        "get db t Item 1",
        "delete db t Item 1",
        "query db t Item",
        "export db t Item",
        "rank db t largest --of 1",
        "aggregate db t total",
        "search db t words x",
        "changes db t",
        "tenants db",
        "verify db",
        "maintain db",
    ] {
        desk.refusal(command, &[]).is("NotFound", &["no database"]);
        assert!(!desk.path("db").exists(), "{command}");
    }
}

#[test]
fn an_import_that_saves_nothing_leaves_no_database() {
    let desk = Desk::new();
    desk.write("bad.proto", "message {");
    desk.write("good", r#"{"id": 0}"#);
    desk.write("malformed", "{oops}");
    desk.write("oversized", format!("{{\"title\":\"{}\"}}", "x".repeat(5000)));
    for (arguments, kind, phrase) in [
        ("Item good", "NotFound", "--schema"),
        ("Item good --schema missing.proto", "NotFound", "missing.proto"),
        ("Item good --schema bad.proto", "InvalidSchema", "bad.proto:1"),
        ("Itme good --schema shop.proto", "InvalidArgument", "Item"),
        ("Item missing --schema shop.proto", "NotFound", "missing"),
        ("Item . --schema shop.proto", "Storage", "can't read"),
        ("Item malformed --schema shop.proto", "InvalidRecord", "line 1"),
        ("Note oversized --schema shop.proto", "TooLarge", "primary key"),
    ] {
        desk.refusal(&format!("import db t {arguments}"), &[]).is(kind, &[phrase]);
        assert!(!desk.path("db").exists(), "{arguments}");
    }
}

#[test]
fn a_url_never_becomes_a_folder_or_shows_its_password() {
    let desk = Desk::new();
    desk.write("in", r#"{"id": 0}"#);
    let url = "postgres://ann:secret@127.0.0.1/shop?pool_size=none";
    let refusal = desk.refusal(&format!("import {url} t Item in --schema shop.proto"), &[]);
    refusal.is("InvalidArgument", &["pool_size"]);
    assert!(!refusal.message.contains("secret") && !desk.path("postgres:").exists());
}

#[test]
fn a_folder_of_other_files_is_left_alone() {
    let desk = Desk::new();
    desk.write("photos/in", r#"{"id": 0}"#);
    desk.refusal("import photos t Item photos/in --schema shop.proto", &[])
        .is("UnsupportedFormat", &["other files"]);
    assert_eq!(fs::read_dir(desk.path("photos")).unwrap().count(), 1);
}

#[test]
fn a_database_that_another_process_keeps_to_itself_is_refused() {
    let desk = Desk::with(numbered(1));
    desk.write("in", "{\"id\":7}");
    let held = lodger::Database::options().exclusive(true).open(desk.path("db")).unwrap();
    for command in ["import db t Item in --schema shop.proto", "get db t Item 0"] {
        desk.refusal(command, &[]).is("Locked", &["another process"]);
    }
    drop(held);
    assert_eq!(desk.stored(), [0]);
}

#[test]
fn a_wrong_schema_changes_nothing() {
    let desk = Desk::with(numbered(1));
    desk.write("other.proto", SCHEMA.replace("int32 id", "string id"));
    desk.write("in", "{\"id\":\"7\"}");
    desk.refusal("import db t Item in --schema other.proto", &[]).is("IncompatibleSchema", &[]);
    assert_eq!(desk.stored(), [0]);
}
