//! What a wrong schema is told, and which edits leave a schema the same.
#![cfg(test)]

use lodger_build::{Builder, Error};
use lodger_schema::Definition;

const HEAD: &str = "syntax = \"proto3\";\npackage app;\nimport \"lodger/options.proto\";\n";
const KEY: &str = "string id = 1 [(lodger.primary_key) = true];";

fn encode(file: impl AsRef<[u8]>) -> Result<Vec<u8>, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("app.proto");
    std::fs::write(&path, file).unwrap();
    Builder::new().encode(&[path], &[folder.path()])
}

fn hash(file: impl AsRef<[u8]>) -> [u8; 16] {
    Definition::decode(&encode(file).unwrap()).unwrap().hash()
}

/// A message on line 4, with its index on line 5.
fn with_index(index: &str) -> String {
    format!(
        "{HEAD}message Note {{\n  option (lodger.record) = {{ index: {{ name: \"it\" {index} }} }};\n  {KEY} double size = 2; repeated string tags = 3; Note inner = 4;\n}}\n"
    )
}

#[test]
fn a_wrong_index_is_refused_with_its_file_line_and_cause() {
    let cases = [
        (r#"key: ["szie"]"#, "did you mean \"size\""),
        (r#"key: ["inner"]"#, "is a message"),
        (r#"key: ["size", "size desc"]"#, "listed twice"),
        (r#"kind: RANK"#, "needs a key"),
        (r#"kind: SUM key: ["size"]"#, "takes an integer"),
        (r#"kind: TEXT key: ["size"]"#, "string fields"),
        (r#"kind: TEXT key: ["id"] analyzer: "englsh""#, "did you mean \"english\""),
        (r#"kind: COUNT covering: ["size"]"#, "covering doesn't apply"),
        (r#"key: ["id"] where: ["tags = 'a'"]"#, "on a list"),
        (r#"kind: MAX_EVER key: ["collate(id)"]"#, "only sorts"),
        (r#"key: ["collate(id, 'sv!')"]"#, "no locale"),
        (r#"key: ["lower(id)"]"#, "no built-in function"),
    ];
    for (index, cause) in cases {
        let error = encode(with_index(index)).unwrap_err().to_string();
        assert!(error.contains("app.proto:5") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_wrong_reference_expiry_or_asset_is_refused_with_its_cause() {
    let to = |name: &str| format!("[(lodger.references) = {{ to: '{name}' on_delete: CLEAR }}]");
    let cases = [
        (format!("string b = 2 {};", to("Zonde")), "no record type \"Zonde\""),
        (format!("int32 b = 2 {};", to("A")), "it is int32, but the key of app.A is string"),
        (format!("string b = 2 {};", to("Zoned")), "both have a zone"),
        (format!("string b = 2 {};", to("Pair")), "one field"),
        (
            format!(
                "string b = 2 [(lodger.primary_key) = true, {}; message B {{ {KEY} }}",
                &to("A.B")[1..]
            ),
            "CLEAR can't",
        ),
        (format!("message B {{ string c = 1 {}; }}", to("A")), "no primary key"),
        ("int64 b = 2 [(lodger.expires) = true];".into(), "Timestamp"),
        ("A b = 2; lodger.Asset c = 3;".into(), "contains itself"),
    ];
    let others = format!(
        "message Zoned {{ {KEY} string z = 2 [(lodger.zone) = true]; }} message Pair {{ {KEY} int32 n = 2 [(lodger.primary_key) = true]; }}"
    );
    for (field, cause) in cases {
        let error = encode(format!("{HEAD}message A {{ {KEY} {field} }} {others}"))
            .unwrap_err()
            .to_string();
        assert!(error.contains("app.proto:4") && error.contains(cause), "{error}");
    }
    let with = |option: &str| hash(format!("{HEAD}message A {{ {KEY} string b = 2 {option}; }}"));
    assert_ne!(with(&to("A")), with(&to("A").replace("CLEAR", "CASCADE")));
}

#[test]
fn a_wrong_key_or_file_is_refused_with_its_cause() {
    let cases = [
        (
            format!("{HEAD}message A {{\nrepeated string id = 1 [(lodger.primary_key) = true]; }}"),
            "app.proto:5",
            "repeated",
        ),
        (
            format!("{HEAD}message A {{ {KEY}\nint32 zone = 2 [(lodger.zone) = true]; }}"),
            "app.proto:5",
            "must be a string",
        ),
        (
            format!("{HEAD}message A {{ string id = 1 [(lodger.index) = VALUE]; }}"),
            "app.proto:4",
            "no primary key",
        ),
        (format!("{HEAD}message A {{ {KEY}\n\nstring = 2; }}"), "app.proto:6", "expected"),
        (format!("{HEAD}message A {{ string id = 1; }}"), "app.proto", "primary_key"),
        ("edition = \"2024\";\nmessage A {}".to_owned(), "app.proto:1", "editions"),
    ];
    for (file, place, cause) in cases {
        let error = encode(file).unwrap_err().to_string();
        assert!(error.contains(place) && error.to_lowercase().contains(cause), "{error}");
    }
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let plain = with_index(r#"key: ["size"]"#);
    let utf16: Vec<u8> =
        format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let reordered = plain
        .replace("double size = 2;", "")
        .replace("Note inner = 4;", "Note inner = 4; /* bytes */ double size = 2;");
    for same in [
        format!("\u{feff}{plain}").into(),
        plain.replace('\n', "\r\n").into(),
        utf16,
        reordered.into(),
    ] {
        assert_eq!(hash(same), hash(&plain));
    }
    assert_ne!(hash(with_index(r#"key: ["size desc"]"#)), hash(&plain));
}
