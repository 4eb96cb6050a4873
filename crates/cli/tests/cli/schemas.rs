//! `schema check`, and where imports are found.

use serde_json::json;

use crate::desk::{Desk, SCHEMA};

#[test]
fn a_valid_schema_lists_its_record_types() {
    let checked = Desk::new().json("schema check shop.proto", &[]);
    assert_eq!(checked["types"], json!(["shop.Item", "shop.Note"]));
}

#[test]
fn an_invalid_schema_names_its_line() {
    let desk = Desk::new();
    desk.write("bad.proto", SCHEMA.replace("[\"code\"]", "[\"cdoe\"]"));
    desk.refusal("schema check bad.proto", &[]).is("InvalidSchema", &["bad.proto:10", "cdoe"]);
}

#[test]
fn imports_are_found_beside_the_file_and_in_included_folders() {
    let desk = Desk::new();
    desk.write(
        "app/main.proto",
        "syntax = \"proto3\"; import \"near.proto\"; import \"shop.proto\";",
    );
    desk.write("app/near.proto", "syntax = \"proto3\";");
    desk.write("vendor/shop.proto", SCHEMA);
    desk.refusal("schema check app/main.proto", &[]).is("InvalidSchema", &["shop.proto"]);
    assert_eq!(desk.json("schema check app/main.proto -I vendor", &[])["types"][0], "shop.Item");
}
