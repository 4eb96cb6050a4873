//! Primary keys as arguments.

use serde_json::json;

use crate::desk::Desk;

#[test]
fn get_shows_proto_names_defaults_and_a_tag_that_each_save_changes() {
    let desk = Desk::with([json!({"id": -7, "size": 9})]);
    let first = desk.json("get db t Item -7", &[]);
    assert_eq!(
        (&first["record"]["size"], &first["record"]["on_sale"]),
        (&json!("9"), &json!(false))
    );
    desk.import("t", "Item", [first["record"].clone()]);
    let second = desk.json("get db t Item -7", &[]);
    assert_eq!(first["record"], second["record"]);
    assert_ne!(first["tag"], second["tag"]);
}

#[test]
fn the_zone_comes_first_and_text_like_an_option_follows_two_dashes() {
    let desk = Desk::new();
    desk.import("t", "Note", [json!({"folder": "007", "title": "--json"})]);
    assert_eq!(
        desk.piped("get db t Note 007 -- --json"),
        "{\"folder\":\"007\",\"title\":\"--json\"}\n"
    );
}

#[test]
fn a_key_that_is_absent_differs_from_one_that_is_malformed() {
    let desk = Desk::with_five_items();
    desk.refusal("get db t Item 99", &[]).is("NotFound", &["99"]);
    desk.refusal("get db u Item 2", &[]).is("NotFound", &["no store"]);
    desk.refusal("get db t Item two", &[]).is("InvalidArgument", &["not an integer"]);
    desk.refusal("get db t Note inbox", &[]).is("InvalidArgument", &["folder, title"]);
}
