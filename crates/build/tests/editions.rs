//! A file of edition 2023 is the schema that its proto2 or proto3 would be.
#![cfg(test)]

use lodger_build::Builder;
use lodger_schema::Definition;

const KEY: &str = "(lodger.primary_key) = true";

fn compile(head: &str, body: &str, other: &str) -> Result<Definition, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("app.proto");
    let imports = "import 'lodger/options.proto'; import 'other.proto';";
    std::fs::write(&path, format!("{head}\npackage app; {imports}\n{body}")).unwrap();
    std::fs::write(folder.path().join("other.proto"), other).unwrap();
    let encoded = Builder::new().encode(&[path], &[folder.path()]).map_err(|it| it.to_string())?;
    Ok(Definition::decode(&encoded).unwrap())
}

fn of_2023(body: &str) -> Result<Definition, String> {
    compile("/* edition = '1'; */ edition = \"2023\";", body, "")
}

/// What decides how a record is encoded and read.
fn fields(definition: &Definition) -> Vec<String> {
    let fields = definition.records()[0].message.fields();
    let describe = |it: prost_reflect::FieldDescriptor| {
        format!(
            "{:?}",
            (
                it.name(),
                it.cardinality(),
                it.supports_presence(),
                it.is_packed(),
                it.field_descriptor_proto().default_value.clone()
            )
        )
    };
    fields.map(describe).collect()
}

#[test]
fn features_become_labels_and_options() {
    let pairs = [
        (
            format!(
                "enum E {{ Z = 0; reserved OLD; }} message A {{ string id = 1 [{KEY}, features.field_presence = IMPLICIT]; int32 n = 2; repeated E e = 3 [features.repeated_field_encoding = EXPANDED]; repeated int32 p = 4; map<string, A> m = 5; oneof o {{ bool b = 6; }} reserved x, y; reserved 9; }}"
            ),
            "proto3",
            format!(
                "enum E {{ Z = 0; reserved 'OLD'; }} message A {{ string id = 1 [{KEY}]; optional int32 n = 2; repeated E e = 3 [packed = false]; repeated int32 p = 4; map<string, A> m = 5; oneof o {{ bool b = 6; }} reserved 'x', 'y'; reserved 9; }}"
            ),
        ),
        (
            format!(
                "import 'google/protobuf/go_features.proto'; option features = {{ field_presence: IMPLICIT }}; option features.(pb.go).api_level = API_OPAQUE; message A {{ string id = 1 [{KEY}]; .app.A a = 2; int32 n = 3 [features.field_presence = EXPLICIT]; }}"
            ),
            "proto3",
            format!("message A {{ string id = 1 [{KEY}]; A a = 2; optional int32 n = 3; }}"),
        ),
        (
            format!(
                "enum E {{ option features.enum_type = CLOSED; O = 1; }} message A {{ string id = 1 [features.field_presence = LEGACY_REQUIRED, {KEY}]; string s = 2 [default = \"];\\\"//\"]; repeated E e = 3; extensions 10 to 20; }} extend A {{ int32 x = 10; }}"
            ),
            "proto2",
            format!(
                "enum E {{ O = 1; }} message A {{ required string id = 1 [{KEY}]; optional string s = 2 [default = \"];\\\"//\"]; repeated E e = 3 [packed = true]; }}"
            ),
        ),
    ];
    for (edition, syntax, plain) in pairs {
        let lowered = of_2023(&edition).unwrap();
        let plain = compile(&format!("syntax = '{syntax}';"), &plain, "").unwrap();
        assert_eq!((fields(&lowered), lowered.hash()), (fields(&plain), plain.hash()), "{edition}");
    }
}

#[test]
fn another_tools_options_can_be_an_edition_and_infinite() {
    let rules = "edition = '2023'; package rules; import 'google/protobuf/descriptor.proto';
        message Range { double most = 1; extensions 100 to max; } enum Level { LOW = 0; }
        extend google.protobuf.FieldOptions { double limit = 5000; Range range = 5001; }
        extend google.protobuf.MessageOptions { float ceiling = 5000; }";
    let body = format!(
        "message A {{ option (rules.ceiling) = nan; string id = 1 [(rules.limit) = -inf, {KEY}];
        double a = 2 [(rules.range).most = inf]; double b = 3 [(rules.range) = {{ most: inf }}]; }}"
    );
    assert_eq!(fields(&compile("syntax = 'proto3';", &body, rules).unwrap()).len(), 3);
}

#[test]
fn what_neither_syntax_can_say_is_refused_and_lines_keep_their_numbers() {
    for (body, cause) in [
        (
            "enum E { Z = 0; }\nmessage A { int32 n = 1 [default = 1]; }",
            "a default value and an open enum (line 3)",
        ),
        (
            "message A {\nA a = 1 [features.message_encoding = DELIMITED]; }",
            "DELIMITED is not supported",
        ),
        ("message A {\nint32 n = 1 [features.field_presence = MAYBE]; }", "MAYBE"),
        ("message A { int32 n = 1 [\nfeatures.field_presence = IMPLICIT]; B b = 2; }", "'B'"),
        ("message A {\nint32 n = 1 [ }", "expected"),
    ] {
        let error = of_2023(body).err().unwrap();
        assert!(error.contains("app.proto:4") && error.contains(cause), "{error}");
    }
}
