//! What `export` writes, `import` reads back.

use serde_json::json;

use crate::desk::{Desk, ids};

#[test]
fn both_forms_come_back_unchanged() {
    let awkward = json!({"id": i32::MIN, "name": "\0\u{1b}\u{9b}\u{202e}\n🙂", "size": i64::MIN,
        "code": "", "value": "NaN", "blob": "AP8=", "state": 9, "label": {},
        "date": "0001-01-01T00:00:00.000000001Z"});
    let desk = Desk::with([awkward, json!({"id": 1, "value": "-Infinity"})]);
    let original = desk.piped("export db t Item");
    assert_eq!(original.lines().count(), 2);
    for (copy, flag) in [("lines", ""), ("array", "--json")] {
        desk.write("out", desk.piped(&format!("export db t Item {flag}")));
        desk.json(&format!("import db {copy} Item out --schema shop.proto"), &[]);
        assert_eq!(desk.piped(&format!("export db {copy} Item")), original);
    }
}

#[test]
fn doubles_keep_their_last_digit() {
    let values: Vec<f64> = (1..200).map(|n| f64::from(n).sqrt() * 10f64.powi(n - 100)).collect();
    let desk =
        Desk::with(values.iter().zip(0..).map(|(value, id)| json!({"id": id, "value": value})));
    let exported = desk.piped("export db t Item");
    let number = |line: &str| line.split_once("\"value\":")?.1.split_once(',')?.0.parse().ok();
    assert_eq!(exported.lines().map(number).collect::<Option<Vec<f64>>>(), Some(values));
}

#[test]
fn a_condition_narrows_the_export() {
    let desk = Desk::with_five_items();
    assert_eq!(ids(&desk.json("export db t Item --where id>3", &[])), [4, 5]);
    assert_eq!(desk.json("export db t Item --where false", &[]), json!([]));
}
