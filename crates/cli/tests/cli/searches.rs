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
