//! A bad record stops `import`, which says where, why, and how many it saved.

use serde_json::json;

use crate::desk::{Desk, Refusal, lines, numbered};

/// Imports two good records, a blank line, `bad`, and one more good record.
fn import_around(bad: impl AsRef<[u8]>) -> Refusal {
    let desk = Desk::new();
    let before = b"{\"id\":1,\"code\":\"taken\"}\n{\"id\":2}\n\n";
    desk.write("in", [before, bad.as_ref(), b"\n{\"id\":9}\n"].concat());
    let refusal = desk.refusal("import db t Item in --schema shop.proto", &[]);
    assert!(refusal.message.starts_with("line 4: "), "{refusal:?}");
    assert!(refusal.message.ends_with("saved 2 records before it"), "{refusal:?}");
    assert_eq!(desk.stored(), [1, 2]);
    refusal
}

#[test]
fn a_wrong_value_or_unknown_field_is_named() {
    import_around(r#"{"id":3,"label":{"in":"x"}}"#).is("InvalidRecord", &["label.in"]);
    import_around(r#"{"id":3,"nmae":"x"}"#).is("InvalidRecord", &["nmae"]);
}

#[test]
fn malformed_json_names_its_field() {
    import_around(r#"{"id":3,"name":oops}"#).is("InvalidRecord", &["\"name\"", "expected value"]);
    import_around(r#"{"id":3,"name":“é”}"#).is("InvalidRecord", &["\"name\"", "expected value"]);
    import_around(r#"{"id":3,"name":"cut of"#).is("InvalidRecord", &["\"name\""]);
}

#[test]
fn an_error_between_fields_blames_only_the_message_around_it() {
    import_around(r#"{"id":3,}"#).is("InvalidRecord", &["line 4: malformed JSON: trailing comma"]);
    import_around(r#"{"label":{"in":3,}}"#).is("InvalidRecord", &["\"label\": malformed JSON"]);
}

#[test]
fn an_unclosed_record_is_blamed_on_the_line_where_it_starts() {
    import_around(r#"{"id":3"#).is("InvalidRecord", &["malformed JSON"]);
}

#[test]
fn what_is_no_object_is_refused() {
    for bad in ["17", "null", "[]", ",", "// note"] {
        import_around(bad).is("InvalidRecord", &["expected a JSON object"]);
    }
}

#[test]
fn invalid_utf8_is_never_replaced() {
    import_around(b"{\"id\":3,\"name\":\"caf\xe9\"}").is("InvalidRecord", &["name", "UTF-8"]);
    let desk = Desk::new();
    desk.write("in", b"\xef\xbb\xbf{\"name\":\"caf\xe9\"}");
    desk.refusal("import db t Item in --schema shop.proto", &[]).is("InvalidRecord", &["UTF-8"]);
}

#[test]
fn deep_nesting_is_an_error() {
    let brackets = "[".repeat(100_000) + &"]".repeat(100_000);
    import_around(format!("{{\"tags\":{brackets}}}")).is("InvalidRecord", &["tags"]);
}

#[test]
fn a_unique_violation_names_its_index() {
    import_around(r#"{"id":3,"code":"taken"}"#).is("UniqueViolation", &["by_code", "taken"]);
}

#[test]
fn oversized_keys_records_and_lines_state_their_limits() {
    let with = |field, bytes| format!("{{\"id\":3,\"{field}\":\"{}\"}}", "A".repeat(bytes));
    import_around(with("code", 9000)).is("TooLarge", &["by_code", "8192"]);
    import_around(with("blob", 23 << 20)).is("TooLarge", &["16777216"]);
    import_around(with("blob", 129 << 20)).is("TooLarge", &["134217728"]);
}

#[test]
fn the_count_is_true_in_the_middle_of_a_later_batch() {
    let desk = Desk::new();
    let twins = [json!({"id": 1300, "code": "c"}), json!({"id": 1301, "code": "c"})];
    let after = (1302..1400).map(|id| json!({"id": id}));
    desk.write("in", lines(numbered(1300).chain(twins).chain(after)) + "malformed");
    desk.refusal("import db t Item in --schema shop.proto", &[])
        .is("UniqueViolation", &["line 1302:", "saved 1301 records"]);
    assert_eq!(desk.stored(), Vec::from_iter(0..=1300));
    assert_eq!(desk.json("verify db", &[])["problems"], json!([]));
}

#[test]
fn an_array_must_be_whole_and_alone() {
    let desk = Desk::with(numbered(1));
    for (text, cause) in [
        ("[{},\n{}", "line 2: expected `,` or `]`, but found the end of the input; saved 2"),
        ("[{}\n{}]", "line 2: expected `,` or `]`, but found `{`; saved 1"),
        ("[{},\n]", "line 2: expected a JSON object after the comma, but found `]`; saved 1"),
        ("[{\n}]\n[{}]", "line 3: expected nothing after the array, but found `[`; saved 1"),
    ] {
        desk.write("in", text);
        desk.refusal("import db t Item in --default-key", &[]).is("InvalidRecord", &[cause]);
    }
}
