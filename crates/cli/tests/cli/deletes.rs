//! `delete`, by key and by condition.

use serde_json::json;

use crate::desk::{Desk, numbered};

#[test]
fn a_key_deletes_one_record_once() {
    let desk = Desk::with_five_items();
    assert_eq!(desk.json("delete db t Item -1", &[]), json!({"deleted": 1}));
    assert_eq!(desk.json("delete db t Item -1", &[]), json!({"deleted": 0}));
    assert_eq!(desk.stored(), [2, 3, 4, 5]);
}

#[test]
fn a_condition_deletes_more_records_than_one_transaction_takes() {
    let desk = Desk::with(numbered(2800));
    assert_eq!(desk.json("delete db t Item --where size>0", &[]), json!({"deleted": 2400}));
    assert_eq!(desk.stored(), Vec::from_iter((0..2800).step_by(7)));
    assert_eq!(desk.json("verify db t", &[])["problems"], json!([]));
}

#[test]
fn a_record_that_matches_by_several_elements_counts_once() {
    let desk = Desk::with((0..1100).map(|id| json!({"id": id, "tags": ["a", "b", "c"]})));
    assert_eq!(desk.json("delete db t Item --where tags>''", &[]), json!({"deleted": 1100}));
    assert!(desk.stored().is_empty());
}

#[test]
fn nothing_is_deleted_without_exactly_one_key_or_condition() {
    let desk = Desk::with_five_items();
    assert_eq!(desk.refusal("delete db t Item", &[]).code, 2);
    assert_eq!(desk.refusal("delete db t Item 2 --where true", &[]).code, 2);
    desk.refusal("delete db t Item --where", &[" "]).is("InvalidArgument", &[]);
    assert_eq!(desk.stored().len(), 5);
}
