//! A schema that is inferred from a file can import it.

use fastrand::Rng;
use lodger_import::{Import, infer_schema};
use serde_json::{Value, json};

use crate::{all, assert_refused, compile, source, store};

fn inferred_and_imported(text: &str) -> (String, Vec<Value>) {
    let proto = infer_schema(source(text)).unwrap();
    let store = store(compile(&proto));
    let done = Import::of("Record")
        .run(source(text), &store)
        .unwrap_or_else(|it| panic!("{it}\n{proto}\n{text}"));
    assert_eq!(done.replaced, 0);
    (proto, all(&store, "Record"))
}

#[test]
fn a_spreadsheet_keeps_its_codes_as_text() {
    let (proto, records) = inferred_and_imported(
        "Members;;;;;;;\nName;ID;Zip;Phone;Fee (€);Active;Seen;\nAnn;1;01234;+4912;1.234,5;TRUE;2024-01-02T03:04:05+01:00;\nAnn;2,0;99;7;;false;;\n",
    );
    assert!(proto.contains("int64 id = 2 [(lodger.primary_key) = true];"), "{proto}");
    let ann = json!({"name": "Ann", "id": "1", "zip": "01234", "phone": "+4912", "fee": 1234.5, "active": true, "seen": "2024-01-02T02:04:05Z"});
    assert_eq!((&records[0], records[1].get("fee")), (&ann, None));
}

#[test]
fn rows_with_no_unique_column_are_numbered() {
    let (_, records) = inferred_and_imported("id,n\n1,5\n1,5");
    assert_eq!(records, ["1", "2"].map(|rowid| json!({"rowid": rowid, "id": "1", "n": "5"})));
    assert_refused(infer_schema(source("")), &["no columns"]);
    assert_refused(infer_schema(source("{\"a\": oops}")), &["line 1"]);
}

#[test]
fn json_gets_messages_lists_and_values() {
    let (_, records) = inferred_and_imported(
        r#"{"_id": {"$oid": "a"}, "at": {"$date": 0}, "by": {"userName": "x"}, "tags": [], "odd": 1, "big": 1e400}
        {"_id": {"$oid": "b"}, "tags": [{"n": 1}, {"n": 1.5}], "odd": [true], "big": 9007199254740993}"#,
    );
    let a = json!({"id": "a", "at": "1970-01-01T00:00:00Z", "by": {"user_name": "x"}, "tags": [], "odd": 1.0, "big": "1e400"});
    assert_eq!(
        records,
        [
            a,
            json!({"id": "b", "tags": [{"n": 1.0}, {"n": 1.5}], "odd": [true], "big": "9007199254740993"})
        ]
    );
}

fn object(depth: u32, rng: &mut Rng) -> Value {
    let names = [
        "id", "ID", "a b", "a_b", "", "名前", "1", "message", "lodger", "\"}\n", "field",
        "field_2", "google",
    ];
    Value::from_iter(
        (0..rng.usize(1..5)).map(|_| (rng.choice(names).unwrap(), value(depth + 1, rng))),
    )
}

fn value(depth: u32, rng: &mut Rng) -> Value {
    match rng.u8(..if depth < 4 { 9 } else { 6 }) {
        0 => json!(null),
        1 => json!(rng.bool()),
        2 => json!(rng.i8(..)),
        3 => json!(rng.f64()),
        4 | 5 => json!(rng.choice(["", "x", "[1]", "2024-01-02", "2024-01-02T03:04:05Z"])),
        6 => Value::from_iter((0..rng.u8(..3)).map(|_| value(depth + 1, rng))),
        _ => object(depth, rng),
    }
}

#[test]
fn whatever_the_names_and_values() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let lines = String::from_iter((0..3).map(|_| format!("{}\n", object(0, &mut rng))));
        assert_eq!(inferred_and_imported(&lines).1.len(), 3);
    }
}

#[test]
fn no_row_is_taken_for_the_header_and_no_two_values_become_one() {
    for text in [
        "name,city,\nann,Paris,\nbob,Rome,\ncy,Oslo,vip",
        "land,2023\nFR,1\nDE,3\nIT,tbd",
        ",a\n0,x\n1,y\n2,z",
    ] {
        assert_eq!(inferred_and_imported(text).1.len(), 3);
    }
    let (_, records) =
        inferred_and_imported("id,version,sku,price\n1,1.1,12E3,1.50\n2,1.10,45E1,2.25");
    assert_eq!(records[1], json!({"id": "2", "version": "1.10", "sku": "45E1", "price": 2.25}));
}
