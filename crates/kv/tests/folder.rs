//! Opening, locking and refusing the embedded engine's folder.
#![cfg(test)]

use std::fs;
use std::path::Path;

use lodger_kv::{Database, ErrorKind};
use tempfile::tempdir;

fn refusal(path: &Path) -> ErrorKind {
    Database::open(path).unwrap_err().kind()
}

#[test]
fn a_folder_stays_locked_until_its_last_transaction_is_gone() {
    let folder = tempdir().unwrap();
    let tx = Database::open(folder.path()).unwrap().begin().unwrap();
    assert_eq!(refusal(folder.path()), ErrorKind::Locked);
    drop(tx);
    Database::open(folder.path()).unwrap();
}

#[test]
fn a_missing_database_is_created_only_if_that_is_allowed() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a/b");
    let open_existing = || Database::options().create(false).open(&path);
    assert_eq!(open_existing().unwrap_err().kind(), ErrorKind::NotFound);
    assert!(!path.exists());
    Database::open(&path).unwrap();
    open_existing().unwrap();
}

#[test]
fn a_folder_of_other_files_is_left_alone() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("thesis.tex"), "").unwrap();
    assert_eq!(refusal(folder.path()), ErrorKind::UnsupportedFormat);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_later_format_is_refused() {
    let folder = tempdir().unwrap();
    Database::open(folder.path()).unwrap();
    fs::write(folder.path().join("lodger.format"), "3\n").unwrap();
    assert_eq!(refusal(folder.path()), ErrorKind::UnsupportedFormat);
}

#[test]
fn a_database_that_lacks_a_file_is_not_taken_for_an_empty_one() {
    for file in ["version", "0.jnl", "keyspaces/0/current", "keyspaces/1/current"] {
        let folder = tempdir().unwrap();
        Database::open(folder.path()).unwrap().transact(|tx| tx.set("a", "")).unwrap();
        fs::remove_file(folder.path().join("data").join(file)).unwrap();
        assert_eq!([(); 2].map(|()| refusal(folder.path())), [ErrorKind::Corrupt; 2], "{file}");
    }
}

#[test]
fn a_copy_may_lack_the_folder_of_tables_only_if_that_was_empty() {
    let folder = tempdir().unwrap();
    let drop_tables = || fs::remove_dir_all(folder.path().join("data/keyspaces/1/tables")).unwrap();
    Database::open(folder.path()).unwrap().transact(|tx| tx.set("a", "")).unwrap();
    drop_tables();
    let db = Database::open(folder.path()).unwrap();
    assert!(db.transact(|tx| tx.get("a")).unwrap().is_some());
    db.compact().unwrap();
    drop(db);
    drop_tables();
    assert_eq!([(); 2].map(|()| refusal(folder.path())), [ErrorKind::Corrupt; 2]);
}

#[test]
fn a_snapshot_includes_earlier_runs_but_not_the_versions_between_them() {
    let folder = tempdir().unwrap();
    let commit = |db: &Database| {
        let receipt = db.transact(|tx| tx.set("a", "").map(|()| tx.receipt()));
        receipt.unwrap().version().unwrap()
    };
    let first = commit(&Database::open(folder.path()).unwrap());
    let db = Database::open(folder.path()).unwrap();
    let second = commit(&db);
    let tx = db.begin().unwrap();
    let third = commit(&db);
    let included =
        [first, first + 1, second - 1, second, third].map(|v| tx.includes_commit("key", v));
    assert_eq!(included.map(Result::unwrap), [true, false, false, true, false]);
}

#[test]
fn a_reader_from_before_the_first_commit_hides_no_gap_from_later_ones() {
    let folder = tempfile::tempdir().unwrap();
    let commit = |db: &Database| {
        db.transact(|tx| tx.set("key", "").map(|()| tx.receipt())).unwrap().version().unwrap()
    };
    let first = commit(&Database::open(folder.path()).unwrap());
    let db = Database::open(folder.path()).unwrap();
    let early = db.begin().unwrap();
    commit(&db);
    assert!(early.includes_commit("key", first).unwrap());
    assert!(!db.begin().unwrap().includes_commit("key", first + 1).unwrap());
}
