//! Writes the fixtures of a new format: `cargo run -p lodger-tests --example freeze -- FORMAT`.
//!
//! It needs PostgreSQL's programs.

use std::fs::{self, File};
use std::path::Path;

use lodger::{AnyRecord, Database, Edit, Feed, RecordStore, Stored};
use lodger_cluster::names::{Claim, Names};
use lodger_cluster::{Cluster, Work};
use lodger_servers::Postgres;
use lodger_tests::fixtures::{self, CLUB, LIBRARY, Result, Tokens, player};
use lodger_tests::games::{self, Player, Season};
use lodger_tests::{copy_folder, library};

const BOOKS: [(&str, &str); 4] = [
    (
        "Book",
        r#"{"id": 1, "title": "Straße", "year": -44, "author": {"name": "Ann"}, "blurb": "Running far", "barcode": "B1",
        "copies": [{"branch": "north", "count": 2}], "ratings": {"x": 5}, "state": "LENT", "due": "2026-01-31T12:00:00.5Z", "price": -0.5}"#,
    ),
    (
        "Book",
        r#"{"id": 2, "title": "It runs", "tags": ["a", "b"], "barcode": "b2", "length": "90s", "cover": "AAE="}"#,
    ),
    ("Book", r#"{"id": "18446744073709551615", "blurb": "a long run in the rain", "pages": 7}"#),
    ("Film", r#"{"title": "Été", "barcode": "F1", "added": "1969-07-20T20:17:40Z"}"#),
];

fn main() -> Result<()> {
    let out = fixtures::folder(std::env::args().nth(1).ok_or("name the format")?.parse()?);
    // A format that has been frozen stays as it is.
    fs::create_dir(&out)?;
    let (scratch, backup) = (tempfile::tempdir()?, out.join("backup"));
    let db = Database::open(scratch.path().join("database"))?;
    let mut tokens = fill(&db)?;
    let answers =
        fixtures::answers(&|path, schema| RecordStore::open(&db, path, schema), &mut tokens)?;
    fs::write(out.join("answers.txt"), answers)?;
    fs::write(out.join("tokens.json"), serde_json::to_string_pretty(&tokens)? + "\n")?;
    db.backup(File::create(&backup)?)?;
    claim_names(&Names::options().look_alikes(true).open(&db)?)?;
    drop(db);
    keep(scratch.path(), &out, "database")?;

    let cluster = Cluster::local(scratch.path().join("cluster"), 2)?;
    cluster.restore(File::open(&backup)?)?;
    cluster.work(Work::new())?;
    cluster.lookup("email").insert("ada@example.com", cluster.next_id("user")?)?;
    claim_names(&Names::options().look_alikes(true).open_in(&cluster)?)?;
    drop(cluster);
    ["cluster/directory", "cluster/node1", "cluster/node2"]
        .iter()
        .try_for_each(|name| keep(scratch.path(), &out, name))?;

    let server = Postgres::start("");
    Database::open(server.url())?.restore(File::open(&backup)?)?;
    server.run("pg_dump", ["-Fc", "-f", "dump", "-d", &server.url()]);
    Ok(fs::copy(server.folder().join("dump"), out.join("postgres.dump")).map(drop)?)
}

fn fill(db: &Database) -> Result<Tokens> {
    // The club begins elsewhere, so that it has an earlier incarnation.
    let elsewhere = Database::temporary()?;
    let club = RecordStore::open(&elsewhere, CLUB, games::schema())?;
    club.write(|tx| tx.edit(&Edit::save(&Season { year: -1, motto: "old".into() }).at_counter(7)))?;
    (0..150).try_for_each(|id| club.save(&player(id)))?;
    club.save(&Player { league: "west".into(), score: Some(-900), ..player(400) })?;
    let mut tokens = club.read(|tx| {
        let taken = [
            ("store", tx.end_of(&Feed::new())?),
            ("north", tx.changes(&fixtures::north(), None)?.token),
            ("zones", tx.zone_changes(None)?.token),
        ];
        Ok(Tokens::from(taken.map(|(name, token)| (name.into(), token.to_string()))))
    })?;
    elsewhere.move_tenant(CLUB, db)?;

    let club = RecordStore::open(db, CLUB, games::schema())?;
    (90..150).try_for_each(|id| {
        club.save(&Player { bio: format!("Café chess, 京都, word1, edited{id}"), ..player(id) })
    })?;
    db.compact()?;
    // The rest lies in the journal.
    (10..15).try_for_each(|id| {
        club.write(|tx| tx.delete::<Player>((player(id).league, id)).map(drop))
    })?;
    club.delete_zone("west")?;
    club.write(|tx| tx.set_quota(Some(1 << 20)))?;
    club.apply(&fixtures::request())?;
    let first = club.load::<Stored<Player>>(("south", 1))?.ok_or("it is lost")?;
    tokens.insert("tag".into(), first.version.to_string());

    let shelves = RecordStore::open(db, LIBRARY, library::schema())?;
    for (name, json) in BOOKS {
        shelves.save(&AnyRecord::from_json(&library::schema(), name, json)?)?;
    }
    RecordStore::open(db, ["gone"], games::schema())?.save(&player(0))?;
    db.move_tenant(["gone"], &elsewhere)?;
    Ok(tokens)
}

fn claim_names(names: &Names) -> Result<()> {
    assert_eq!(
        [names.claim("Zoë", "1")?, names.claim("paypal", "2")?, names.reserve("admin")?],
        [Claim::Won; 3]
    );
    Ok(())
}

/// Opening a database once more cuts its journal to the length that is used.
fn keep(from: &Path, to: &Path, name: &str) -> Result<()> {
    drop(Database::open(from.join(name))?);
    Ok(copy_folder(&from.join(name), &to.join(name))?)
}
