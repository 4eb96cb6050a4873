//! `schema check --against`, `schema show`, `schema apply`, `index` and `verify --repair`.

use serde_json::{Value, json};

use crate::desk::{Desk, SCHEMA, lines, numbered};

/// Has `new.proto`, which adds a field and a unique index on `user`.
fn desk(items: impl IntoIterator<Item = Value>) -> Desk {
    let desk = Desk::with(items);
    let more =
        "index: { name: \"one_each\" kind: UNIQUE key: [\"user\"] } index: { name: \"total\"";
    let new = SCHEMA.replace("index: { name: \"total\"", more);
    desk.write("new.proto", new.replace("  enum State", "  string colour = 99; enum State"));
    desk
}

fn state(listing: &Value, index: &str) -> Value {
    let mut indexes = listing["indexes"].as_array().unwrap().iter();
    indexes.find(|status| status["name"] == index).map_or(Value::Null, |it| it["state"].clone())
}

#[test]
fn check_compares_two_versions() {
    let desk = desk([json!({"id": 0})]);
    let checked = desk.json("schema check new.proto --against shop.proto", &[]);
    assert_eq!(checked["effects"], json!([{"kind": "builds_index", "name": "one_each"}]));
    desk.refusal("schema check shop.proto --against new.proto", &[])
        .is("IncompatibleSchema", &["shop.Item.colour", "reserved 99;"]);
}

#[test]
fn apply_stops_at_duplicates_and_goes_on_once_they_are_gone() {
    let desk = desk([json!({"id": 1, "user": "ann"}), json!({"id": 2, "user": "ann"})]);
    desk.refusal("schema apply db t --schema new.proto", &[])
        .is("UniqueViolation", &["one_each", "(1)", "(2)"]);
    assert_eq!(state(&desk.json("index status db t", &[]), "one_each"), "write-only");
    desk.refusal("maintain db", &[]).is("UniqueViolation", &[]);
    let failure = &desk.json("stats db", &[])["maintenance_failures"][0];
    assert!(failure["tenant"] == "t" && failure["message"].as_str().unwrap().contains("one_each"));
    desk.json("delete db t Item 2", &[]);
    let applied = desk.json("schema apply db t --schema new.proto", &[]);
    assert_eq!(applied["schema"], desk.json("schema check new.proto", &[])["schema"]);
    assert_eq!(state(&desk.json("index status db t", &[]), "one_each"), "readable");
    desk.refusal("schema apply db nobody --schema new.proto", &[]).is("NotFound", &[]);
}

#[test]
fn an_older_schema_imports_as_the_older_program_and_goes_back_only_with_revert() {
    let desk = desk([json!({"id": 1})]);
    desk.import("u", "Item", [json!({"id": 0})]);
    desk.write("in", lines([json!({"id": 1, "colour": "red"})]));
    desk.json("import db t Item in --schema new.proto", &[]);
    desk.import("t", "Item", [json!({"id": 1, "name": "edited"})]);
    let record = &desk.json("get db t Item 1", &[])["record"];
    assert_eq!([&record["name"], &record["colour"]], ["edited", "red"]);

    let [old, new] = [0, 1].map(|at| desk.json("schema show db", &[])["schemas"][at].clone());
    assert_eq!(desk.json("schema apply db t --schema shop.proto", &[])["schema"], new["schema"]);
    desk.json("schema apply db t --schema shop.proto --revert", &[]);
    assert_eq!(desk.json("schema show db t", &[]), old);
    assert_eq!(desk.json("schema apply db --all --schema new.proto", &[])["stores"], 2);
    assert_eq!(desk.json("get db t Item 1", &[])["record"]["colour"], "red");
}

#[test]
fn an_index_is_disabled_and_built_again() {
    let desk = Desk::with(numbered(5));
    assert_eq!(state(&desk.json("index disable db t largest", &[]), "largest"), "disabled");
    desk.refusal("rank db t largest --of 1", &[]).is("IndexUnavailable", &["disabled"]);
    assert_eq!(state(&desk.json("index build db t", &[]), "largest"), "disabled");
    assert_eq!(
        state(&desk.json("index build db t largest --rate 1000", &[]), "largest"),
        "readable"
    );
    desk.refusal("index build db t lergest", &[]).is("InvalidArgument", &["largest"]);
}

#[test]
fn repair_mends_what_verify_finds() {
    let desk = Desk::with_five_items();
    let raw = lodger::kv::Database::open(desk.path("db")).unwrap();
    let damage = |tx: &mut lodger::kv::Transaction| {
        let (last, _) = tx.range(&lodger::kv::Subspace::new(1)).reverse().next().unwrap()?;
        tx.clear(last)
    };
    raw.transact(damage).unwrap();
    drop(raw);
    assert_eq!(desk.command("verify db", &[]).output().unwrap().status.code(), Some(1));
    assert_eq!(
        desk.json("verify db --repair", &[]),
        json!({"problems": [], "stores": 1, "mended": 1})
    );
    desk.json("verify db", &[]);
}

#[test]
fn an_import_that_saves_nothing_changes_no_schema_and_one_that_does_builds_its_indexes() {
    let desk = desk((0..1001).map(|id| json!({"id": id, "user": format!("u{id}")})));
    let before = desk.json("schema show db", &[]);
    for (input, kind) in
        [("{broken", "InvalidRecord"), (r#"{"id": 2000, "user": "u7"}"#, "UniqueViolation")]
    {
        desk.write("in", input);
        desk.refusal("import db t Item in --schema new.proto", &[]).is(kind, &["saved 0 records"]);
        assert_eq!(desk.json("schema show db", &[]), before);
    }

    // It sets no new key, so only the command has a reason to build.
    desk.write("in", lines([json!({"id": 7, "user": "u7", "colour": "red"})]));
    desk.json("import db t Item in --schema new.proto", &[]);
    assert_eq!(state(&desk.json("index status db t", &[]), "one_each"), "readable");
}
