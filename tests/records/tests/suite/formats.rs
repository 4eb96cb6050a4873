//! What format 1 has stored opens whole, gives the same answers and takes writes.

use std::fs::File;

use lodger::{Database, ErrorKind, RecordStore};
use lodger_cluster::Cluster;
use lodger_cluster::names::{Claim, Names};
use lodger_tests::{copy_folder, fixtures};

fn copy_of(name: &str) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    copy_folder(&fixtures::folder(1).join(name), copy.path()).unwrap();
    copy
}

fn check_names(names: &Names) {
    assert_eq!(names.names_of("1").unwrap(), ["Zoë"]);
    assert_eq!(names.check(&["ZOE\u{308}", "paypa1", "ada"]).unwrap(), [false, false, true]);
    assert_eq!(
        ["admin", "ada"].map(|name| names.claim(name, "3").unwrap()),
        [Claim::Reserved, Claim::Won]
    );
}

#[test]
fn a_database() {
    let copy = copy_of("database");
    let db = Database::options().create(false).open(&copy).unwrap();
    fixtures::check(1, &|path, schema| RecordStore::open(&db, path, schema)).unwrap();
    assert_eq!(RecordStore::open_existing(&db, ["gone"]).unwrap_err().kind(), ErrorKind::Moved);
    check_names(&Names::open(&db).unwrap());
}

#[test]
fn a_backup() {
    let db = crate::database();
    assert_eq!(db.restore(File::open(fixtures::folder(1).join("backup")).unwrap()).unwrap(), 2);
    fixtures::check(1, &|path, schema| RecordStore::open(&db, path, schema)).unwrap();
}

#[test]
fn a_cluster_whose_folder_has_moved() {
    let copy = copy_of("cluster");
    let cluster = Cluster::local(&copy, 2).unwrap();
    fixtures::check(1, &|path, schema| cluster.store(path, schema)).unwrap();
    assert_eq!(cluster.locate(fixtures::CLUB).unwrap().copies.len(), 2);
    assert!(cluster.verify(fixtures::CLUB).unwrap().is_empty());
    assert_eq!(cluster.lookup("email").get("ada@example.com").unwrap(), Some(1));
    assert!(cluster.next_id("user").unwrap() > 1);
    check_names(&Names::options().open_in(&cluster).unwrap());
}
