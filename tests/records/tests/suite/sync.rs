//! The change feed and its tokens.

use lodger::{Budget, Changes, Database, ErrorKind, Feed, RecordStore, Stored, SyncToken};
use lodger_tests::games::{self, Player, Season};

fn open(db: &Database, name: &str) -> RecordStore {
    RecordStore::open(db, [name], games::schema()).unwrap()
}

fn new_store() -> RecordStore {
    open(&crate::database(), "a")
}

fn season(year: i64) -> Season {
    Season { year, motto: String::new() }
}

fn player(league: &str, id: u32) -> Player {
    Player { league: league.into(), id, ..Player::default() }
}

/// Shows a save as `+1` and a deletion as `-1`, by the last field of the key.
fn shown(batch: &Changes) -> Vec<String> {
    let one = |change: &lodger::Change| {
        format!(
            "{}{}",
            if change.record.is_some() { '+' } else { '-' },
            change.key.values().last().unwrap()
        )
    };
    batch.changes.iter().map(one).collect()
}

fn refusal(store: &RecordStore, token: &SyncToken) -> ErrorKind {
    store.changes(Some(token)).unwrap_err().kind()
}

#[test]
fn the_feed_holds_each_record_once_in_its_latest_state() {
    let store = new_store();
    let before_creation = store.changes(None).unwrap().token;
    store.write(|tx| (1..=3).try_for_each(|year| tx.save(&season(year)))).unwrap();
    let first = store.changes(Some(&before_creation)).unwrap();
    store
        .write(|tx| {
            tx.delete::<Season>(1).and(tx.delete::<Season>(2)).and(tx.save(&player("north", 4)))
        })
        .unwrap();
    store.write(|tx| tx.save(&season(1))).unwrap();
    let second = store.changes(Some(&first.token)).unwrap();
    assert_eq!(
        (shown(&first), shown(&second)),
        (["+1", "+2", "+3"].map(String::from).into(), ["-2", "+4", "+1"].map(String::from).into())
    );
    let third = store.changes(Some(&second.token)).unwrap();
    assert!(third.changes.is_empty() && !third.more && third.token == second.token);
}

#[test]
fn a_slow_transaction_that_commits_last_is_not_skipped() {
    let store = new_store();
    store.write(|tx| tx.save(&season(0))).unwrap();
    let polled = store.write(|slow| {
        slow.save(&season(1))?;
        store.write(|quick| quick.save(&season(2)))?;
        store.changes(None)
    });
    let polled = polled.unwrap();
    assert_eq!(shown(&polled), ["+0", "+2"]);
    assert_eq!(shown(&store.changes(Some(&polled.token)).unwrap()), ["+1"]);
    assert_eq!(store.database().stats().conflicts, 0);
}

#[test]
fn one_key_saved_in_two_tenants_at_once_has_a_version_and_an_entry_in_each() {
    let db = crate::database();
    let stores = [open(&db, "a"), open(&db, "b")];
    db.transact(|tx| stores.iter().try_for_each(|store| tx.store(store)?.save(&season(1))))
        .unwrap();
    let [a, b] = stores.map(|store| store.changes(None).unwrap());
    assert!(
        shown(&a) == ["+1"] && shown(&b) == ["+1"] && a.changes[0].version != b.changes[0].version
    );
}

#[test]
fn a_first_sync_neither_gets_nor_reads_old_deletions() {
    let store = new_store();
    for first in (0..200_000).step_by(50_000) {
        store
            .write(|tx| {
                (first..first + 50_000).try_for_each(|year| {
                    tx.save(&season(year)).and(tx.delete::<Season>(year)).map(drop)
                })
            })
            .unwrap();
    }
    store.write(|tx| tx.save(&season(-1)).and(tx.save(&season(-2)))).unwrap();
    let (first, keys) = store
        .read(|tx| Ok((tx.changes(&Feed::new().limit(1), None)?, tx.usage().keys_read)))
        .unwrap();
    assert!(shown(&first) == ["+-1"] && first.more && keys < 10);
    store.write(|tx| tx.delete::<Season>(-1)).unwrap();
    assert_eq!(shown(&store.changes(Some(&first.token)).unwrap()), ["+-2", "--1"]);
}

#[test]
fn a_zone_costs_only_its_own_changes() {
    let store = new_store();
    store
        .write(|tx| {
            (0..500)
                .try_for_each(|id| tx.save(&player(if id == 250 { "quiet" } else { "busy" }, id)))
        })
        .unwrap();
    let (batch, keys) = store
        .read(|tx| Ok((tx.changes(&Feed::new().zone("quiet"), None)?, tx.usage().keys_read)))
        .unwrap();
    assert!(shown(&batch) == ["+250"] && keys < 8);
    assert_eq!(refusal(&store, &batch.token), ErrorKind::InvalidToken);
}

#[test]
fn batches_are_bounded_by_bytes_and_filtered_by_type() {
    let store = new_store();
    let long = |year| Season { year, motto: "x".repeat(1000) };
    store
        .write(|tx| {
            (0..20).try_for_each(|id| tx.save(&long(id.into())).and(tx.save(&player("", id))))
        })
        .unwrap();
    let feed = Feed::new().types(["Season"]).budget(Budget::new().bytes(4500));
    let (mut sizes, mut token) = (Vec::new(), None);
    loop {
        let batch = store.read(|tx| tx.changes(&feed, token.as_ref())).unwrap();
        assert!(batch.changes.iter().all(|change| change.key.record_type() == "games.Season"));
        sizes.push(batch.changes.len());
        token = Some(batch.token);
        if !batch.more {
            break;
        }
    }
    assert!(sizes.iter().sum::<usize>() == 20 && sizes.iter().all(|&size| size <= 5), "{sizes:?}");
}

#[test]
fn a_token_from_inside_a_transaction_loses_nothing_after_the_commit() {
    let store = new_store();
    store.write(|tx| tx.save(&season(0))).unwrap();
    let inside = store.write(|tx| tx.save(&season(1)).and(tx.changes(&Feed::new(), None))).unwrap();
    store.write(|tx| tx.save(&season(2))).unwrap();
    assert_eq!(shown(&inside), ["+0", "+1"]);
    assert_eq!(shown(&store.changes(Some(&inside.token)).unwrap()), ["+1", "+2"]);
}

#[test]
fn a_record_that_is_deleted_and_made_again_has_a_new_tag() {
    let store = new_store();
    let tag = || {
        store
            .write(|tx| tx.delete::<Season>(1).and(tx.save(&season(1))))
            .and(store.read(|tx| tx.load::<Stored<Season>>(1)))
    };
    assert_ne!(
        tag().unwrap().unwrap().version.to_string(),
        tag().unwrap().unwrap().version.to_string()
    );
}

#[test]
fn tokens_of_other_stores_are_refused_and_those_of_a_deleted_store_expire() {
    let db = crate::database();
    let [ours, theirs] = [open(&db, "a"), open(&db, "b")];
    [&ours, &theirs].iter().for_each(|store| store.write(|tx| tx.save(&season(1))).unwrap());
    let token = ours.changes(None).unwrap().token;
    assert_eq!(
        (refusal(&theirs, &token), refusal(&ours, &"nonsense".into())),
        (ErrorKind::InvalidToken, ErrorKind::InvalidToken)
    );
    db.delete_tenant(["a"]).unwrap();
    assert_eq!(refusal(&ours, &token), ErrorKind::TokenExpired);
    ours.write(|tx| tx.save(&season(2))).unwrap();
    assert_eq!(refusal(&ours, &token), ErrorKind::TokenExpired);
}

#[test]
fn a_token_expires_if_a_commit_that_it_covers_is_lost() {
    let (live, older) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let store_in = |folder: &tempfile::TempDir| open(&Database::open(folder.path()).unwrap(), "a");
    let save = |store: RecordStore, year| {
        store.write(|tx| tx.save(&season(year))).map(|()| store).unwrap()
    };
    let store = save(save(save(store_in(&live), 1), 2), 3);
    let kept = store.changes(None).unwrap().token;
    lodger_tests::copy_folder(live.path(), older.path()).unwrap();
    // This batch ends at 2, which survives. But it passed over 1, whose later save doesn't.
    let lost = save(store, 1).read(|tx| tx.changes(&Feed::new().limit(1), None)).unwrap();
    assert_eq!(shown(&lost), ["+2"]);

    let store = save(store_in(&older), 4);
    assert_eq!(refusal(&store, &lost.token), ErrorKind::TokenExpired);
    assert_eq!(shown(&store.changes(Some(&kept)).unwrap()), ["+4"]);
}

#[test]
fn a_token_from_a_transaction_that_does_not_commit_expires() {
    let store = new_store();
    store.write(|tx| (1..=3).try_for_each(|year| tx.save(&season(year)))).unwrap();
    // The first batch has none of the transaction's changes, but has passed the place of one.
    for limit in [1, 10] {
        let mut token = None;
        let aborted: lodger::Result<()> = store.write(|tx| {
            tx.save(&season(1))?;
            token = Some(tx.changes(&Feed::new().limit(limit), None)?.token);
            Err(lodger::Error::new(ErrorKind::Cancelled, "never mind"))
        });
        aborted.unwrap_err();
        assert_eq!(store.changes(token.as_ref()).unwrap_err().kind(), ErrorKind::TokenExpired);
    }
}
