//! Data that a released format has stored, and the questions that it must go on answering alike.
//!
//! A folder under `fixtures` holds the same two stores as a database, a backup, a cluster and a dump
//! of PostgreSQL. `examples/freeze.rs` writes it once, and it never changes afterwards.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use lodger::{Batch, Edit, Feed, Query, RecordStore, Schema, Stored, SyncToken, Value};

use crate::games::{self, Player};
use crate::library::{self, Book};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Opens a store by its path.
pub type Open<'a> = &'a dyn Fn(&[&str], Schema) -> lodger::Result<RecordStore>;

/// Tokens and tags, by name.
pub type Tokens = BTreeMap<String, String>;

pub const CLUB: &[&str] = &["club", "a/b"];
pub const LIBRARY: &[&str] = &["library"];

pub fn folder(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/format-{format}"))
}

pub fn player(id: u32) -> Player {
    Player {
        league: ["north", "south", ""][id as usize % 3].into(),
        id,
        nick: (!id.is_multiple_of(5)).then(|| format!("nick{id}")),
        badges: vec![format!("badge{}", id % 4), "member".into()],
        score: (!id.is_multiple_of(7)).then_some(i64::from(id * 37 % 101) - 50),
        level: id % 9,
        laps: vec![u64::from(id % 11), 1 << 40],
        bio: format!("Plays café chess in 東京 word{} rare{id}", id % 6),
    }
}

pub fn request() -> Batch {
    Batch::new([Edit::insert(&player(500))]).request_id("phone-1")
}

pub fn north() -> Feed {
    Feed::new().zone("north").types(["Player"]).limit(7)
}

/// Returns a line for each answer. A page goes on from its token, and one that lacks a token notes it.
pub fn answers(open: Open<'_>, tokens: &mut Tokens) -> Result<String> {
    let (club, shelves) = (open(CLUB, games::schema())?, open(LIBRARY, library::schema())?);
    let mut out = String::new();
    let feeds = [
        (&club, Feed::new(), None),
        (&shelves, Feed::new(), None),
        (&club, Feed::new(), Some("store")),
        (&club, north(), Some("north")),
    ];
    for (store, feed, name) in feeds {
        let token = name.map(|name| SyncToken::from(&*tokens[name]));
        for change in store.read(|tx| tx.changes(&feed, token.as_ref()))?.changes {
            write!(out, "{name:?}: {} {}", change.key, change.version)?;
            if let Some(it) = change.record.filter(|_| name.is_none()) {
                let [created, modified] = [it.created, it.modified].map(|time| {
                    time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_micros()
                });
                write!(out, " {created} {modified} {}", serde_json::to_string(&it.record)?)?;
            }
            out.push('\n');
        }
    }
    macro_rules! second_page {
        ($name:literal, $store:expr, $call:ident, $request:expr, $show:expr) => {{
            let first = || -> std::result::Result<String, Box<dyn std::error::Error>> {
                let next = $store.read(|tx| tx.$call($request.limit(1)))?.next;
                Ok(next.ok_or("there is no second page")?.to_string())
            };
            let after = |token: &str| $store.read(|tx| tx.$call($request.limit(20).after(Some(token.into()))));
            if !tokens.contains_key($name) {
                tokens.insert($name.into(), first()?);
            }
            let page = match after(&tokens[$name]) {
                // A text index that is built again ends its continuations, but must have the same hits and scores.
                Err(error) if stringify!($call) == "search" && error.kind() == lodger::ErrorKind::InvalidToken => after(&first()?)?,
                page => page?,
            };
            writeln!(out, "{}: {:?}", $name, Vec::from_iter(page.into_iter().map($show)))?;
        }};
    }
    second_page!("value", club, query, Player::BY_LEVEL.eq("north").range(2..7), |it| it.id);
    second_page!(
        "union",
        club,
        query,
        Player::query().filter(Player::BADGES.contains("badge1") | Player::NICK.eq("nick2")),
        |it| it.id
    );
    second_page!("sorted", club, query, Player::query().order_by_desc(Player::BIO), |it| it.id);
    second_page!("rank", club, ranking, Player::BOARD.starting_at(40), |it| (
        it.rank,
        it.record.id
    ));
    second_page!(
        "dense",
        club,
        ranking,
        Player::LEAGUE_BOARD.group("south").starting_at(10),
        |it| (it.rank, it.record.id)
    );
    second_page!(
        "text",
        club,
        search,
        Player::WORDS.matching("\"cafe chess\" 京 (word1 OR rare1*)"),
        |it| format!("{} {:.3}", it.record.id, it.score)
    );
    second_page!("stems", shelves, search, Book::BLURBS.matching("run"), |it| it.record.id);
    second_page!(
        "shared",
        shelves,
        query,
        Query::of(["Book", "Film"])
            .using("barcodes")
            .filter(lodger::Field::named("fold(barcode)").ge("B")),
        |it| it.record_type().to_owned()
    );
    second_page!("groups", club, groups, Player::PER_BADGE.groups(), |it| (
        it.key[0].to_string(),
        it.value
    ));
    club.read(|tx| {
        for name in [
            "per_league",
            "points",
            "time_played",
            "lowest",
            "highest",
            "lowest_ever",
            "highest_ever",
        ] {
            for group in tx.groups(lodger::Aggregate::named(name))? {
                out += &format!(
                    "{name} {:?}: {}\n",
                    Vec::from_iter(group.key.iter().map(Value::to_string)),
                    group.value
                );
            }
        }
        let zones = tx.zone_changes(Some(&tokens["zones"].as_str().into()))?;
        let sizes = Vec::from_iter(tx.sizes()?.iter().map(|size| (size.records, size.bytes)));
        out += &format!(
            "{:?} {:?} {sizes:?} {:?} {}\n",
            zones.changed,
            zones.deleted,
            tx.quota(),
            tx.schema().id()
        );
        Ok(())
    })?;
    Ok(out)
}

/// Asks the questions of a format's fixture, and then writes to it.
pub fn check(format: u32, open: Open<'_>) -> Result<()> {
    let read = |name| fs::read_to_string(folder(format).join(name));
    let mut tokens: Tokens = serde_json::from_str(&read("tokens.json")?)?;
    let (expected, found) = (read("answers.txt")?, answers(open, &mut tokens)?);
    expected.lines().zip(found.lines()).for_each(|(expected, found)| assert_eq!(found, expected));
    assert_eq!(found.len(), expected.len());

    let (club, shelves) = (open(CLUB, games::schema())?, open(LIBRARY, library::schema())?);
    assert!(club.verify()?.is_empty() && shelves.verify()?.is_empty());
    assert!(club.apply(&request())?.is_repeat);
    let before = club.read(|tx| tx.end_of(&Feed::new()))?;
    let newcomer = Player { score: Some(1000), bio: "newcomer".into(), ..player(1) };
    club.apply(&Batch::new([Edit::save(&newcomer).if_unchanged(tokens["tag"].parse()?)]))?;
    (200..300).try_for_each(|id| club.save(&player(id)))?;
    shelves.write(|tx| tx.delete::<Book>(1u64))?;
    assert!(club.save(&Player { id: 999, ..player(2) }).is_err(), "the nick is taken");

    assert_eq!(club.changes(Some(&before))?.changes.len(), 101);
    assert!(
        club.load::<Stored<Player>>(("south", 1))?.ok_or("it is lost")?.version
            > tokens["tag"].parse()?
    );
    let found = club.read(|tx| {
        Ok((tx.at_position(Player::BOARD, 0)?, tx.count_hits(Player::WORDS.matching("newcomer"))?))
    })?;
    assert_eq!(found, (Some(newcomer), 1));
    assert!(club.verify()?.is_empty() && shelves.verify()?.is_empty());
    Ok(())
}
