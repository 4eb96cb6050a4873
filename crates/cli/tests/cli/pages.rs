//! `--limit` and `--after`.

use serde_json::json;

use crate::desk::{Desk, ids, numbered};

const LISTS: [(&str, &str); 5] = [
    ("query db t Item", "records"),
    ("query db t Item --where size<6", "records"),
    ("query db t Item --order-by size", "records"),
    ("rank db t largest --at 1", "records"),
    ("search db t words same", "hits"),
];

#[test]
fn pages_add_up_to_the_whole_result() {
    let desk = Desk::with(numbered(9));
    for (command, name) in LISTS {
        let whole = desk.json(command, &[]);
        assert!(ids(&whole[name]).len() >= 8 && whole["next"].is_null(), "{command}");

        let first = desk.json(command, &["--limit", "4"]);
        let second =
            desk.json(command, &["--limit", "3", "--after", first["next"].as_str().unwrap()]);
        let rest = desk.json(command, &["--after", second["next"].as_str().unwrap()]);
        let pages = [&first, &second, &rest].map(|page| ids(&page[name]));
        assert_eq!((pages[0].len(), pages[1].len()), (4, 3), "{command}");
        assert_eq!(pages.concat(), ids(&whole[name]), "{command}");
        assert!(rest["next"].is_null(), "{command}");
    }
}

#[test]
fn a_page_that_ends_with_the_result_has_no_next() {
    let desk = Desk::with(numbered(3));
    assert!(desk.json("query db t Item --limit 3", &[])["next"].is_null());
    assert_eq!(desk.json("query db t Item --limit 0", &[])["records"], json!([]));
}

#[test]
fn a_result_larger_than_one_read_comes_whole() {
    let blob = "A".repeat(2 << 20);
    let desk = Desk::with((0..8).map(|id| json!({"id": id, "desc": "same", "blob": blob})));
    for (command, name) in LISTS {
        let mut found = ids(&desk.json(command, &["--limit", "7"])[name]);
        found.dedup();
        assert_eq!(found.len(), 7, "{command}");
    }
}

#[test]
fn a_damaged_or_foreign_continuation_is_refused() {
    let desk = Desk::with(numbered(3));
    let other = desk.json("query db t Item --where id>0 --limit 1", &[]);
    for (command, _) in LISTS {
        for token in ["-junk", other["next"].as_str().unwrap()] {
            desk.refusal(command, &["--after", token]).is("InvalidToken", &[]);
        }
    }
}
