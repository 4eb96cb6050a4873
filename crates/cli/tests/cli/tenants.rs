//! The commands for whole stores: `tenants`, `maintain` and `verify`.

use serde_json::{Value, json};

use crate::desk::{Desk, numbered};

fn desk_with(tenants: &[&str]) -> Desk {
    let desk = Desk::new();
    tenants.iter().for_each(|tenant| desk.import(tenant, "Item", numbered(1)));
    desk
}

fn holds(path: &std::path::Path, text: &[u8]) -> bool {
    match std::fs::read_dir(path) {
        Ok(mut entries) => entries.any(|entry| holds(&entry.unwrap().path(), text)),
        Err(_) => std::fs::read(path).unwrap().windows(text.len()).any(|part| part == text),
    }
}

#[test]
fn a_prefix_is_whole_segments() {
    let desk = desk_with(&["user/4", "user/42", "user%2F4"]);
    let listed = |prefix| desk.json("tenants db", &[prefix])["tenants"].clone();
    assert_eq!(listed(""), json!(["user/4", "user/42", "user%2F4"]));
    assert_eq!(listed("user/"), json!(["user/4", "user/42"]));
    assert_eq!(listed("user/4"), json!(["user/4"]));
}

#[test]
fn deleting_under_a_path_takes_whole_segments_and_maintain_erases_their_text() {
    let desk = desk_with(&["user/ben", "user/benny"]);
    desk.import("user/ben/notes", "Item", [json!({"id": 0, "desc": "qzjxvkwpfy"})]);
    let is_in_files = || holds(&desk.path("db"), b"jxvkwpfy");
    desk.refusal("tenants db --delete-under", &[""]).is("InvalidArgument", &["one segment"]);
    assert_eq!(desk.json("tenants db --delete-under user/ben", &[]), json!({"deleted": 2}));
    assert_eq!(desk.json("tenants db", &[]), json!({"tenants": ["user/benny"]}));
    assert!(is_in_files());
    desk.json("maintain db", &[]);
    assert!(!is_in_files());
}

#[test]
fn deleting_a_store_sweeps_it_and_tells_of_those_under_it() {
    let desk = desk_with(&["a", "a/b"]);
    assert_eq!(desk.json("tenants db --delete a", &[])["deleted"], 1);
    let again = desk.json("tenants db --delete a", &[]);
    assert_eq!([&again["deleted"], &again["under"]], [0, 1]);
    assert!(
        ["\"a/b\"", "--delete-under"].iter().all(|it| again["hint"].as_str().unwrap().contains(it))
    );
    assert_eq!(desk.json("maintain db", &[])["stores_swept"], 0);
    assert_eq!(desk.json("tenants db", &[]), json!({"tenants": ["a/b"]}));
    assert_eq!(desk.json("verify db", &[]), json!({"problems": [], "stores": 1, "mended": 0}));
    desk.refusal("verify db a", &[]).is("NotFound", &[]);
}

#[test]
fn verify_finds_a_lost_index_entry_and_fails() {
    let desk = desk_with(&["sound"]);
    desk.import("hurt", "Item", [json!({"id": 1, "tags": ["needle"]})]);
    let raw = lodger::kv::Database::open(desk.path("db")).unwrap();
    raw.transact(|tx| {
        let rows: Vec<_> = tx.range(vec![0]..vec![0xff]).collect::<Result<_, _>>()?;
        let (key, _) =
            rows.iter().find(|(key, _)| key.windows(6).any(|part| part == b"needle")).unwrap();
        tx.clear(key)
    })
    .unwrap();
    drop(raw);

    let output = desk.command("verify db --json", &[]).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let [problem] = &report["problems"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(
        (&problem["tenant"], &problem["index"]),
        (&json!("hurt"), &json!("item_tags_value"))
    );
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(desk.json("verify db sound", &[])["problems"], json!([]));
}

#[test]
fn a_path_that_stops_short_of_a_store_names_one() {
    let desk = Desk::new();
    desk.import("user/42/items", "Item", numbered(1));
    desk.refusal("get db user/42 Item 0", &[]).is("NotFound", &["did you mean \"user/42/items\""]);
}
