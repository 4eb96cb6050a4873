//! `search`.

use crate::desk::{Desk, ids};

#[test]
fn a_hit_has_its_record_score_and_snippet() {
    let hits = &Desk::with_five_items().json("search db t words", &["\"text editor\""])["hits"];
    assert_eq!(ids(hits), [-1]);
    assert!(hits[0]["score"].as_f64().unwrap() > 0.0);
    assert_eq!(hits[0]["snippet"], "a sharp text editor");
}

#[test]
fn a_query_can_start_with_a_dash() {
    let desk = Desk::with_five_items();
    assert_eq!(ids(&desk.json("search db t words", &["-text editor"])["hits"]), [2]);
    assert_eq!(ids(&desk.json("search db t words", &["-hot editor -text"])["hits"]), [2]);
    assert!(!ids(&desk.json("search db t words -text", &[])["hits"]).contains(&3));
}

#[test]
fn a_group_is_searched_alone() {
    let desk = Desk::with_five_items();
    assert_eq!(ids(&desk.json("search db t words_by_user --group bob text", &[])["hits"]), [3]);
}

#[test]
fn a_query_can_be_unfinished_or_mistyped_and_count_its_hits() {
    let desk = Desk::with_five_items();
    let found = |flags: &str| {
        ids(&desk.json(&format!("search db t words {flags}"), &["imgae edi"])["hits"])
    };
    assert_eq!(
        ["--as-typed", "--typos", "--as-typed --typos"].map(found),
        [vec![], vec![], vec![2]]
    );
    let answer = desk.json("search db t words editor --limit 1 --facet tags --facet user", &[]);
    let count = |value: &str, count: u32| serde_json::json!({"value": value, "count": count});
    assert_eq!(
        answer["facets"],
        serde_json::json!({"tags": [count("tool", 2), count("steel", 1)], "user": [count("ann", 2)]})
    );
    assert_eq!(
        ids(&desk.json("query db t Item --order-by collate(name)", &[])["records"]),
        [2, 3, -1, 5, 4]
    );
}
