//! `rank`.

use serde_json::json;

use crate::desk::{Desk, ids};

#[test]
fn a_rank_counts_the_better_scores() {
    let desk = Desk::with_five_items();
    for (score, rank) in [("2000000", 0), ("10", 1), ("9", 3), ("-5", 4), ("-6", 5)] {
        assert_eq!(desk.json("rank db t largest --of", &[score]), json!({"rank": rank}));
    }
    assert_eq!(desk.json("rank db t largest_by_user --group bob --of 10 --of 4", &[])["rank"], 2);
}

#[test]
fn a_record_has_the_rank_of_its_score() {
    let desk = Desk::with_five_items();
    for (key, rank) in [("4", json!(0)), ("3", json!(1)), ("-1", json!(4)), ("9", json!(null))] {
        assert_eq!(desk.json("rank db t largest --record Item", &[key]), json!({"rank": rank}));
    }
}

#[test]
fn a_position_starts_a_list() {
    let desk = Desk::with_five_items();
    let listed = |words| ids(&desk.json(words, &[])["records"]);
    assert_eq!(listed("rank db t largest --at 1 --limit 3"), [2, 3, 5]);
    assert_eq!(listed("rank db t largest_by_user --group -x --at 0"), [5]);
    assert!(listed("rank db t largest --at 5").is_empty());
}

#[test]
fn a_wrong_index_or_group_is_explained() {
    let desk = Desk::with_five_items();
    desk.refusal("rank db t largets --at 0", &[]).is("InvalidArgument", &["largest"]);
    desk.refusal("rank db t words --at 0", &[]).is("InvalidArgument", &["RANK"]);
    desk.refusal("rank db t largest_by_user --at 0", &[]).is("InvalidArgument", &["(user)"]);
}
