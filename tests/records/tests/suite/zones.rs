//! Listing, reading, deleting and waiting on zones.

use std::time::Duration;

use futures_util::StreamExt;
use lodger::{ErrorKind, Feed, Query, RecordStore, limits};
use lodger_tests::games::{self, Player, Season};

const LONG: Duration = Duration::from_secs(60);

fn player(league: &str, id: u32) -> Player {
    Player { league: league.into(), id, ..Player::default() }
}

fn store_with(players: &[(&str, u32)]) -> RecordStore {
    let store = RecordStore::open(&crate::database(), ["a"], games::schema()).unwrap();
    save(&store, players);
    store
}

fn save(store: &RecordStore, players: &[(&str, u32)]) {
    store
        .write(|tx| players.iter().try_for_each(|&(league, id)| tx.save(&player(league, id))))
        .unwrap();
}

#[test]
fn zones_are_listed_and_read_across_types() {
    let store = store_with(&[("b", 1), ("b", 2), ("", 3), ("a\0", 4)]);
    store.write(|tx| tx.save(&Season::default())).unwrap();
    assert_eq!(store.read(|tx| tx.zones()).unwrap(), ["", "a\0", "b"]);
    let types = |zone| {
        store
            .iter(Query::all().in_zone(zone))
            .map(|record| record.unwrap().record_type().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (types(""), types("b").len(), types("a").len()),
        (vec!["games.Player".into(), "games.Season".into()], 2, 0)
    );
}

#[test]
fn a_zone_deleted_in_the_transaction_that_saves_to_it_leaves_no_entry() {
    let store = store_with(&[("kept", 1)]);
    let full = Player {
        nick: Some("n".into()),
        badges: vec!["b".into()],
        score: Some(1),
        bio: "fox".into(),
        ..player("doomed", 2)
    };
    assert!(store.write(|tx| tx.save(&full).and(tx.delete_zone("doomed"))).unwrap());
    assert_eq!(
        (store.read(|tx| tx.zones()).unwrap(), store.verify().unwrap()),
        (vec!["kept".into()], vec![])
    );
    assert!(!store.delete_zone("doomed").unwrap());
}

#[test]
fn a_follower_is_told_that_its_zone_was_deleted_and_can_start_again() {
    let store = store_with(&[("z", 1)]);
    let pull = |token| store.read(|tx| tx.changes(&Feed::new().zone("z"), token));
    let token = pull(None).unwrap().token;
    store.delete_zone("z").unwrap();
    assert_eq!(pull(Some(&token)).unwrap_err().kind(), ErrorKind::ZoneDeleted);
    let fresh = pull(None).unwrap().token;
    save(&store, &[("z", 2)]);
    assert_eq!(pull(Some(&token)).unwrap_err().kind(), ErrorKind::TokenExpired);
    assert_eq!(pull(Some(&fresh)).unwrap().changes.len(), 1);
}

#[test]
fn a_token_tells_which_zones_changed_or_were_deleted() {
    let store =
        store_with(&[("quiet", 1), ("edited", 1), ("emptied", 1), ("deleted", 1), ("remade", 1)]);
    let first = store.read(|tx| tx.zone_changes(None)).unwrap();
    store
        .write(|tx| {
            tx.delete::<Player>(("emptied", 1))
                .and(tx.delete_zone("deleted"))
                .and(tx.delete_zone("remade"))
        })
        .unwrap();
    save(&store, &[("edited", 1), ("remade", 1), ("new", 1)]);
    let second = store.read(|tx| tx.zone_changes(Some(&first.token))).unwrap();
    let third = store.read(|tx| tx.zone_changes(Some(&second.token))).unwrap();
    assert_eq!(first.changed.len(), 5);
    assert!(
        second.deleted == ["deleted", "remade"]
            && second.changed == ["edited", "emptied", "new", "remade"],
        "{second:?}"
    );
    assert!(third.deleted.is_empty() && third.changed.is_empty());
}

#[test]
fn a_large_zone_refuses_saves_until_maintenance_has_deleted_it() {
    let store = store_with(&[("other", 1)]);
    let records = limits::ZONE_RECORDS_AT_ONCE as i64 + 2500;
    store
        .write(|tx| {
            (0..records).try_for_each(|year| tx.save(&Season { year, motto: String::new() }))
        })
        .unwrap();
    store.write(|tx| tx.delete_zone("")).unwrap();
    assert_eq!(
        store.write(|tx| tx.save(&Season::default())).unwrap_err().kind(),
        ErrorKind::ZoneDeleted
    );
    save(&store, &[("other", 2)]);

    let (database, feed) = (store.database(), Feed::new().zone("").limit(usize::MAX));
    let mut batch = store.read(|tx| tx.changes(&feed, None)).unwrap();
    let (mut left, maintainer) = (batch.changes.len(), database.maintain_every(LONG).unwrap());
    assert_eq!(left, 2500);
    while left > 0 {
        batch = store.wait_for_changes(&feed, Some(&batch.token), LONG).unwrap();
        assert!(!batch.changes.is_empty());
        left -= batch.changes.len();
    }
    drop(maintainer);
    store.write(|tx| tx.save(&Season::default())).unwrap();
    assert_eq!(
        (store.read(|tx| tx.count(Query::all())).unwrap(), store.verify().unwrap()),
        (3, vec![])
    );
}

#[test]
fn waiting_ends_with_the_first_change_in_the_feed() {
    let (store, feed) = (store_with(&[]), Feed::new().zone("z"));
    assert!(
        store.wait_for_changes(&feed, None, Duration::from_millis(1)).unwrap().changes.is_empty()
    );
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| store.wait_for_changes(&feed, None, LONG).unwrap());
        (0..20).for_each(|id| save(&store, &[("other", id)]));
        save(&store, &[("z", 7)]);
        assert_eq!(waiter.join().unwrap().changes[0].key.to_string(), "games.Player (\"z\", 7)");
    });
}

#[test]
fn a_stream_follows_the_feed_until_the_store_moves() {
    let (store, other) = (store_with(&[("z", 1)]), crate::database());
    let mut stream = store.follow(Feed::new(), None);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let mut next_after = |work: &(dyn Fn() + Sync)| {
        std::thread::scope(|scope| {
            scope.spawn(work);
            runtime
                .block_on(stream.next())
                .map(|batch| batch.map(|batch| batch.changes.len()).map_err(|error| error.kind()))
        })
    };
    assert_eq!(next_after(&|| ()), Some(Ok(1)));
    assert_eq!(next_after(&|| save(&store, &[("y", 1), ("z", 2)])), Some(Ok(2)));
    assert_eq!(
        next_after(&|| assert!(store.database().move_tenant(["a"], &other).is_ok())),
        Some(Err(ErrorKind::Moved))
    );
    assert_eq!(next_after(&|| ()), None);
}
