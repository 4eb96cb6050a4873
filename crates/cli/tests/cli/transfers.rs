//! `move`, `backup`, `restore` and `stats`.

use serde_json::json;

use crate::desk::{Desk, ids, numbered};

#[test]
fn a_moved_store_keeps_its_tokens_and_its_source_says_moved() {
    let desk = Desk::with(numbered(5));
    let batch = desk.json("changes db t --limit 2", &[]);
    desk.refusal("move db nobody other", &[]).is("NotFound", &[]);
    assert!(!desk.path("other").exists());
    assert_eq!(
        [(); 2].map(|()| desk.json("move db t other", &[])),
        [(); 2].map(|()| json!({"incarnation": 2}))
    );
    desk.refusal("get db t Item 1", &[]).is("Moved", &[]);
    desk.refusal("import db t Item in --schema shop.proto", &[]).is("Moved", &[]);
    assert_eq!(
        ids(&desk.json("changes other t --since", &[batch["token"].as_str().unwrap()])["changes"]),
        [2, 3, 4]
    );
    assert_eq!(desk.json("move other t db", &[]), json!({"incarnation": 3}));
    assert_eq!(desk.stored(), [0, 1, 2, 3, 4]);
}

#[test]
fn a_backup_restores_once_and_again_only_when_told_to() {
    let desk = Desk::with(numbered(5));
    desk.import("u", "Item", numbered(1));
    assert_eq!(desk.json("backup db file --tenant u", &[]), json!({"stores": 1}));
    assert_eq!(desk.json("backup db file", &[]), json!({"stores": 2}));
    assert_eq!(desk.json("restore file copy", &[]), json!({"stores": 2}));
    desk.refusal("restore file copy", &[]).is("AlreadyExists", &["--overwrite"]);
    desk.json("restore file copy --overwrite", &[]);
    let sizes = desk.json("stats copy", &[]);
    assert_eq!((&sizes["sizes"][0]["records"], &sizes), (&json!(5), &desk.json("stats db", &[])));
}

#[test]
fn a_bad_file_creates_no_database_and_another_file_is_never_replaced() {
    let desk = Desk::with(numbered(5));
    desk.json("backup db file", &[]);
    let whole = std::fs::read(desk.path("file")).unwrap();
    desk.write("cut", &whole[..whole.len() - 1]);
    desk.refusal("restore cut copy", &[]).is("Corrupt", &["cut off"]);
    desk.refusal("restore shop.proto copy", &[]).is("UnsupportedFormat", &["not a Lodger backup"]);
    desk.refusal("restore db file", &[]).is("InvalidArgument", &["name the backup first"]);
    desk.refusal("backup db shop.proto", &[]).is("AlreadyExists", &[]);
    assert!(!desk.path("copy").exists());
}
