//! `aggregate`.

use serde_json::json;

use crate::desk::Desk;

#[test]
fn a_group_has_its_value_and_an_empty_one_has_zero_or_null() {
    let desk = Desk::with_five_items();
    let value = |words| desk.json(&format!("aggregate db t {words}"), &[]);
    assert_eq!(value("total"), json!({"value": 2_000_015}));
    assert_eq!(value("count_by_user --group ann"), json!({"value": 2}));
    assert_eq!(value("least_by_user --group ann"), json!({"value": -5}));
    assert_eq!(value("count_by_user --group eve"), json!({"value": 0}));
    assert_eq!(value("least_by_user --group eve"), json!({"value": null}));
}

#[test]
fn a_sum_can_pass_64_bits() {
    let desk = Desk::with((0..4).map(|id| json!({"id": id, "size": i64::MAX})));
    assert_eq!(desk.piped("aggregate db t total"), "{\"value\":36893488147419103228}\n");
}

#[test]
fn groups_are_listed_in_pages() {
    let desk = Desk::with_five_items();
    let first = desk.json("aggregate db t count_by_user --groups --limit 2", &[]);
    assert_eq!(
        first["groups"],
        json!([{"group": ["-x"], "value": 1}, {"group": ["ann"], "value": 2}])
    );
    assert_eq!(
        desk.json(
            "aggregate db t count_by_user --groups --after",
            &[first["next"].as_str().unwrap()]
        ),
        json!({"groups": [{"group": ["bob"], "value": 2}], "next": null})
    );
}
