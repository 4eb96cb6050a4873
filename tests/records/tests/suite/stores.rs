//! Saves, loads and deletes, tenants, and what is refused.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, SystemTime};

use lodger::{
    AnyRecord, Database, Error, ErrorKind, RecordKey, RecordStore, Scan, Stored, TenantPath, limits,
};
use lodger_tests::games::{self, Player, Season};
use lodger_tests::legacy::{self, Account, account};
use lodger_tests::library::{self, Book, Outline};
use lodger_tests::vendor::{self, Order};

fn player(id: u32, nick: &str) -> Player {
    Player {
        league: "north".into(),
        id,
        nick: Some(nick.into()),
        score: Some(7),
        bio: "quick fox".into(),
        ..Player::default()
    }
}

fn open(db: &Database, name: &str) -> RecordStore {
    RecordStore::open(db, ["user", name], games::schema()).unwrap()
}

fn ids(store: &RecordStore) -> Vec<u32> {
    store.iter(Player::scan()).map(|player| player.unwrap().id).collect()
}

fn tenants(db: &Database) -> Vec<String> {
    db.tenants().map(|path| path.unwrap().to_string()).collect()
}

#[test]
fn opening_and_reading_write_nothing() {
    let db = crate::database();
    let store = open(&db, "ada");
    assert_eq!(store.read(|tx| tx.load::<Player>(("north", 1))).unwrap(), None);
    assert!(!store.write(|tx| tx.delete::<Player>(("north", 1))).unwrap());
    assert_eq!((db.stats().commits, tenants(&db).len()), (0, 0));
    assert_eq!(
        RecordStore::open_existing(&db, ["user", "ada"]).unwrap_err().kind(),
        ErrorKind::NotFound
    );
}

#[test]
fn a_refused_save_leaves_the_transaction_as_it_was() {
    let store = open(&crate::database(), "ada");
    let long = |bytes| "x".repeat(bytes);
    let refusals = [
        (
            player(2, "one"),
            ErrorKind::UniqueViolation,
            "games.Player (\"north\", 1) already has (\"one\")",
        ),
        (
            Player { league: long(limits::PRIMARY_KEY_BYTES), ..player(2, "two") },
            ErrorKind::TooLarge,
            "primary key",
        ),
        (
            Player { bio: long(limits::RECORD_BYTES), ..player(2, "two") },
            ErrorKind::TooLarge,
            "record has",
        ),
        (player(2, &long(limits::INDEX_KEY_BYTES)), ErrorKind::TooLarge, "player_nick_unique"),
        (
            Player { laps: (0..=limits::ENTRIES_PER_RECORD as u64).collect(), ..player(2, "two") },
            ErrorKind::TooLarge,
            "entries",
        ),
    ];
    let work = |tx: &mut lodger::Writer<'_>| {
        tx.save(&player(1, "one"))?;
        let written = tx.usage().keys_written;
        for (record, kind, words) in &refusals {
            let error = tx.save(record).unwrap_err();
            assert!(error.kind() == *kind && error.to_string().contains(words), "{error}");
        }
        assert_eq!(tx.insert(&player(1, "uno")).unwrap_err().kind(), ErrorKind::AlreadyExists);
        assert_eq!(tx.update(&player(2, "two")).unwrap_err().kind(), ErrorKind::NotFound);
        assert_eq!(tx.usage().keys_written, written);
        tx.save(&player(3, "three"))
    };
    store.write(work).unwrap();
    assert_eq!((ids(&store), store.verify().unwrap()), (vec![1, 3], vec![]));
}

#[test]
fn a_refused_first_save_creates_no_store() {
    let db = crate::database();
    let refused =
        open(&db, "ada").write(|tx| Ok(tx.save(&player(1, &"x".repeat(9000))).is_err())).unwrap();
    assert!(refused && tenants(&db).is_empty());
}

#[test]
fn a_save_that_fails_halfway_keeps_the_transaction_from_committing() {
    let store = open(&crate::database(), "ada");
    // The record fits each time, but the seventh copy of its bio in a covering index doesn't.
    let large = |id: u32| Player { bio: "-".repeat(9_800_000), ..player(id, &id.to_string()) };
    let outcome = store.write(|tx| {
        assert_eq!((0..9).take_while(|&id| tx.save(&large(id)).is_ok()).count(), 6);
        Ok(())
    });
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::TooLarge);
    assert!(ids(&store).is_empty());
}

#[test]
fn an_error_or_a_panic_commits_nothing() {
    #[derive(Debug)]
    enum Own {
        Rule,
        Store,
    }
    impl From<Error> for Own {
        fn from(_: Error) -> Self {
            Self::Store
        }
    }
    let store = open(&crate::database(), "ada");
    let outcome = store
        .try_write(|tx| tx.save(&player(1, "one")).map_err(Own::from).and(Err::<(), _>(Own::Rule)));
    assert!(matches!(outcome, Err(Own::Rule)));
    let panics = || store.write(|tx| tx.save(&player(1, "one")).map(|()| panic!("on purpose")));
    assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
    assert!(ids(&store).is_empty());
}

#[test]
fn two_records_swap_unique_values_by_way_of_a_third() {
    let store = open(&crate::database(), "ada");
    store.write(|tx| tx.save(&player(1, "a")).and(tx.save(&player(2, "b")))).unwrap();
    store
        .write(|tx| {
            [player(1, "c"), player(2, "a"), player(1, "b")]
                .iter()
                .try_for_each(|player| tx.save(player))
        })
        .unwrap();
    assert_eq!(
        store.read(|tx| tx.first(Player::PLAYER_NICK_UNIQUE.eq("a"))).unwrap(),
        Some(player(2, "a"))
    );
}

#[test]
fn two_handles_to_a_new_store_in_one_transaction_are_both_indexed() {
    let db = crate::database();
    let (first, second) = (open(&db, "ada"), open(&db, "ada"));
    db.transact(|tx| {
        tx.store(&first)?.save(&player(1, "a")).and(tx.store(&second)?.save(&player(2, "b")))
    })
    .unwrap();
    assert_eq!((ids(&first), tenants(&db).len(), first.verify().unwrap()), (vec![1, 2], 1, vec![]));
    assert_eq!(second.read(|tx| tx.count_hits(Player::WORDS.matching("fox"))).unwrap(), 2);
}

#[test]
fn a_store_of_another_database_is_refused() {
    let stranger = open(&crate::database(), "ada");
    let outcome = crate::database().transact(|tx| tx.store(&stranger)?.save(&player(1, "a")));
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::InvalidArgument);
}

#[test]
fn a_wrong_schema_or_type_is_refused() {
    let db = crate::database();
    let early = RecordStore::open(&db, ["user", "ada"], library::schema()).unwrap();
    let store = open(&db, "ada");
    store.write(|tx| tx.save(&player(1, "a"))).unwrap();
    let errors = [
        RecordStore::open(&db, ["user", "ada"], library::schema()).unwrap_err(),
        early.write(|tx| tx.save(&Book::default())).unwrap_err(),
        store.write(|tx| tx.save(&Book::default())).unwrap_err(),
    ];
    assert!(errors.iter().all(|error| error.kind() == ErrorKind::IncompatibleSchema), "{errors:?}");
}

#[test]
fn a_save_writes_only_the_entries_that_changed() {
    let store = open(&crate::database(), "ada");
    let badges = |last: &str| Player {
        badges: (0..50).map(|n| n.to_string()).chain([last.into()]).collect(),
        ..player(1, "a")
    };
    let writes = |player: Player| {
        store.write(|tx| tx.save(&player).map(|()| tx.usage().keys_written)).unwrap()
    };
    assert!(writes(badges("x")) > 100);
    // The record, and its old and new place in two lanes of the feed.
    assert_eq!(writes(badges("x")), 5);
    // Two value entries, two counts and one entry in the text log.
    assert_eq!(writes(badges("y")), 10);
}

#[test]
fn loading_many_is_one_request() {
    let store = open(&crate::database(), "ada");
    store
        .write(|tx| {
            (0..40).step_by(2).try_for_each(|year| tx.save(&Season { year, motto: String::new() }))
        })
        .unwrap();
    let check = |tx: &lodger::Reader<'_>| {
        let before = tx.usage().requests;
        let seasons: Vec<Option<Season>> = tx.load_many(0..40)?;
        assert!(seasons.iter().map(Option::is_some).eq((0..40).map(|year| year % 2 == 0)));
        Ok(tx.usage().requests - before)
    };
    assert_eq!(store.read(check).unwrap(), 1);
}

#[test]
fn scans_take_prefixes_and_ranges_of_keys() {
    let store = open(&crate::database(), "ada");
    let keys = [("n", 1), ("n", 2), ("n\0", 3), ("north", 4), ("o", 5)];
    store
        .write(|tx| {
            keys.iter().try_for_each(|&(league, id)| {
                tx.save(&Player { league: league.into(), id, ..Player::default() })
            })
        })
        .unwrap();
    let found = |scan: lodger::Query<Player>| {
        store.iter(scan).map(|player| player.unwrap().id).collect::<Vec<_>>()
    };
    assert_eq!(found(Player::scan().eq("n").into()), [1, 2]);
    assert_eq!(found(Player::scan().starts_with("n").reverse().into()), [4, 3, 2, 1]);
    assert_eq!(found(Player::scan().eq("n").range(2..).into()), [2]);
    assert_eq!(found(Player::scan().between(("n", 2), ("north", 4)).into()), [2, 3]);
    assert_eq!(found(Player::scan().starting_at(("north", 4)).into()), [4, 5]);
    assert_eq!(found(Player::BY_LEVEL.before(("n\0", 0)).into()), [1, 2]);
    assert_eq!(store.iter(Scan::records("Player").starting_at(["north"])).count(), 2);
}

#[test]
fn a_deleted_tenant_is_gone_at_once_and_swept_later() {
    let folder = tempfile::tempdir().unwrap();
    let keys_stored = || {
        lodger::kv::Database::open(folder.path())
            .unwrap()
            .read(|tx| Ok(tx.range(..).count()))
            .unwrap()
    };
    {
        let db = Database::open(folder.path()).unwrap();
        let (ada, ben) = (open(&db, "ada"), open(&db, "ben"));
        ada.write(|tx| (0..1500).try_for_each(|id| tx.save(&player(id, &id.to_string())))).unwrap();
        ben.write(|tx| tx.save(&player(1, "a"))).unwrap();
        assert!(db.delete_tenant(["user", "ada"]).unwrap() && !db.delete_tenant(["user"]).unwrap());
        assert_eq!((ids(&ada), tenants(&db)), (vec![], vec!["user/ben".to_owned()]));
        ada.write(|tx| tx.save(&player(9, "0"))).unwrap();
    }
    assert!(keys_stored() > 10_000);
    {
        let db = Database::open(folder.path()).unwrap();
        assert_eq!([(); 2].map(|()| db.maintain().unwrap().stores_swept), [1, 0]);
        assert_eq!((ids(&open(&db, "ada")), ids(&open(&db, "ben"))), (vec![9], vec![1]));
    }
    assert!(keys_stored() < 60);
}

#[test]
fn tenant_paths_hold_any_text() {
    let db = crate::database();
    let mut paths =
        [&["a"][..], &["a", ""], &["a", "b"], &["a\0"], &["a/b"], &["ä%2F", "\u{1b}[2J\u{9b}"]]
            .map(TenantPath::new);
    paths.sort();
    for path in &paths {
        RecordStore::open(&db, path, games::schema())
            .unwrap()
            .write(|tx| tx.insert(&player(1, "a")))
            .unwrap();
        assert_eq!(&path.to_string().parse::<TenantPath>().unwrap(), path);
        assert!(!path.to_string().contains(char::is_control));
    }
    assert_eq!(db.tenants().map(Result::unwrap).collect::<Vec<_>>(), paths);
    assert_eq!(db.tenants_under(["a"]).map(Result::unwrap).collect::<Vec<_>>(), paths[..3]);
    assert!(
        "100%".parse::<TenantPath>().is_err()
            && RecordStore::open(&db, [""; 0], games::schema()).is_err()
    );
}

#[test]
fn records_have_a_version_and_times_from_the_clock() {
    let seconds = std::sync::atomic::AtomicU64::new(100);
    let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
    let db = Database::options()
        .clock(move || at(seconds.fetch_sub(10, std::sync::atomic::Ordering::Relaxed)))
        .temporary()
        .unwrap();
    let store = open(&db, "ada");
    let save = || {
        let inside = store
            .write(|tx| tx.save(&player(1, "a")).and(tx.load::<Stored<Player>>(("north", 1))))
            .unwrap()
            .unwrap();
        assert!(inside.version.is_pending());
        store.read(|tx| tx.load::<Stored<Player>>(("north", 1))).unwrap().unwrap()
    };
    let (first, second) = (save(), save());
    assert_eq!(
        (first.created, first.modified, second.created, second.modified),
        (at(100), at(100), at(100), at(90))
    );
    assert!(
        first.version < second.version
            && second.version.to_string().parse::<lodger::Version>().unwrap() == second.version
    );
}

#[test]
fn typed_and_dynamic_records_are_the_same_records() {
    let db = crate::database();
    let store = open(&db, "ada");
    let season = AnyRecord::from_json(
        &store.schema(),
        "Season",
        r#"{"year": "-9007199254740993", "motto": "go"}"#,
    )
    .unwrap();
    store.write(|tx| tx.save(&season).and(tx.save(&player(1, "a")))).unwrap();
    assert_eq!(store.read(|tx| tx.load::<Season>(-9007199254740993)).unwrap().unwrap().motto, "go");
    assert_eq!(serde_json::to_string(&season.key().unwrap()).unwrap(), r#"["-9007199254740993"]"#);

    let stored_schema = RecordStore::open_existing(&db, store.path()).unwrap();
    let found: AnyRecord = stored_schema
        .read(|tx| tx.load(RecordKey::new("Player", ["north", "1"])))
        .unwrap()
        .unwrap();
    assert_eq!(found.decode::<Player>().unwrap(), player(1, "a"));
    let error =
        AnyRecord::from_json(&store.schema(), "Player", r#"{"laps": [1, "x"]}"#).unwrap_err();
    assert!(
        error.kind() == ErrorKind::InvalidRecord && error.to_string().contains("laps[1]"),
        "{error}"
    );
}

#[test]
fn proto2_fields_are_null_when_unset_whatever_their_default() {
    let store = RecordStore::open(&crate::database(), ["a"], legacy::schema()).unwrap();
    let extra = Some(account::Extra { remark: Some("hi".into()) });
    let account = Account {
        name: Some("a".into()),
        plan: account::Plan::Paid.into(),
        seats: None,
        unpacked: vec![-4, 9],
        extra,
    };
    store.write(|tx| tx.save(&account)).unwrap();
    let count = |filter| {
        store.read(|tx| tx.count(Account::query().filter(filter).forbid_full_scan())).unwrap()
    };
    let filters = [
        Account::SEATS.eq(5),
        Account::SEATS.is_null(),
        Account::PLAN.eq(account::Plan::Paid),
        Account::UNPACKED.contains(-4),
    ];
    assert_eq!(filters.map(count), [0, 1, 1, 1]);
    assert_eq!(
        store.write(|tx| tx.save(&Account::default())).unwrap_err().kind(),
        ErrorKind::InvalidRecord
    );
    assert!(
        AnyRecord::from_json(&store.schema(), "Account", r#"{"name": "b"}"#)
            .unwrap_err()
            .to_string()
            .contains("plan")
    );
}

#[test]
fn keys_and_indexes_declared_in_rust_work_like_any_others() {
    let store = RecordStore::open(&crate::database(), ["a"], vendor::schema()).unwrap();
    let order = |number, total| Order { shop: "s".into(), number, total };
    store.write(|tx| tx.save(&order(u64::MAX, 0.1)).and(tx.save(&order(1, 2.5)))).unwrap();
    assert_eq!(
        store.read(|tx| tx.query(Order::BY_TOTAL)).unwrap().items,
        [order(1, 2.5), order(u64::MAX, 0.1)]
    );
    assert_eq!(
        store
            .read(|tx| tx.count(Order::query().filter(lodger::Field::named("total").eq("0.1"))))
            .unwrap(),
        1
    );
}

#[test]
fn a_record_that_could_never_be_loaded_is_refused() {
    let store = RecordStore::open(&crate::database(), ["a"], library::schema()).unwrap();
    let nested = |depth| {
        (0..depth).fold(Outline::default(), |inner, _| Outline { id: vec![1], parts: vec![inner] })
    };
    store.write(|tx| tx.save(&nested(100))).unwrap();
    assert_eq!(store.write(|tx| tx.save(&nested(101))).unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(store.read(|tx| tx.load(&[1])).unwrap(), Some(nested(100)));
}

#[test]
fn async_transactions_commit_and_read() {
    let store = open(&crate::database(), "ada");
    let count = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        store.write_async(|tx| tx.save(&player(1, "a"))).await?;
        let same = store.clone();
        store.database().transact_async(move |tx| tx.store(&same)?.save(&player(2, "b"))).await?;
        store.read_async(|tx| tx.count(Player::query())).await
    });
    assert_eq!(count.unwrap(), 2);
}
