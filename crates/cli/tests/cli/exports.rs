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

#[test]
fn with_no_type_it_gives_all_of_a_users_records() {
    let desk = Desk::with_five_items();
    desk.import("t/archive", "Item", [json!({"id": 9})]);
    let all = desk.piped("export db t");
    assert!(
        all.lines().count() == 5 && all.starts_with(r#"{"type":"shop.Item","record":{"id":-1,"#),
        "{all}"
    );
    desk.write("all", &all);
    desk.json("import db copy all --schema shop.proto", &[]);
    assert_eq!(desk.piped("export db copy"), all);

    let under = desk.json("export db t --under", &[]);
    assert_eq!((ids(&under), &under[5]["tenant"]), (vec![-1, 2, 3, 4, 5, 9], &json!("t/archive")));
    assert_eq!(desk.refusal("export db t --format csv", &[]).code, 2);
}

/// An earlier release has saved records that nest too deep to be loaded.
#[test]
fn a_record_that_cannot_be_printed_is_named_and_hides_no_other() {
    let desk = Desk::new();
    let tree = "message Tree { int32 id = 1 [(lodger.primary_key) = true]; Tree inner = 2; bytes pad = 3; }";
    desk.write("shop.proto", format!("syntax = 'proto3'; import 'lodger/options.proto'; {tree}"));
    desk.import(
        "t",
        "Tree",
        [json!({"id": 1}), json!({"id": 2, "pad": "QUFB".repeat(20)}), json!({"id": 3})],
    );
    let db = lodger::Database::open(desk.path("db")).unwrap();
    lodger::unstable::keys_of(&db)
        .transact(|tx| {
            let rows = tx.range(&lodger::kv::Subspace::new(1)).rows()?;
            let (key, stored) = rows.iter().find(|(_, value)| value.ends_with(b"AAAA")).unwrap();
            let nest = |inner: Vec<u8>, _| {
                let mut outer = Vec::new();
                lodger::prost::encoding::bytes::encode(2, &inner, &mut outer);
                outer
            };
            tx.set(key, [&stored[..], &(0..120).fold(Vec::new(), nest)].concat())
        })
        .unwrap();
    drop(db);

    for (command, lines) in [
        ("export db t Tree", 2),
        ("export db t", 2),
        ("export db t Tree --format csv", 3),
        ("query db t Tree", 2),
        ("changes db t", 2),
    ] {
        let output = desk.command(command, &[]).output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (output.status.code(), output.stdout.split(|&it| it == b'\n').count() - 1),
            (Some(1), lines),
            "{command}: {errors}"
        );
        assert!(errors.contains("Tree (2) can't be printed"), "{command}: {errors}");
    }
}
