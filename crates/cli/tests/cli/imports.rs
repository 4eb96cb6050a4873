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
        assert_eq!(saved, json!({"saved": 2, "replaced": 0}));
        let found = desk.json(&format!("export db {tenant} Item"), &[]);
        assert_eq!((&found[0]["name"], &found[0]["on_sale"]), (&json!("Ærø 🙂"), &json!(true)));
        assert_eq!(found[1]["name"], "}{\"");
    }
}

#[test]
fn a_dash_reads_standard_input() {
    let desk = Desk::new();
    desk.write("in", LINES);
    assert_eq!(
        desk.fed("import db t shop.Item - --schema shop.proto", "in"),
        "{\"replaced\":0,\"saved\":2}\n"
    );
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
        assert_eq!(
            desk.json("import db t Item in", &[]),
            json!({"saved": 0, "replaced": 0}),
            "{empty:?}"
        );
    }
}

#[test]
fn two_commands_spread_a_sqlite_table_over_its_tenants() {
    let desk = Desk::new();
    let sql = "create table notes (id integer primary key, owner text, title text);
        insert into notes values (1, 'ann', 'a'), (2, 'b/c', 'b'), (3, 'ann', 'c')";
    rusqlite::Connection::open(desk.path("app.sqlite")).unwrap().execute_batch(sql).unwrap();
    desk.write("app.proto", desk.piped("schema infer app.sqlite"));
    let import = "import db user Notes app.sqlite --tenant-field owner";
    assert_eq!(
        desk.json(import, &["--schema", "app.proto"]),
        json!({"saved": 3, "replaced": 0, "tenants": 2})
    );
    assert_eq!(desk.json(import, &[])["replaced"], 3);
    assert_eq!(desk.json("tenants db", &[])["tenants"], json!(["user/ann", "user/b%2Fc"]));
    assert_eq!(
        desk.piped("export db user/ann Notes --format csv"),
        "id,owner,title\n1,ann,a\n3,ann,c\n"
    );

    desk.write("in", "id,owner\n4,cy");
    desk.refusal("import db user Notes in --tenant-field owner", &[])
        .is("NotFound", &["user/cy", "--schema"]);
}

#[test]
fn a_cluster_takes_tenants_too() {
    let desk = Desk::new();
    desk.json("cluster init db --copies 1", &[]);
    desk.json("cluster node add db a node", &[]);
    desk.write("in", "id,user\n1,a\n2,b\n3,a");
    assert_eq!(
        desk.json("import db u Item in --tenant-field user --schema shop.proto", &[])["tenants"],
        2
    );
    assert_eq!(desk.json("import db u Item in --tenant-field user --dry-run", &[])["replaced"], 3);
}

#[test]
fn a_dry_run_sees_what_the_store_would_refuse_and_changes_nothing() {
    let desk = Desk::new();
    desk.write("in", "id,code\n1,a\n2,b");
    let answer = desk.json("import db t Item in --schema shop.proto --dry-run", &[]);
    assert_eq!(
        (answer, desk.path("db").exists()),
        (json!({"saved": 2, "replaced": 0, "dry_run": true}), false)
    );

    desk.import("t", "Item", [json!({"id": 1, "code": "x"})]);
    assert_eq!(desk.json("import db t Item in --dry-run", &[])["replaced"], 1);
    desk.write("in", "id,code\n2,b\n3,x");
    desk.refusal("import db t Item in --dry-run", &[])
        .is("UniqueViolation", &["line 3", "dry run"]);
    assert_eq!(desk.stored(), [1]);
}

#[test]
fn rejects_are_kept_and_the_exit_code_is_1() {
    let desk = Desk::new();
    desk.write("in", "id,size\nx,1\n2,2\n3,2.5");
    let output = desk
        .command("import db t Item in --schema shop.proto --rejects bad --json", &[])
        .output()
        .unwrap();
    assert_eq!(
        (output.status.code(), &*output.stdout),
        (Some(1), &b"{\"rejected\":2,\"replaced\":0,\"saved\":1}\n"[..])
    );
    assert!(String::from_utf8(output.stderr).unwrap().contains("rejected line 4: field \"size\""));
    assert_eq!(
        (std::fs::read_to_string(desk.path("bad")).unwrap(), desk.stored()),
        ("id,size\nx,1\n3,2.5\n".into(), vec![2])
    );
    desk.refusal("import db t Item bad --rejects ./bad", &[]).is("InvalidArgument", &["overwrite"]);
}
