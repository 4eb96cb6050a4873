//! One damaged store doesn't take the others with it, and no copy is made of it in silence.
//!
//! The damage is planted in the key-value store underneath.

use std::io::{Cursor, Write};

use lodger::kv::{Bytes, Subspace};
use lodger::unstable::keys_of;
use lodger::{Database, Edit, ErrorKind, IndexState, RecordStore, Result};
use lodger_tests::fixtures::player;
use lodger_tests::games::{self, Player};

/// Parts of a store, by the number that follows its id in their keys.
pub(crate) const PLAYERS: i32 = 0;
pub(crate) const HEADER: i32 = -1;
pub(crate) const SAVES: i32 = -2;

pub(crate) fn filled(db: &Database, name: &str, players: u32) -> RecordStore {
    let store = RecordStore::open(db, [name], games::schema()).unwrap();
    store.write(|tx| (0..players).try_for_each(|id| tx.save(&player(id)))).unwrap();
    store
}

/// Replaces or removes the last row in a part of a store.
pub(crate) fn plant(
    db: &Database,
    name: &str,
    part: i32,
    change: impl Fn(&Bytes) -> Option<Vec<u8>>,
) {
    let planted = keys_of(db).transact(|tx| {
        let listing = tx.get(lodger::kv::tuple::pack((0, 1, name)))?.unwrap();
        let space = Subspace::from_bytes(listing).child(part);
        let (key, value) = tx.range(&space).reverse().next().unwrap()?;
        match change(&value) {
            Some(value) => tx.set(key, value),
            None => tx.clear(key),
        }
    });
    planted.unwrap();
}

pub(crate) fn garble(_: &Bytes) -> Option<Vec<u8>> {
    Some(vec![0xff; 3])
}

/// Loses the feed entry of one record.
fn lose_a_feed_entry(db: &Database, name: &str) {
    let store = RecordStore::open(db, [name], games::schema()).unwrap();
    store.save(&Player { league: String::new(), ..player(999) }).unwrap();
    let lost = keys_of(db).transact(|tx| {
        let listing = tx.get(lodger::kv::tuple::pack((0, 1, name)))?.unwrap();
        let (key, _) =
            tx.range(&Subspace::from_bytes(listing).child((SAVES, ""))).next().unwrap()?;
        tx.clear(key)
    });
    lost.unwrap();
}

fn names(db: &Database) -> Vec<String> {
    db.tenants().map(|path| path.unwrap().to_string()).collect()
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(
    outcome: Result<T>,
    kind: ErrorKind,
    phrases: &[&str],
) {
    let error = outcome.unwrap_err();
    let message = error.to_string();
    assert!(error.kind() == kind && phrases.iter().all(|it| message.contains(it)), "{error:?}");
}

#[test]
fn a_backup_goes_on_past_damaged_stores_and_says_for_good_that_it_lacks_them() {
    let db = crate::database();
    for name in ["a", "b", "c", "d", "e"] {
        filled(&db, name, 5);
    }
    // The first store is the one that brings the schema.
    plant(&db, "a", PLAYERS, garble);
    plant(&db, "c", HEADER, garble);
    lose_a_feed_entry(&db, "d");

    let named = ["partial", r#"the store "a""#, r#""c", "d""#];
    let mut file = Vec::new();
    assert_fails(db.backup(&mut file), ErrorKind::Corrupt, &named);
    assert_fails(Database::check_backup(&file[..]), ErrorKind::Corrupt, &named);
    let contents = Database::inspect_backup(&file[..]).unwrap();
    assert_eq!((contents.stores, contents.omitted.len()), (2, 3));
    assert!(contents.omitted[2].message.contains("counts 6 records, but its change feed gives 5"));

    let elsewhere = crate::database();
    filled(&elsewhere, "d", 1);
    assert_fails(elsewhere.restore_overwriting(Cursor::new(file)), ErrorKind::Corrupt, &named);
    assert_eq!(names(&elsewhere), ["b", "d", "e"]);
    let kept = RecordStore::open_existing(&elsewhere, ["d"]).unwrap();
    assert_eq!(kept.iter(Player::query()).count(), 1);
}

#[test]
fn a_backup_is_one_moment_across_stores() {
    /// Moves a player from the first store to the last, whenever a part of the backup is written.
    struct Meddler<'a>(Vec<u8>, &'a dyn Fn(u32), u32);
    impl Write for Meddler<'_> {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            (self.1)(self.2);
            self.2 += 1;
            self.0.write(bytes)
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let db = crate::database();
    let (first, last) = (filled(&db, "a", 300), filled(&db, "z", 0));
    last.write(|tx| tx.set_quota(None)).unwrap();
    let transfer = |id| {
        let moved = db.transact(|tx| {
            tx.store(&first)?.delete::<Player>((player(id).league, id))?;
            tx.store(&last)?.save(&player(id))
        });
        moved.unwrap();
    };
    let mut out = Meddler(Vec::new(), &transfer, 0);
    db.backup(&mut out).unwrap();
    assert!(out.2 > 1);

    let restored = crate::database();
    restored.restore(Cursor::new(out.0)).unwrap();
    let count =
        |name| RecordStore::open_existing(&restored, [name]).unwrap().iter(Player::query()).count();
    assert_eq!(["a", "z"].map(count), [300, 0]);
}

#[test]
fn a_backup_keeps_the_path_of_a_store_that_has_moved_but_never_hides_that_store() {
    let (here, there, restored) = (crate::database(), crate::database(), crate::database());
    filled(&here, "a", 3);
    here.move_tenant(["a"], &there).unwrap();
    let mut file = Vec::new();
    assert_eq!(here.backup(&mut file).unwrap(), 0);

    restored.restore(Cursor::new(&file)).unwrap();
    assert_fails(RecordStore::open(&restored, ["a"], games::schema()), ErrorKind::Moved, &[]);
    there.restore_overwriting(Cursor::new(&file)).unwrap();
    assert_eq!(names(&there), ["a"]);
}

#[test]
fn a_move_that_would_lose_a_record_fails_and_works_after_a_repair() {
    let (here, there) = (crate::database(), crate::database());
    let store = filled(&here, "a", 5);
    lose_a_feed_entry(&here, "a");
    assert_fails(here.move_tenant(["a"], &there), ErrorKind::Corrupt, &["counts 6 records"]);
    assert_eq!((names(&here).len(), names(&there).len()), (1, 0));

    store.repair().unwrap();
    here.move_tenant(["a"], &there).unwrap();
    let arrived = RecordStore::open_existing(&there, ["a"]).unwrap();
    assert_eq!(arrived.iter(Player::query()).count(), 6);
}

#[test]
fn maintenance_goes_on_past_damaged_stores_and_names_them() {
    let db = crate::database_with(Database::options().keep_deletions(std::time::Duration::ZERO));
    let stores = ["a", "b", "c"].map(|name| filled(&db, name, 5));
    stores[2].write(|tx| tx.delete::<Player>(("north", 0))).unwrap();
    let token = stores[2].read(|tx| tx.changes(&lodger::Feed::new().limit(1), None)).unwrap().token;
    stores[2].write(|tx| tx.delete::<Player>(("north", 3))).unwrap();
    for store in &stores[..2] {
        store.write(|tx| tx.delete::<Player>(("north", 0))).unwrap();
    }
    plant(&db, "a", HEADER, garble);
    plant(&db, "b", HEADER, |_| None);

    assert_fails(db.maintain(), ErrorKind::Corrupt, &[r#"the store "a""#, r#"also failed: "b""#]);
    assert_fails(stores[2].changes(Some(&token)), ErrorKind::TokenExpired, &["purged"]);
    assert!(db.delete_tenant(["a"]).unwrap() && db.delete_tenant(["b"]).unwrap());
    assert_eq!(db.maintain().unwrap().stores_swept, 2);
    assert_eq!(db.maintenance_failures().unwrap(), []);
}

#[test]
fn a_record_that_cannot_be_read_can_be_deleted() {
    let cut_body = |stored: &Bytes| Some(stored[..stored.len() - 1].to_vec());
    for (players, damage) in [(5, garble as fn(&Bytes) -> _), (5, cut_body), (1103, garble)] {
        let db = crate::database();
        let store = filled(&db, "a", players);
        let token = store.read(|tx| tx.end_of(&lodger::Feed::new())).unwrap();
        plant(&db, "a", PLAYERS, damage);
        let victim = ("south", players - 1);
        assert!(store.load::<Player>(victim).is_err());

        store.write(|tx| tx.edit(&Edit::delete::<Player>(victim))).unwrap();
        let changes = store.changes(Some(&token)).unwrap().changes;
        assert!(changes.len() == 1 && changes[0].record.is_none());
        db.maintain().unwrap();
        let indexes = store.read(|tx| tx.indexes()).unwrap();
        assert!(indexes.iter().all(|index| index.state == IndexState::Readable));
        assert_eq!(store.verify().unwrap(), []);
    }
}

#[test]
fn a_header_or_a_record_that_needs_a_later_version_is_refused() {
    let db = crate::database();
    let [store, _] = ["a", "b"].map(|name| filled(&db, name, 5));
    plant(&db, "a", PLAYERS, |stored| {
        let (fields, body) = stored[1..].split_at(stored[0].into());
        Some([&[stored[0] + 1], fields, &[0b100], body].concat())
    });
    assert_fails(store.load::<Player>(("south", 4)), ErrorKind::UnsupportedFormat, &["0b100"]);
    assert_fails(
        store.write(|tx| tx.delete::<Player>(("south", 4))),
        ErrorKind::UnsupportedFormat,
        &[],
    );

    // Field 12, with 6 bytes.
    plant(&db, "b", HEADER, |stored| Some([&stored[..], b"\x62\x06quarks"].concat()));
    assert_fails(RecordStore::open_existing(&db, ["b"]), ErrorKind::UnsupportedFormat, &["quarks"]);
}
