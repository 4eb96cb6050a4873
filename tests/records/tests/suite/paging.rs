//! Continuations and budgets.

use std::time::Duration;

use lodger::{
    Budget, Continuation, Database, ErrorKind, Page, Query, Reader, RecordStore, Result, Stop,
    limits,
};
use lodger_tests::games::{self, Player, Season};

fn store_of(
    db: &Database,
    name: &str,
    players: impl IntoIterator<Item = Player> + Clone,
) -> RecordStore {
    let store = RecordStore::open(db, [name], games::schema()).unwrap();
    store.write(|tx| players.clone().into_iter().try_for_each(|player| tx.save(&player))).unwrap();
    store
}

fn player(id: u32) -> Player {
    Player {
        id,
        score: Some(id.into()),
        bio: "fox".into(),
        badges: vec![format!("b{id}"), format!("c{id}")],
        ..Player::default()
    }
}

fn ten() -> RecordStore {
    store_of(&crate::database(), "a", (0..10).map(player))
}

fn pages(store: &RecordStore, query: Query<Player>) -> Vec<(Vec<u32>, Stop)> {
    let (mut pages, mut after) = (Vec::new(), None);
    loop {
        let page = store.read(|tx| tx.query(query.clone().after(after))).unwrap();
        pages.push((page.items.iter().map(|player| player.id).collect(), page.stop));
        assert!(pages.len() < 100, "the pages don't end");
        let Some(next) = page.next else { return pages };
        after = Some(next);
    }
}

#[test]
fn skip_counts_once_and_the_last_page_says_that_it_is() {
    let expected = [
        (vec![2, 3], Stop::Limit),
        (vec![4, 5], Stop::Limit),
        (vec![6, 7], Stop::Limit),
        (vec![8, 9], Stop::End),
    ];
    assert_eq!(pages(&ten(), Player::query().skip(2).limit(2)), expected);
}

#[test]
fn resuming_after_the_last_row_gives_an_empty_end() {
    let store = ten();
    let next = store.read(|tx| tx.query(Player::scan().limit(9))).unwrap().next;
    store.write(|tx| tx.delete::<Player>(("", 9))).unwrap();
    let page = store.read(|tx| tx.query(Player::scan().after(next))).unwrap();
    assert_eq!((page.items, page.next, page.stop), (vec![], None, Stop::End));
}

#[test]
fn an_intersection_advances_on_two_keys_a_call() {
    let badges = |id| {
        [(id <= 3, "left"), (id == 3 || id == 5, "right")]
            .into_iter()
            .filter(|(has, _)| *has)
            .map(|(_, badge)| badge.into())
    };
    let players = (0..6).map(|id| Player { id, badges: badges(id).collect(), ..Player::default() });
    let store = store_of(&crate::database(), "a", players);
    let both =
        Player::query().filter(Player::BADGES.contains("left") & Player::BADGES.contains("right"));
    let expected = [(vec![], Stop::Keys), (vec![3], Stop::Keys), (vec![], Stop::End)];
    assert_eq!(pages(&store, both.budget(Budget::new().keys(2))), expected);
}

#[test]
fn a_page_that_a_budget_left_empty_says_why_and_goes_on() {
    let last = Player::query().filter(
        Player::LEVEL.eq(0) & !Player::BADGES.contains_any((0..9).map(|id| format!("b{id}"))),
    );
    let budgets = [
        (Budget::new().keys(3), Stop::Keys),
        (Budget::new().bytes(90), Stop::Bytes),
        (Budget::new().time(Duration::ZERO), Stop::Time),
    ];
    for (budget, stop) in budgets {
        let pages = pages(&ten(), last.clone().budget(budget));
        assert_eq!(pages[0], (vec![], stop));
        assert_eq!(pages.into_iter().flat_map(|(ids, _)| ids).collect::<Vec<_>>(), [9]);
    }
}

#[test]
fn budgets_bound_what_the_engine_reads() {
    let large = |id| Player { nick: None, laps: vec![], bio: "-".repeat(100_000), ..player(id) };
    let store = store_of(&crate::database(), "a", (0..60).map(large));
    let usage = |budget| {
        let query = Player::query()
            .filter(Player::BADGES.any(lodger::Field::element().starts_with("b")))
            .budget(budget);
        store.read(|tx| tx.query(query).map(|_| tx.usage())).unwrap()
    };
    assert!(usage(Budget::new().keys(10)).keys_read <= 18);
    assert!(usage(Budget::new().bytes(500_000)).bytes_read <= 610_000);
}

#[test]
fn records_that_writes_leave_alone_come_exactly_once() {
    let fan_out = Player::BADGES.any(lodger::Field::element().gt("a"));
    let queries = [
        Player::query().filter(fan_out.clone()),
        Player::query().filter(Player::SCORE.lt(70) | fan_out),
        Player::query().order_by_desc(Player::BIO),
        Player::query().filter(Player::WORDS.matches("fox")),
    ];
    for query in queries {
        let store = store_of(&crate::database(), "a", (0..100).map(player));
        let (mut rng, mut even, mut after) = (fastrand::Rng::with_seed(1), Vec::new(), None);
        for _ in 0..1000 {
            let page = store.read(|tx| tx.query(query.clone().limit(3).after(after))).unwrap();
            even.extend(page.items.iter().map(|player| player.id).filter(|id| id % 2 == 0));
            let Some(next) = page.next else { break };
            let (id, like) = (rng.u32(..50) * 2 + 1, player(rng.u32(..100)));
            store
                .write(|tx| {
                    if id % 3 == 0 {
                        tx.delete::<Player>(("", id)).map(drop)
                    } else {
                        tx.save(&Player { id, ..like.clone() })
                    }
                })
                .unwrap();
            after = Some(next);
        }
        even.sort_unstable();
        assert_eq!(even, (0..100).step_by(2).collect::<Vec<_>>());
    }
}

type Cursor = fn(&Reader<'_>, Option<Continuation>) -> Result<Option<Continuation>>;

fn next<T>(page: Result<Page<T>>) -> Result<Option<Continuation>> {
    page.map(|page| page.next)
}

const CURSORS: [Cursor; 8] = [
    |tx, after| next(tx.query(Player::scan().limit(2).after(after))),
    |tx, after| next(tx.query(Player::scan().reverse().limit(2).after(after))),
    |tx, after| next(tx.query(Player::query().filter(Player::SCORE.gt(1)).limit(2).after(after))),
    |tx, after| next(tx.query(Player::query().filter(Player::SCORE.gt(2)).limit(2).after(after))),
    |tx, after| next(tx.ranking(Player::BOARD.starting_at(1).limit(2).after(after))),
    |tx, after| next(tx.search(Player::WORDS.matching("fox").limit(2).after(after))),
    |tx, after| next(tx.search(Player::WORDS.matching("fo*").limit(2).after(after))),
    |tx, after| next(tx.groups(Player::PER_BADGE.groups().limit(2).after(after))),
];

#[test]
fn a_damaged_or_foreign_continuation_is_refused() {
    let db = crate::database();
    let [ours, theirs] = ["a", "b"].map(|name| store_of(&db, name, (0..10).map(player)));
    let is_refused = |store: &RecordStore, cursor: Cursor, token: &str| {
        store
            .read(|tx| cursor(tx, Some(token.into())))
            .is_err_and(|error| error.kind() == ErrorKind::InvalidToken)
    };
    let tokens =
        CURSORS.map(|cursor| ours.read(|tx| cursor(tx, None)).unwrap().unwrap().to_string());
    for (place, (cursor, token)) in CURSORS.into_iter().zip(&tokens).enumerate() {
        assert!(token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)));
        assert!(is_refused(&theirs, cursor, token));
        assert!(
            tokens
                .iter()
                .enumerate()
                .all(|(other, token)| is_refused(&ours, cursor, token) == (other != place))
        );
        for at in 0..token.len() {
            let changed = format!(
                "{}{}{}",
                &token[..at],
                if &token[at..=at] == "x" { "y" } else { "x" },
                &token[at + 1..]
            );
            assert!(is_refused(&ours, cursor, &changed) && is_refused(&ours, cursor, &token[..at]));
        }
    }
    db.delete_tenant(["a"]).unwrap();
    assert!(is_refused(&store_of(&db, "a", (0..10).map(player)), CURSORS[0], &tokens[0]));
}

#[test]
fn a_continuation_outlives_its_process() {
    let folder = tempfile::tempdir().unwrap();
    let store = store_of(&Database::open(folder.path()).unwrap(), "a", (0..10).map(player));
    let query = || Player::query().order_by(Player::SCORE).filter(Player::SCORE.ge(0)).limit(6);
    let next = store.read(|tx| tx.query(query())).unwrap().next;
    drop(store);
    let store = RecordStore::open_existing(&Database::open(folder.path()).unwrap(), ["a"]).unwrap();
    assert_eq!(
        store.read(|tx| tx.query(query().after(next))).unwrap().items,
        (6..10).map(player).collect::<Vec<_>>()
    );
}

#[test]
fn a_sort_without_an_index_keeps_only_the_wanted_rows_and_names_one_if_they_are_too_many() {
    let store = RecordStore::open(&crate::database(), ["a"], games::schema()).unwrap();
    let rows = limits::SORT_ROWS as i64;
    let season = |year: i64| Season { year, motto: format!("{:06}", year * 7 % rows) };
    for first in (0..rows).step_by(50_000) {
        store
            .write(|tx| (first..first + 50_000).try_for_each(|year| tx.save(&season(year))))
            .unwrap();
    }
    let query = Season::query().order_by_desc(Season::MOTTO);
    assert!(
        store
            .iter(query.clone())
            .map(|season| season.unwrap().motto)
            .eq((0..rows).rev().map(|motto| format!("{motto:06}")))
    );

    store.write(|tx| tx.save(&season(rows))).unwrap();
    let mottos = |page: &[Season]| Vec::from_iter(page.iter().map(|it| it.motto.clone()));
    let first = store.query(query.clone().limit(2)).unwrap();
    assert_eq!(mottos(&first.items), ["249999", "249998"]);
    let second = store.query(query.clone().limit(1).after(first.next)).unwrap();
    assert_eq!(mottos(&second.items), ["249997"]);
    assert_eq!(store.iter(query.clone().limit(3)).map(Result::unwrap).count(), 3);

    let error = store.query(query).unwrap_err();
    assert!(
        error.kind() == ErrorKind::IndexNeeded
            && error.to_string().ends_with("key: [\"motto desc\"]"),
        "{error}"
    );
}

#[test]
fn a_sorted_iterator_fills_its_limit_when_records_go_meanwhile() {
    let store = RecordStore::open(&crate::database(), ["a"], games::schema()).unwrap();
    let seasons =
        Vec::from_iter((0..1010).map(|year| Season { year, motto: format!("{year:04}") }));
    store.write(|tx| tx.save_all(&seasons)).unwrap();
    let mut years = store.iter(Season::query().order_by(Season::MOTTO).limit(1003));
    // The second batch has been sorted, but not loaded.
    assert_eq!(years.by_ref().take(1000).count(), 1000);
    store.write(|tx| tx.delete::<Season>(1001)).unwrap();
    assert_eq!(Vec::from_iter(years.map(|season| season.unwrap().year)), [1000, 1002, 1003]);
}

#[test]
fn deleting_by_filter_follows_the_order_and_limit() {
    let store = ten();
    let best_three = Player::query().filter(Player::ID.ne(8)).order_by_desc(Player::SCORE).limit(3);
    assert_eq!(store.write(|tx| tx.delete_where(best_three.clone())).unwrap(), 3);
    assert_eq!(pages(&store, Player::query()), [(vec![0, 1, 2, 3, 4, 5, 8], Stop::End)]);
    assert_eq!(store.verify().unwrap(), []);
}

#[test]
fn a_search_by_relevance_gives_each_record_once_whatever_else_is_written() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut random = |id: u32| {
        let words = (0..rng.u8(1..30)).map(|_| ["fox ", "hen ", "dog "][rng.usize(..3)]);
        Player { bio: String::from_iter(words) + "fox", ..player(id) }
    };
    let store = store_of(&crate::database(), "a", Vec::from_iter((0..218).map(&mut random)));
    let search = || Player::WORDS.matching("fox OR hen");
    let ids =
        |page: Page<lodger::Hit<Player>>| Vec::from_iter(page.into_iter().map(|hit| hit.record.id));
    let expected = ids(store.read(|tx| tx.search(search())).unwrap());

    let mut seen = Vec::new();
    let mut after = None;
    for id in (1000..1100).step_by(2) {
        let page = store.read(|tx| tx.search(search().limit(10).after(after))).unwrap();
        after = page.next.clone();
        seen.extend(ids(page));
        if after.is_none() {
            break;
        }
        store.save(&random(id)).unwrap();
        store.save(&Player { bio: "other ".repeat(500), ..player(id + 1) }).unwrap();
    }
    seen.retain(|&id| id < 1000);
    assert_eq!((after, seen), (None, expected));
}

#[test]
fn a_continuation_shows_nothing_of_the_key_that_it_holds_not_even_its_length() {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

    let db = crate::database();
    let continuation = |store: &str, league: &str| {
        let store =
            store_of(&db, store, (0..3).map(|id| Player { league: league.into(), ..player(id) }));
        let page = store
            .query(Player::query().filter(Player::BIO.eq("none")).budget(Budget::new().keys(1)));
        BASE64_URL_SAFE_NO_PAD.decode(page.unwrap().next.unwrap().as_str()).unwrap()
    };
    let [one, same, short] = [("a", "confidential"), ("b", "confidential"), ("c", "c")]
        .map(|(store, league)| continuation(store, league));
    assert!(
        !one.windows(4).any(|part| part == b"conf" || same.windows(4).any(|other| other == part))
    );
    assert_eq!(one.len(), short.len());
}
