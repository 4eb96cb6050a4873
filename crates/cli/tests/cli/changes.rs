//! `changes`.

use serde_json::{Value, json};

use crate::desk::{Desk, ids, numbered};

fn token(batch: &Value) -> &str {
    batch["token"].as_str().unwrap()
}

#[test]
fn batches_give_every_record_once() {
    let desk = Desk::with(numbered(2300));
    let first = desk.json("changes db t --limit 1100", &[]);
    let rest = desk.json("changes db t --since", &[token(&first)]);
    assert_eq!((ids(&first["changes"]), &first["more"]), (Vec::from_iter(0..1100), &json!(true)));
    assert_eq!((ids(&rest["changes"]), &rest["more"]), (Vec::from_iter(1100..2300), &json!(false)));
    assert_eq!(desk.json("changes db t --since", &[token(&rest)])["changes"], json!([]));
}

#[test]
fn a_zone_has_its_own_feed_in_which_a_deletion_has_no_record() {
    let desk = Desk::new();
    desk.import(
        "t",
        "Note",
        ["home", "work"].map(|folder| json!({"folder": folder, "title": "a"})),
    );
    let start = desk.json("changes db t --zone work", &[]);
    assert_eq!(start["changes"].as_array().unwrap().len(), 1);

    desk.json("delete db t Note --where true", &[]);
    let batch = desk.json("changes db t --zone work --since", &[token(&start)]);
    let [change] = &batch["changes"].as_array().unwrap()[..] else { panic!("{batch}") };
    assert_eq!((&change["type"], &change["key"]), (&json!("shop.Note"), &json!(["work", "a"])));
    assert_eq!(change.get("record"), Some(&Value::Null));
    desk.refusal("changes db t --since", &[token(&start)]).is("InvalidToken", &[]);
}

#[test]
fn a_token_expires_when_its_store_is_made_anew() {
    let desk = Desk::with(numbered(1));
    let old = desk.json("changes db t", &[]);
    desk.json("tenants db --delete t", &[]);
    desk.import("t", "Item", numbered(1));
    desk.refusal("changes db t --since", &[token(&old)]).is("TokenExpired", &[]);
}

#[test]
fn following_prints_each_batch_as_it_is_committed() {
    use std::io::{BufRead, BufReader};

    let (desk, url) = (Desk::new(), lodger_servers::chosen_url());
    let db = url.as_deref().unwrap_or("db");
    let import = |id: i64| {
        desk.write("in", json!({"id": id}).to_string());
        desk.json("import", &[db, "t", "Item", "in", "--schema", "shop.proto"]);
    };
    let last = 3;
    import(1);
    let mut follow = desk.command("changes --follow --json --limit", &[&last.to_string(), db, "t"]);
    let mut follow = follow.stdout(std::process::Stdio::piped()).spawn().unwrap();
    for (id, line) in (1..).zip(BufReader::new(follow.stdout.take().unwrap()).lines()) {
        let batch: Value = serde_json::from_str(&line.unwrap()).unwrap();
        assert_eq!(ids(&batch["changes"]), [id]);
        (id < last).then(|| import(id + 1));
    }
    assert!(follow.wait().unwrap().success());
}

#[test]
fn a_record_comes_with_its_times() {
    let desk = Desk::with(numbered(2));
    let first = desk.json("get db t Item 0", &[]);
    desk.import("t", "Item", [json!({"id": 0, "name": "new"})]);
    desk.json("delete db t Item 1", &[]);
    let second = desk.json("get db t Item 0", &[]);
    let time =
        |value: &Value| value.as_str().unwrap().parse::<lodger::prost_types::Timestamp>().unwrap();
    let [created, modified] =
        ["created", "modified"].map(|name| time(&second[name])).map(|it| (it.seconds, it.nanos));
    assert!(first["created"] == second["created"] && created < modified);

    let changes = &desk.json("changes db t", &[])["changes"];
    assert_eq!(
        (&changes[0]["created"], &changes[0]["modified"]),
        (&second["created"], &second["modified"])
    );
}
