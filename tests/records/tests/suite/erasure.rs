//! What is deleted leaves the files. These tests search the folder for it.
//!
//! Tables are compressed, and keys and terms share their starts with their neighbours. So each secret is
//! random letters, of which the middle is looked for. Compression still hides a few by chance.

use std::collections::HashSet;
use std::path::Path;

use fastrand::Rng;
use lodger::{Database, Durability, RecordStore};
use lodger_cluster::Cluster;
use lodger_tests::games::{self, Player};

use crate::evolution::{save, schema};
use crate::{Clock, eventually};

fn secret(seed: u32) -> String {
    // Seeds that lie close together would give secrets that resemble each other.
    let mut rng = Rng::with_seed(u64::from(seed).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    String::from_iter((0..28).map(|_| rng.lowercase()))
}

/// Its secret is in the record, and in a text, a value and a unique index, and an aggregate's group.
fn player(league: &str, id: u32) -> Player {
    let secret = secret(id);
    Player {
        league: league.into(),
        id,
        nick: Some(secret.clone()),
        badges: vec![secret.clone()],
        bio: secret,
        ..Player::default()
    }
}

fn bytes_under(path: &Path) -> Vec<u8> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().flat_map(|entry| bytes_under(&entry.path())).collect(),
        Err(_) => {
            // A fresh journal is mostly zeros.
            let bytes = std::fs::read(path).unwrap_or_default();
            bytes.into_iter().filter(|&byte| byte != 0).collect()
        }
    }
}

/// Returns how many of these secrets any file has.
fn found(folder: impl AsRef<Path>, seeds: impl IntoIterator<Item = u32>) -> usize {
    let ends: HashSet<Vec<u8>> =
        seeds.into_iter().map(|seed| secret(seed)[12..24].into()).collect();
    let bytes = bytes_under(folder.as_ref());
    let words = bytes.split(|byte| !byte.is_ascii_lowercase()).flat_map(|word| word.windows(12));
    HashSet::<&[u8]>::from_iter(words.filter(|window| ends.contains(*window))).len()
}

fn open(folder: &tempfile::TempDir) -> Database {
    Database::options()
        .maintain_in_background(false)
        .durability(Durability::Relaxed)
        .open(folder)
        .unwrap()
}

fn fill(store: &RecordStore, league: &str, ids: std::ops::Range<u32>) {
    for ids in Vec::from_iter(ids).chunks(50) {
        store.write(|tx| ids.iter().try_for_each(|&id| tx.save(&player(league, id)))).unwrap();
    }
}

#[test]
fn a_deleted_record_zone_or_tenant_is_in_no_file_after_maintain() {
    let folder = tempfile::tempdir().unwrap();
    let db = open(&folder);
    let store = RecordStore::open(&db, ["a"], games::schema()).unwrap();
    fill(&store, "kept", 0..600);
    fill(&store, "zone", 1000..1100);
    let path = ["user".to_owned(), secret(9000)];
    fill(&RecordStore::open(&db, &path, games::schema()).unwrap(), "kept", 2000..2600);
    db.compact().unwrap();
    // These lie only in the journal and in the text index's log. One has had another text before.
    fill(&store, "kept", 600..603);
    store.save(&Player { id: 602, ..player("kept", 700) }).unwrap();
    let bytes = db.disk_bytes().unwrap();
    let doomed = || [5, 300, 601, 602, 700, 9000].into_iter().chain(1000..1100).chain(2000..2600);
    assert!(found(&folder, doomed()) > 690 && found(&folder, [5, 300, 601, 602, 700, 9000]) == 6);

    for id in [5, 300, 601, 602] {
        store.write(|tx| tx.delete::<Player>(("kept", id))).unwrap();
    }
    assert!(store.delete_zone("zone").unwrap() && db.delete_tenant(&path).unwrap());
    db.maintain().unwrap();
    assert_eq!(found(&folder, doomed()), 0);
    assert!(found(&folder, 0..600) > 580);
    assert!(db.disk_bytes().unwrap() < bytes * 6 / 10);
    assert_eq!(store.verify().unwrap(), []);

    store.save(&player("kept", 5)).unwrap();
    db.maintain().unwrap();
    assert_eq!(db.stats().rewrites, 1);
}

#[test]
fn a_rank_index_keeps_no_part_of_a_deleted_score_and_a_purge_takes_the_keys_too() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Clock::default();
    let db = clock.options().maintain_in_background(false).open(&folder).unwrap();
    let ranked =
        schema("message Entry { string id = 1 KEY; string name = 2 [(lodger.index) = RANK]; }");
    let store = RecordStore::open(&db, ["a"], ranked).unwrap();
    // Equal scores make a run start with a whole one.
    let entry = |id: u32| serde_json::json!({"id": secret(100 + id), "name": secret(id / 20)});
    save(&store, "Entry", (0..2000).map(entry)).unwrap();
    let key = |id: u32| lodger::RecordKey::new("Entry", [secret(100 + id)]);
    let doomed = || (0..2000).filter(|id| id / 20 % 2 == 0);
    store
        .write(|tx| doomed().try_for_each(|id| tx.delete::<lodger::AnyRecord>(key(id)).map(drop)))
        .unwrap();

    db.maintain().unwrap();
    assert_eq!((found(&folder, (0..100).step_by(2)), store.verify().unwrap()), (0, vec![]));
    assert!(found(&folder, doomed().map(|id| 100 + id)) > 900);
    clock.skip_hours(91 * 24);
    db.maintain().unwrap();
    assert_eq!(found(&folder, doomed().map(|id| 100 + id)), 0);
}

#[test]
fn it_happens_within_a_day_by_one_rewrite_and_by_none_if_nothing_was_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Clock::default();
    let db = clock.options().open(&folder).unwrap();
    let stores = ["a", "b"].map(|name| RecordStore::open(&db, [name], games::schema()).unwrap());
    stores.iter().zip([0..100, 100..200]).for_each(|(store, ids)| fill(store, "l", ids));
    let let_it_look = |hours: u64| {
        clock.skip_hours(hours);
        std::thread::sleep(std::time::Duration::from_millis(1500));
        db.stats().rewrites
    };
    assert_eq!(let_it_look(48), 0);
    stores[0].write(|tx| tx.delete::<Player>(("l", 1))).unwrap();
    assert_eq!(let_it_look(20), 0);
    stores[1].write(|tx| tx.delete::<Player>(("l", 101))).unwrap();

    clock.skip_hours(4);
    eventually(|| db.stats().rewrites > 0);
    assert_eq!((found(&folder, [1, 101]), let_it_look(48)), (0, 1));
}

#[test]
fn the_bytes_that_a_recovery_has_set_aside_go_too() {
    let [folder, crashed] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let db = open(&folder);
    let store = RecordStore::open(&db, ["a"], games::schema()).unwrap();
    fill(&store, "l", 0..1);
    db.flush().unwrap();
    fill(&store, "l", 1..2);
    lodger_tests::copy_folder(folder.path(), crashed.path()).unwrap();
    let journal = crashed.path().join("data/0.jnl");
    let mut bytes = std::fs::read(&journal).unwrap();
    bytes.truncate(bytes.iter().rposition(|&byte| byte != 0).unwrap() - 20);
    std::fs::write(journal, bytes).unwrap();

    let db = open(&crashed);
    assert_eq!(found(crashed.path().join("data/set-aside"), [1]), 1);
    assert!(db.delete_tenant(["a"]).unwrap());
    db.maintain().unwrap();
    assert_eq!(found(&crashed, [0, 1]), 0);
}

#[test]
fn maintain_outlasts_a_snapshot_that_can_still_read_the_record() {
    let folder = tempfile::tempdir().unwrap();
    let db = open(&folder);
    let store = RecordStore::open(&db, ["a"], games::schema()).unwrap();
    fill(&store, "l", 0..10);
    db.compact().unwrap();
    std::thread::scope(|scope| {
        let read = store.read(|tx| {
            store.write(|tx| tx.delete::<Player>(("l", 1)))?;
            scope.spawn(|| db.maintain().unwrap());
            std::thread::sleep(std::time::Duration::from_millis(500));
            tx.load::<Player>(("l", 1))
        });
        assert_eq!(read.unwrap(), Some(player("l", 1)));
    });
    assert_eq!(found(&folder, [1]), 0);
}

#[test]
fn every_node_of_a_cluster_erases_and_so_does_its_directory() {
    let folder = tempfile::tempdir().unwrap();
    let cluster = Cluster::local(&folder, 3).unwrap();
    let store = cluster.store(["a"], games::schema()).unwrap();
    fill(&store, "l", 0..200);
    let path = [secret(9000)];
    fill(&cluster.store(&path, games::schema()).unwrap(), "l", 1000..1010);
    store.save(&player("l", 500)).unwrap();
    for id in [7, 500] {
        store.write(|tx| tx.delete::<Player>(("l", id))).unwrap();
    }
    assert!(cluster.delete_tenant(&path).unwrap());

    cluster.maintain().unwrap();
    assert_eq!(found(&folder, [7, 500].into_iter().chain(1000..1010)), 0);
    assert_eq!(found(&folder, [9000]), 0);
    assert!(found(folder.path().join("node3"), 0..200) > 190);
    assert_eq!(cluster.verify(["a"]).unwrap(), []);
}

#[test]
fn a_text_index_forgets_a_group_with_its_last_record() {
    let folder = tempfile::tempdir().unwrap();
    let db = open(&folder);
    let grouped = schema(
        "message Note { option (lodger.record).index = { name: 'it' kind: TEXT group: 'folder' key: 'text' }; int32 id = 1 KEY; string folder = 2; string text = 3; }",
    );
    let store = RecordStore::open(&db, ["a"], grouped).unwrap();
    let note = |id: u32| serde_json::json!({"id": id, "folder": secret(id / 1500), "text": "x"});
    for _ in 0..2 {
        save(&store, "Note", (0..1502).map(note)).unwrap();
        assert_eq!((found(&folder, 0..2), store.verify().unwrap()), (2, vec![]));
        let key = |id: i32| lodger::RecordKey::new("Note", [id]);
        store
            .write(|tx| {
                (0..1502).try_for_each(|id| tx.delete::<lodger::AnyRecord>(key(id)).map(drop))
            })
            .unwrap();
        db.maintain().unwrap();
        assert_eq!(found(&folder, 0..2), 0);
    }
}

#[test]
fn records_leave_the_files_each_day_while_an_index_keeps_failing() {
    let folder = tempfile::tempdir().unwrap();
    let clock = Clock::default();
    let db = clock.options().open(&folder).unwrap();
    let notes = schema(
        "message Note { int32 id = 1 KEY; string title = 2 [(lodger.index) = TEXT]; string body = 3; }",
    );
    let store = RecordStore::open(&db, ["a"], notes).unwrap();
    let note = |id: u32| serde_json::json!({"id": id, "title": "x", "body": secret(id)});
    save(&store, "Note", (0..2).map(note)).unwrap();
    let manifest = lodger::kv::tuple::pack((1, 1, 0));
    lodger::unstable::keys_of(&db).transact(|tx| tx.set(&manifest, [0])).unwrap();
    for id in 0..2 {
        let key = lodger::RecordKey::new("Note", [id]);
        store.write(|tx| tx.delete::<lodger::AnyRecord>(key.clone())).unwrap();
        clock.skip_hours(24);
        eventually(|| db.stats().rewrites > id.into());
        assert_eq!((found(&folder, [id]), db.maintenance_failures().unwrap().len()), (0, 1));
    }
}

#[test]
fn so_does_the_path_of_a_tenant_that_has_moved_away_once_it_is_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let db = open(&folder);
    let path = [secret(1)];
    fill(&RecordStore::open(&db, &path, games::schema()).unwrap(), "l", 0..1);
    db.move_tenant(&path, &Database::temporary().unwrap()).unwrap();
    db.maintain().unwrap();
    assert_eq!(found(&folder, [1]), 1);
    db.delete_tenant(&path).unwrap();
    db.maintain().unwrap();
    assert_eq!(found(&folder, [1]), 0);
}
