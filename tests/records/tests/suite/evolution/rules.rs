//! Each rule of validation, with a change that passes and one that is refused.

use lodger::ErrorKind;

use super::{assert_refused, schema};

const OLD: &str = "
    import 'google/protobuf/timestamp.proto';
    enum Mood { CALM = 0; GLAD = 1; reserved 9; }
    message Part { string label = 1; }
    message Note {
        string box = 1 ZONE; int32 id = 2 KEY; string title = 3; optional int32 stars = 4;
        repeated string tags = 5; Part part = 6; Mood mood = 7; uint32 size = 8; sint32 delta = 9;
        oneof link { string url = 10; string path = 11; } optional string memo = 12;
        map<string, int32> votes = 13; google.protobuf.Timestamp at = 14; fixed32 hash = 15; reserved 20 to 22;
    }
    message Draft { string id = 1 KEY; }";

const OLD_PROTO2: &str = "syntax = 'proto2';
    message Note { required int32 id = 1 KEY; optional int32 stars = 2 [default = 3]; required string title = 3; }";

fn check(old: &str, edits: &[(&str, &str)]) -> lodger::Result<()> {
    let new = edits.iter().fold(old.to_owned(), |text, (from, to)| {
        assert!(text.contains(from), "{from}");
        text.replace(from, to)
    });
    assert_ne!(schema(&new), schema(old), "{edits:?}");
    schema(&new).check_follows(&schema(old))
}

#[test]
fn safe_changes_pass() {
    let changes: &[&[(&str, &str)]] = &[
        &[("string title = 3;", "string title = 3; bytes photo = 30;")],
        &[("message Draft", "message Extra { int32 id = 1 KEY; } message Draft")],
        &[("GLAD = 1;", "GLAD = 1; SAD = 2;")],
        &[("GLAD = 1;", "HAPPY = 1;")],
        &[("GLAD = 1;", "reserved 1;")],
        &[("title = 3", "title = 3 [(lodger.index) = UNIQUE]")],
        &[("title = 3", "heading = 3"), ("id = 2", "number = 2"), ("box = 1", "folder = 1")],
        &[("Part", "Piece"), ("Mood", "Feeling")],
        &[("message Draft {", "message Sketch { option (lodger.record).renamed_from = 'Draft';")],
        &[(
            "message Draft { string id = 1 KEY; }",
            "option (lodger.schema).removed = 'app.Draft';",
        )],
        &[("string title = 3;", "reserved 3;")],
        &[("string title = 3;", "reserved 3; int64 title = 31;")],
        &[("reserved 20 to 22", "reserved 19 to 21, 22")],
        &[("int32 stars", "int64 stars"), ("uint32 size", "uint64 size"), ("sint32", "sint64")],
        &[
            ("uint32 size", "int64 size"),
            ("int32 id", "int64 id"),
            ("string, int32", "string, int64"),
        ],
        &[("string path = 11;", "string path = 11; int32 page = 32;")],
        &[("optional string memo = 12;", "oneof aside { string memo = 12; int32 sticker = 33; }")],
        &[
            ("enum Mood", "package other; option (lodger.schema).family = 'app'; enum Mood"),
            ("message Note {", "message Note { option (lodger.record).renamed_from = 'app.Note';"),
            (
                "message Draft {",
                "message Draft { option (lodger.record).renamed_from = 'app.Draft';",
            ),
        ],
    ];
    changes
        .iter()
        .for_each(|edits| check(OLD, edits).unwrap_or_else(|error| panic!("{edits:?}: {error}")));
    check(
        OLD_PROTO2,
        &[(
            "title = 3;",
            "title = 3; optional Extra extra = 4; message Extra { required int32 a = 1; }",
        )],
    )
    .unwrap();
}

#[test]
fn a_change_that_would_misread_data_is_refused_with_its_place_and_remedy() {
    let changes = [
        (
            "title = 3",
            "title = 3 KEY",
            ["app.Note", "primary key was (box, id)", "new record type"],
        ),
        ("box = 1 ZONE", "box = 1 KEY", ["app.Note", "zone was (box)", "keep it"]),
        ("id = 1 KEY", "id = 1 ZONE; int32 n = 2 KEY", ["app.Draft", "zone was ()", "keep it"]),
        ("string title", "bytes title", ["app.Note.title", "type was string", "reserve 3"]),
        ("string label", "int32 label", ["app.Part.label", "type was string", "reserve 1"]),
        ("int32 stars", "sint32 stars", ["app.Note.stars", "type was int32", "reserve 4"]),
        ("int32 stars", "uint64 stars", ["app.Note.stars", "is now uint64", "reserve 4"]),
        ("fixed32", "fixed64", ["app.Note.hash", "type was fixed32", "reserve 15"]),
        ("Mood mood", "int32 mood", ["app.Note.mood", "type was app.Mood", "reserve 7"]),
        ("google.protobuf.Timestamp at", "Part at", ["app.Note.at", "Timestamp", "reserve 14"]),
        (
            "repeated string tags",
            "string tags",
            ["app.Note.tags", "cardinality was repeated", "reserve 5"],
        ),
        (
            "optional int32 stars",
            "int32 stars",
            ["app.Note.stars", "presence was explicit", "reserve 4"],
        ),
        (
            "string title",
            "optional string title",
            ["app.Note.title", "presence was implicit", "reserve 3"],
        ),
        ("string title", "double weight", ["app.Note.weight", "reuses the number 3", "new number"]),
        (
            "reserved 20 to 22",
            "reserved 20, 22; string late = 21",
            ["app.Note.late", "reuses the number 21", "new number"],
        ),
        (
            "url = 10; string path = 11",
            "url = 11; string path = 10",
            ["app.Note.url", "had the number 10", "old numbers"],
        ),
        (
            "reserved 20 to 22",
            "reserved 20 to 21",
            ["app.Note", "22 is no longer reserved", "reserved 22;"],
        ),
        ("string title = 3;", "", ["app.Note.title", "gone", "reserved 3;"]),
        (
            "} optional string memo = 12;",
            "string memo = 12; }",
            ["app.Note.memo", "oneof", "reserve 12"],
        ),
        ("GLAD = 1;", "", ["app.Mood.GLAD", "gone", "reserved 1;"]),
        ("GLAD = 1;", "SAD = 1; GLAD = 2;", ["app.Mood.GLAD", "was 1", "keep its number"]),
        ("reserved 9;", "ODD = 9;", ["app.Mood.ODD", "reserved number 9", "new number"]),
        (
            "message Draft { string id = 1 KEY; }",
            "",
            ["app.Draft", "(lodger.schema).removed", "renamed_from"],
        ),
        ("message Draft", "message Sketch", ["app.Draft", "gone", "renamed_from"]),
        ("enum Mood", "package other; enum Mood", ["other", "family", "(lodger.schema).family"]),
    ];
    for (from, to, phrases) in changes {
        assert_refused(check(OLD, &[(from, to)]), ErrorKind::IncompatibleSchema, &phrases);
    }
    let changes = [
        (
            "title = 3;",
            "title = 3; required int32 more = 4;",
            ["app.Note.more", "new and required", "optional"],
        ),
        (
            "required string",
            "optional string",
            ["app.Note.title", "cardinality was required", "reserve 3"],
        ),
        ("default = 3", "default = 4", ["app.Note.stars", "default was", "reserve 2"]),
    ];
    for (from, to, phrases) in changes {
        assert_refused(check(OLD_PROTO2, &[(from, to)]), ErrorKind::IncompatibleSchema, &phrases);
    }
    let narrowed = schema(OLD).check_follows(&schema(&OLD.replace("uint32", "uint64")));
    assert_refused(narrowed, ErrorKind::IncompatibleSchema, &["app.Note.size", "was uint64"]);
}

#[test]
fn all_faults_are_listed_at_once() {
    let outcome = check(OLD, &[("string title", "bool title"), ("GLAD = 1;", "")]);
    assert_refused(
        outcome,
        ErrorKind::IncompatibleSchema,
        &["\n- app.Note.title", "\n- app.Mood.GLAD"],
    );
}

#[test]
fn comments_formatting_and_order_make_no_new_version() {
    let one = "message A { int32 id = 1 KEY; string s = 2; reserved 5, 6; } message B { int32 id = 1 KEY; }";
    let other = "message B {\n int32 id = 1 KEY; } // Second.\n message A { reserved 5 to 6; string s = 2; int32 id = 1 KEY; }";
    assert_eq!(schema(one), schema(other));
}
