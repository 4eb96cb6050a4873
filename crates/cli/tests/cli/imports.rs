//! The forms of input that `import` reads.

use serde_json::json;

use crate::desk::{Desk, numbered};

const LINES: &str =
    "{\"id\":1,\"name\":\"Ærø 🙂\",\"on_sale\":true}\n{\"id\":2,\"name\":\"}{\\\"\"}\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_way_of_saving_a_file_gives_the_same_records() {
    let array = format!("[\n{}\n]", LINES.trim_end().replace('\n', ",\n"));
    let forms: [Vec<u8>; 10] = [
        LINES.into(),
        LINES.trim_end().into(),
        LINES.replace('\n', "\r\n\r\n \t\r\n").into(),
        LINES.replace(",\"", ",\n  \"").into(),
        LINES.replace("on_sale", "onSale").into(),
        format!("\u{feff}{LINES}").into(),
        utf16(LINES, u16::to_le_bytes),
        utf16(&array, u16::to_be_bytes),
        array.replace('\n', "").into(),
        array.into(),
    ];
    let desk = Desk::new();
    for (tenant, form) in forms.iter().enumerate() {
        desk.write("in", form);
        let saved = desk.json(&format!("import db {tenant} Item in --schema shop.proto"), &[]);
        assert_eq!(saved, json!({"saved": 2}));
        let found = desk.json(&format!("export db {tenant} Item"), &[]);
        assert_eq!((&found[0]["name"], &found[0]["on_sale"]), (&json!("Ærø 🙂"), &json!(true)));
        assert_eq!(found[1]["name"], "}{\"");
    }
}

#[test]
fn a_dash_reads_standard_input() {
    let desk = Desk::new();
    desk.write("in", LINES);
    assert_eq!(desk.fed("import db t shop.Item - --schema shop.proto", "in"), "{\"saved\":2}\n");
    assert_eq!(desk.stored(), [1, 2]);
}

#[test]
fn a_second_import_needs_no_schema_and_replaces_records_by_key() {
    let desk = Desk::with(numbered(2));
    desk.write("in", LINES);
    desk.json("import db t Item in", &[]);
    assert_eq!(desk.stored(), [0, 1, 2]);
    assert_eq!(desk.json("get db t Item 1", &[])["record"]["desc"], "");
}

#[test]
fn empty_input_saves_nothing() {
    let desk = Desk::with(numbered(1));
    for empty in ["", "\n\n", "\u{feff}", "[]", " [\r\n] "] {
        desk.write("in", empty);
        assert_eq!(desk.json("import db t Item in", &[]), json!({"saved": 0}), "{empty:?}");
    }
}
