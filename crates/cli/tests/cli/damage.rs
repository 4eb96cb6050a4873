//! Damaged files, `salvage` and `compact`.

use std::fs;

use serde_json::{Value, json};

use crate::desk::Desk;

/// Text that compression leaves as it is.
fn noise(id: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(id);
    (0..64).map(|_| rng.alphanumeric()).collect()
}

fn items(first: u64) -> impl Iterator<Item = Value> {
    (first..first + 1000).map(|id| json!({"id": id, "label": {"key": noise(id)}}))
}

/// The stores `a`, `b` and `c`, and a whole backup of them. Then a block of `b` goes bad.
fn damaged() -> Desk {
    let desk = Desk::new();
    for (tenant, first) in [("a", 0), ("b", 1000), ("c", 2000)] {
        desk.import(tenant, "Item", items(first));
    }
    desk.json("compact db", &[]);
    desk.json("backup db whole", &[]);
    let tables = fs::read_dir(desk.path("db/data/keyspaces/1/tables")).unwrap();
    let table = tables.flatten().max_by_key(|it| it.metadata().unwrap().len()).unwrap().path();
    let mut bytes = fs::read(&table).unwrap();
    let at = bytes.windows(20).position(|text| text == &noise(1500).as_bytes()[20..40]).unwrap();
    bytes[at] ^= 1;
    fs::write(table, bytes).unwrap();
    desk
}

#[test]
fn verify_names_the_file_and_the_store_and_checks_the_others() {
    let output = damaged().command("verify db --json", &[]).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let problems = report["problems"].as_array().unwrap();
    assert_eq!((output.status.code(), &report["stores"]), (Some(1), &json!(3)));
    assert!(
        problems[0]["tenant"].is_null() && problems[0]["message"].to_string().contains("offset")
    );
    assert!(problems.len() > 1 && problems[1..].iter().all(|problem| problem["tenant"] == "b"));
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(error.contains(r#"at fault: \"b\""#) && error.contains("lodger salvage"), "{error}");
}

#[test]
fn a_partial_backup_replaces_no_whole_one_and_restores_what_it_has() {
    let desk = damaged();
    let whole = fs::read(desk.path("whole")).unwrap();
    let phrases = [r#"the store "b""#, "wrote 2 sound stores to whole.partial"];
    desk.refusal("backup db whole", &[]).is("Corrupt", &phrases);
    desk.refusal("restore whole.partial new", &[]).is("Corrupt", &[r#"the store "b""#, "restored"]);
    assert_eq!(desk.json("verify new", &[])["stores"], 2);

    desk.write("other.partial", &whole);
    desk.refusal("backup db other", &[]).is("Corrupt", &["other.partial is a whole backup"]);
    assert!(["whole", "other.partial"].iter().all(|it| fs::read(desk.path(it)).unwrap() == whole));
}

#[test]
fn salvage_says_what_is_lost_and_leaves_a_sound_database() {
    let desk = damaged();
    let report = desk.json("salvage db new", &[]);
    assert_eq!((&report["stores"], &report["lost"][0]["tenant"]), (&json!(3), &json!("b")));
    let missing = 3000 - report["records"].as_u64().unwrap();
    let message = report["lost"][0]["message"].as_str().unwrap();
    assert!(message.starts_with(&format!("{missing} records of shop.Item, from (14")), "{message}");
    assert_eq!(desk.json("verify new", &[])["problems"], json!([]));
    desk.refusal("salvage db new", &[]).is("InvalidArgument", &["already holds a database"]);
}

#[test]
fn compact_gives_back_the_space_of_what_was_replaced() {
    let desk = Desk::new();
    (0..4).for_each(|_| desk.import("t", "Item", items(0)));
    let report = desk.json("compact db", &[]);
    let [before, after] = ["bytes_before", "bytes_after"].map(|it| report[it].as_u64().unwrap());
    assert!((64_000..before / 3).contains(&after), "{report}");
    assert_eq!(desk.stored().len(), 1000);
}

#[cfg(unix)]
#[test]
fn new_folders_and_files_belong_to_their_owner_whatever_the_umask() {
    use std::os::unix::fs::PermissionsExt;

    fn assert_private(path: &std::path::Path) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        fs::read_dir(path).into_iter().flatten().for_each(|it| assert_private(&it.unwrap().path()));
    }
    let desk = Desk::new();
    desk.write("in", r#"{"id": 1}"#);
    let script = "umask 0; $0 import a/db t Item in --schema shop.proto && $0 compact a/db &&
                  $0 backup a/db a/backup && $0 salvage a/db a/new && $0 restore a/backup a/restored";
    let mut shell = std::process::Command::new("sh");
    shell.current_dir(desk.path("")).args(["-c", script, env!("CARGO_BIN_EXE_lodger")]);
    assert!(shell.output().unwrap().status.success());
    assert_private(&desk.path("a"));
}
