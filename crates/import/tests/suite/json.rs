//! What one value of JSON becomes.

use lodger::{AnyRecord, Batch, Edit, ErrorKind, Result};
use lodger_import::{Epoch, Import};
use serde_json::json;

use crate::{assert_refused, column, every, store};

fn read(field: &str, json: &str) -> Result<String> {
    let record = AnyRecord::from_json(&every(), "Every", &format!("{{\"{field}\": {json}}}"))?;
    let text = serde_json::to_string(&record).unwrap();
    let fields: std::collections::HashMap<&str, &serde_json::value::RawValue> =
        serde_json::from_str(&text).unwrap();
    Ok(fields[field].to_string())
}

#[test]
fn a_value_with_one_meaning_is_stored_exactly() {
    for (field, given, stored) in [
        ("int64", "9007199254740993.0", r#""9007199254740993""#),
        ("uint64", "18446744073709551615", r#""18446744073709551615""#),
        ("int32", r#""1e5""#, "100000"),
        ("int32", "1200e-2", "12"),
        ("float", "3.4028235e38", "3.4028235e+38"),
        ("float", "7.038531e-26", "7.038531e-26"),
        ("float", "0.123456789012", "0.12345679"),
        ("double", "-0.0", "-0.0"),
        ("double", "1e23", "1e+23"),
        ("double", "18446744073709551616", "1.8446744073709552e+19"),
        ("bool", "1", "true"),
        ("string", "1.50", r#""1.50""#),
        ("tags", r#""[\"a\", 2]""#, r#"["a","2"]"#),
        ("by_name", r#""{\"b\": 1, \"a\": 2}""#, r#"{"a":2.0,"b":1.0}"#),
        ("state", r#""on sale""#, r#""STATE_ON_SALE""#),
        ("state", r#""gone""#, r#""GONE""#),
        ("state", "9", "9"),
        ("any", "{}", "{}"),
        ("bytes", r#""-_8""#, r#""+/8=""#),
        ("int64", r#"{"$numberLong": "-7"}"#, r#""-7""#),
        ("string", r#"{"$oid": "65a1"}"#, r#""65a1""#),
        ("timestamp", r#"{"$date": {"$numberLong": "-1"}}"#, r#""1969-12-31T23:59:59.999Z""#),
        ("timestamp", r#"{"$date": "2024-01-02T03:04:05+01:00"}"#, r#""2024-01-02T02:04:05Z""#),
        ("duration", r#""-0.5s""#, r#""-0.500s""#),
        ("value", r#"{"$oid": "[1]"}"#, r#"{"$oid":"[1]"}"#),
    ] {
        assert_eq!(read(field, given).unwrap(), stored, "{field}: {given}");
    }
}

#[test]
fn one_that_would_change_is_refused() {
    for (field, given, cause) in [
        ("uint64", "18446744073709551616", "outside the range of uint64"),
        ("uint32", "-1", "outside the range"),
        ("sint32", "2147483648", "outside the range"),
        ("int64", "1e999999999", "outside the range"),
        ("int64", "1.0000000000000000001", "not a whole number"),
        ("float", r#""1e39""#, "too large for a float"),
        ("float", "1e-46", "too close to zero"),
        ("float", "16777217", "too many digits"),
        ("double", "9007199254740993", "too many digits"),
        ("value", "[9007199254740993]", "too many digits"),
        ("bool", "2", "not true or false"),
        ("state", r#""gone+""#, "has no value"),
        ("old", r#"{"needed": 1, "closed": 7}"#, "closed enum"),
        ("old", "{}", "required"),
        ("inner", r#"{"on_sale": true, "onSale": false}"#, "given twice"),
        ("inner", r#"{"word": "", "share": 1}"#, "oneof"),
        ("by_number", r#"{"1": 0, "1.0": 1}"#, "given twice"),
        ("struct", r#"{"a": 0, "a": 1}"#, "given twice"),
        ("tags", "[null]", "tags[0]"),
        ("string", r#""\ud800""#, "malformed"),
        ("timestamp", r#""2016-12-31T23:59:60Z""#, "not a time"),
        ("timestamp", r#""2024-01-02T03:04:05.0000000001Z""#, "not a time"),
        ("timestamp", r#""2024-02-30T03:04:05Z""#, "not a time"),
        ("timestamp", r#""2024-01-02T03:04:05""#, "not a time"),
        ("duration", r#""0.0000000001s""#, "not a duration"),
    ] {
        assert_refused(read(field, given), &[field, cause]);
    }
}

#[test]
fn the_deepest_record_that_can_be_saved_can_be_printed_and_loaded() {
    let nested = |depth: usize| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
    assert_eq!(read("value", &nested(33)).unwrap(), nested(33).replace('1', "1.0"));
    assert_refused(read("value", &nested(34)), &["100 deep"]);

    let children =
        |depth: usize| format!("{}{}", "{\"children\":[".repeat(depth), "]}".repeat(depth));
    let record = AnyRecord::from_json(&every(), "Every", &children(101)).unwrap();
    let store = store(every());
    store.save(&record).unwrap();
    assert_eq!(store.verify().unwrap(), []);
    assert_eq!(
        AnyRecord::from_json(&every(), "Every", &serde_json::to_string(&record).unwrap()).unwrap(),
        record
    );
    assert_eq!(
        AnyRecord::from_json(&every(), "Every", &children(102)).unwrap_err().kind(),
        ErrorKind::TooLarge
    );
}

#[test]
fn a_masked_save_leaves_the_bits_of_other_fields() {
    let record = |json: &str| AnyRecord::from_json(&every(), "Every", json).unwrap();
    let store = store(every());
    store
        .save(&record(r#"{"double": -0.0, "word": "x", "inner": {"float": -0.0, "int32": 1}}"#))
        .unwrap();
    let given = record(r#"{"share": -0.0, "inner": {"int32": 2}}"#);
    store
        .apply(&Batch::new([Edit::save(&given).only(lodger::prost_types::FieldMask {
            paths: vec!["share".into(), "inner.int32".into()],
        })]))
        .unwrap();
    let stored = store.query(lodger::Query::of(["Every"])).unwrap().items.remove(0);
    assert_eq!(
        stored,
        record(r#"{"double": -0.0, "share": -0.0, "inner": {"float": -0.0, "int32": 2}}"#)
    );
}

#[test]
fn a_time_that_needs_a_flag_names_it() {
    let time = |import: Import<'_>, given: &str| {
        column(import, format!("{{\"id\": 1, \"timestamp\": {given}}}"), "timestamp")
    };
    let of = || Import::of("Every");
    let paris = || of().timezone("Europe/Paris");
    for (given, flag, import, stored) in [
        (r#""2024-01-02 03:04:05""#, "--timezone", paris(), "2024-01-02T02:04:05Z"),
        (r#""2024-07-02""#, "--timezone", paris(), "2024-07-01T22:00:00Z"),
        (r#""9999-12-31 23:59:59""#, "--timezone", of().timezone("UTC"), "9999-12-31T23:59:59Z"),
        (
            r#""Jan 2, 2024 12:04 AM""#,
            "--timezone",
            of().timezone("-05:30"),
            "2024-01-02T05:34:00Z",
        ),
        ("1704164645123", "--epoch", of().epoch(Epoch::Milliseconds), "2024-01-02T03:04:05.123Z"),
        ("-0.25", "--epoch", of().epoch(Epoch::Seconds), "1969-12-31T23:59:59.750Z"),
        ("45293.5", "--epoch", paris().epoch(Epoch::Spreadsheet), "2024-01-02T11:00:00Z"),
    ] {
        assert_refused(time(of(), given), &["line 1", "timestamp", flag]);
        assert_eq!(time(import, given).unwrap(), json!([stored]));
    }
    for given in
        ["2024-01-02 03:04:05 +0100", "2024-01-02 03:04:05+01", "2 January 2024, 2:04:05 UTC"]
    {
        assert_eq!(time(of(), &format!("{given:?}")).unwrap(), json!(["2024-01-02T02:04:05Z"]));
    }
    for given in [r#""2024-03-31 02:30""#, r#""2024-10-27 02:30""#] {
        assert_refused(time(paris(), given), &["where the clocks change"]);
    }
    for given in [r#""03/04/24""#, r#""2016-12-31 23:59:60""#, r#""2024-01-02 03:04 EST""#] {
        assert_refused(time(paris(), given), &["not a time"]);
    }
    assert_refused(time(of().epoch(Epoch::Seconds), "1704164645123"), &["years 1 to 9999"]);
    assert_refused(time(of().timezone("Paris"), "1"), &["not a time zone"]);
}
