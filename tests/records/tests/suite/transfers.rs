//! Moves, backups and restores.

use std::io::Cursor;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use lodger::prost::Message;
use lodger::{AnyRecord, Query};
use lodger::{Database, Error, ErrorKind, RecordStore, Stored};
use lodger_build::{IndexDef, Kind};
use lodger_tests::games::{self, Player};
use lodger_tests::things::Thing;

fn player(id: u32) -> Player {
    Player {
        id,
        nick: Some(format!("n{id}")),
        score: Some(id.into()),
        bio: format!("fox {id}"),
        ..Player::default()
    }
}

fn open(db: &Database, name: &str) -> lodger::Result<RecordStore> {
    RecordStore::open(db, [name], games::schema())
}

fn filled(db: &Database, name: &str, players: u32) -> RecordStore {
    let store = open(db, name).unwrap();
    store.write(|tx| (0..players).try_for_each(|id| tx.save(&player(id)))).unwrap();
    store
}

fn contents(db: &Database, name: &str) -> Vec<Stored<Player>> {
    let store = RecordStore::open_existing(db, [name]).unwrap();
    assert_eq!(store.verify().unwrap(), []);
    store.iter(Player::query().stored()).map(Result::unwrap).collect()
}

fn two() -> (Database, Database) {
    (crate::database(), crate::database())
}

#[test]
fn a_move_keeps_versions_times_and_quota_and_the_source_says_moved_until_it_comes_back() {
    let (there, here) = two();
    let old_handle = filled(&here, "a", 2500);
    old_handle.write(|tx| tx.set_quota(Some(1 << 30))).unwrap();
    let before = contents(&here, "a");
    assert_eq!(here.move_tenant(["a"], &there).unwrap().incarnation, 2);
    assert_eq!(
        (contents(&there, "a"), open(&there, "a").unwrap().read(|tx| Ok(tx.quota())).unwrap()),
        (before, Some(1 << 30))
    );

    let errors = [
        open(&here, "a").map(drop),
        old_handle.read(|_| Ok(())),
        old_handle.write(|tx| tx.save(&player(1))),
    ];
    assert!(errors.into_iter().all(|outcome| outcome.unwrap_err().kind() == ErrorKind::Moved));
    assert_eq!(
        (here.tenants().count(), here.move_tenant(["a"], &there).unwrap().incarnation),
        (0, 2)
    );
    assert_eq!(there.move_tenant(["a"], &here).unwrap().incarnation, 3);
    old_handle.write(|tx| tx.save(&player(9000))).unwrap();
    assert_eq!((contents(&here, "a").len(), here.maintain().unwrap().stores_swept), (2501, 1));
}

#[test]
fn a_move_never_replaces_another_store() {
    let (here, there) = two();
    let _stores = (filled(&here, "a", 1), filled(&there, "a", 2));
    assert_eq!(here.move_tenant(["a"], &there).unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(here.move_tenant(["b"], &there).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!((contents(&here, "a").len(), contents(&there, "a").len()), (1, 2));
}

#[test]
fn a_move_that_is_cut_off_at_any_step_has_at_most_one_writable_home_and_goes_on() {
    let cut_off = |step: u32| {
        let ((here, there), elsewhere) = (two(), crate::database());
        filled(&here, "a", 1200);
        let mut steps = 0..step;
        let Err(_) = here.move_tenant_with(["a"], &there, || {
            steps.next().map(drop).ok_or(Error::new(ErrorKind::Storage, "crash"))
        }) else {
            return false;
        };
        let takes_writes =
            |db| open(db, "a").and_then(|store| store.write(|tx| tx.save(&player(5000)))).is_ok();
        // Before the first step the destination has heard of nothing.
        let homes = [takes_writes(&here), step > 0 && takes_writes(&there)];
        assert_ne!(homes, [true, true]);
        if !homes[0] {
            assert!(
                here.move_tenant(["a"], &elsewhere).is_err()
                    && here.cancel_move(["a"], &elsewhere).is_err()
            );
        }
        here.move_tenant(["a"], &there).unwrap();
        assert_eq!(contents(&there, "a").len(), 1200 + usize::from(homes.contains(&true)));
        true
    };
    // A fenced store keeps a writer waiting for seconds, so the steps are tried side by side.
    let was_cut_off = std::thread::scope(|scope| {
        std::array::from_fn::<_, 9, _>(|step| scope.spawn(move || cut_off(step as u32)))
            .map(|thread| thread.join().unwrap())
    });
    assert_eq!(was_cut_off, [true, true, true, true, true, true, true, true, false]);
}

#[test]
fn writers_follow_a_moving_store_and_lose_nothing() {
    let (here, there) = two();
    let (store, next) = (filled(&here, "a", 1000), AtomicU32::new(1000));
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                loop {
                    let id = next.fetch_add(1, SeqCst);
                    if let Err(error) = store.write(|tx| tx.insert(&player(id))) {
                        assert_eq!(error.kind(), ErrorKind::Moved);
                        break open(&there, "a")
                            .unwrap()
                            .write(|tx| tx.insert(&player(id)))
                            .unwrap();
                    }
                    std::thread::sleep(std::time::Duration::from_millis(2));
                }
            });
        }
        here.move_tenant(["a"], &there).unwrap();
    });
    assert!(contents(&there, "a").iter().map(|player| player.id).eq(0..next.into_inner()));
}

fn backup_of(db: &Database) -> Cursor<Vec<u8>> {
    let mut file = Vec::new();
    db.backup(&mut file).unwrap();
    Cursor::new(file)
}

#[test]
fn a_restore_brings_back_every_store_and_overwrites_only_when_told_to() {
    let (db, other) = two();
    let _stores = (filled(&db, "a", 1500), filled(&db, "b", 1), filled(&other, "b", 7));
    let file = backup_of(&db);
    assert_eq!(other.restore(file.clone()).unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!((other.tenants().count(), contents(&other, "b").len()), (1, 7));
    assert_eq!(other.restore_overwriting(file).unwrap(), 2);
    assert_eq!(
        ["a", "b"].map(|name| contents(&other, name)),
        ["a", "b"].map(|name| contents(&db, name))
    );
}

#[test]
fn tokens_from_before_a_backup_survive_its_restore_and_later_ones_expire() {
    let db = crate::database();
    let store = filled(&db, "a", 2);
    let token_after = |id| {
        store.write(|tx| tx.save(&player(id))).and_then(|()| store.changes(None)).unwrap().token
    };
    let (earlier, file, later) = (token_after(2), backup_of(&db), token_after(3));
    db.restore_overwriting(file.clone()).unwrap();
    let of_first_restore = token_after(4);
    db.restore_overwriting(file).unwrap();
    token_after(5);
    assert_eq!(store.changes(Some(&earlier)).unwrap().changes.len(), 1);
    assert!(
        [later, of_first_restore].iter().all(|token| store
            .changes(Some(token))
            .unwrap_err()
            .kind()
            == ErrorKind::TokenExpired)
    );
}

#[test]
fn a_damaged_or_cut_off_backup_is_refused_and_leaves_nothing() {
    let (db, empty) = two();
    let _stores = (filled(&db, "a", 3), filled(&db, "b", 3));
    let file = backup_of(&db).into_inner();
    let places = (0..40).chain((40..file.len()).step_by(61)).chain(file.len() - 600..file.len());
    let flipped = |at: usize| [&file[..at], &[file[at] ^ 0x10], &file[at + 1..]].concat();
    for damaged in
        places
            .flat_map(|at| [file[..at].to_vec(), flipped(at)])
            .chain([[&file[..], b"\n"].concat()])
    {
        let kind = empty.restore(Cursor::new(damaged)).unwrap_err().kind();
        assert!(matches!(kind, ErrorKind::Corrupt | ErrorKind::UnsupportedFormat), "{kind:?}");
    }
    assert_eq!(empty.stats().commits, 0);
}

#[test]
fn a_backup_holds_a_store_as_it_was_at_one_moment() {
    /// Moves a point from the last player to the first whenever bytes are written.
    struct Meddler(RecordStore, Vec<u8>, i64);
    impl std::io::Write for Meddler {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.2 += 1;
            let moved =
                |id: u32, points: i64| Player { score: Some(i64::from(id) + points), ..player(id) };
            self.0
                .write(|tx| tx.save(&moved(0, self.2)).and(tx.save(&moved(2999, -self.2))))
                .unwrap();
            self.1.write(bytes)
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let (db, other) = two();
    let (store, before) = (filled(&db, "a", 3000), contents(&db, "a"));
    let mut out = Meddler(store.clone(), Vec::new(), 0);
    store.backup(&mut out).unwrap();
    other.restore(Cursor::new(out.1)).unwrap();
    assert!(out.2 > 3 && contents(&other, "a") == before);
}

#[test]
fn a_move_that_is_cancelled_at_any_step_leaves_one_writable_home() {
    for step in 0..6 {
        let (here, there) = two();
        let (store, mut steps, mut cancelled) = (filled(&here, "a", 3), 0.., false);
        let moved = here.move_tenant_with(["a"], &there, || {
            cancelled |= steps.next() == Some(step) && here.cancel_move(["a"], &there).is_ok();
            Ok(())
        });
        // Before the first step there is nothing to cancel, and before the last it is too late.
        assert_eq!((moved.is_ok(), cancelled), (step == 0 || step == 5, step < 5));
        assert_eq!(store.write(|tx| tx.save(&player(3))).is_ok(), moved.is_err());
        here.move_tenant(["a"], &there).unwrap();
        assert_eq!(contents(&there, "a").len(), 3 + usize::from(moved.is_err()));
    }
}

#[test]
fn a_move_can_be_finished_after_its_store_has_moved_on() {
    let ((first, second), third, mut steps) = (two(), crate::database(), 0..5);
    filled(&first, "a", 3);
    first
        .move_tenant_with(["a"], &second, || {
            steps.next().map(drop).ok_or(Error::new(ErrorKind::Storage, "crash"))
        })
        .unwrap_err();
    second.move_tenant(["a"], &third).unwrap();
    assert_eq!(first.delete_tenant(["a"]).unwrap_err().kind(), ErrorKind::Moved);
    first.move_tenant(["a"], &second).unwrap();
    assert_eq!([&first, &second, &third].map(|db| open(db, "a").is_ok()), [false, false, true]);
}

#[test]
fn small_records_with_large_indexes_move_and_restore() {
    let index = IndexDef::new("wide", Kind::Value).key(["numbers"]).covering(["blob"]);
    let schema = super::things_with(index);
    let ((here, there), restored) = (two(), crate::database());
    let store = RecordStore::open(&here, ["a"], schema.clone()).unwrap();
    // The records fit one parcel, but their entries are more than one transaction can write.
    for id in 0..14 {
        let thing =
            Thing { id, numbers: (0..1000).collect(), blob: vec![7; 10_000], ..Thing::default() };
        store
            .write(|tx| {
                tx.save(&AnyRecord::from_protobuf(&schema, "Thing", &thing.encode_to_vec())?)
            })
            .unwrap();
    }
    restored.restore(backup_of(&here)).unwrap();
    here.move_tenant(["a"], &there).unwrap();
    for db in [there, restored] {
        assert_eq!(
            RecordStore::open_existing(&db, ["a"])
                .unwrap()
                .read(|tx| tx.count(Query::all()))
                .unwrap(),
            14
        );
    }
}
