//! One of several processes that write to a database until their standard input closes.
//!
//! Each tenant has a log: season 0 holds its length, and every other season one entry. For each try
//! at appending to some logs, this prints its id, its outcome, when it began and ended, and each
//! tenant with the place that the entry got there. In between it saves and deletes players.

use std::time::SystemTime;

use fastrand::Rng;
use lodger::{Database, ErrorKind, RecordStore, Result, Writer};
use lodger_tests::games::{self, Player, Season};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, url, name] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: lodger-test-writer URL NUMBER".into());
    };
    let (db, mut rng) = (Database::open(url)?, Rng::with_seed(name.parse()?));
    let open = |tenant: &str| RecordStore::open(&db, [tenant], games::schema());
    let stores = [open("north")?, open("south")?, open(name)?];
    let input = std::thread::spawn(|| std::io::stdin().lines().count());
    for step in (0u64..).take_while(|_| !input.is_finished()) {
        let (id, began, count) = (format!("{name}.{step}"), now(), rng.usize(1..=2));
        let chosen = rng.choose_multiple(&stores, count);
        let appended = db.transact(|tx| {
            let place = |store: &&RecordStore| {
                Ok(format!("{}={}", store.path(), append(&mut tx.store(store)?, &id)?))
            };
            chosen.iter().map(place).collect::<Result<Vec<String>>>()
        });
        let outcome =
            appended.as_ref().map_or_else(|it| format!("{:?}", it.kind()), |_| "Ok".into());
        println!("{id} {outcome} {began} {} {}", now(), appended.unwrap_or_default().join(" "));

        let (player, store, deletes) =
            (player(&mut rng), &stores[rng.usize(..3)], rng.u8(..5) == 0);
        let played = store.write(|tx| match deletes {
            true => tx.delete::<Player>((&player.league, player.id)).map(drop),
            false => tx.save(&player),
        });
        if let Err(error) = played {
            use ErrorKind::{OutcomeUnknown, Unavailable, UniqueViolation};
            if !matches!(error.kind(), UniqueViolation | Unavailable | OutcomeUnknown) {
                return Err(error.into());
            }
        }
    }
    Ok(())
}

fn append(tx: &mut Writer<'_>, id: &str) -> Result<i64> {
    let length = tx.load::<Season>(0)?.and_then(|season| season.motto.parse().ok());
    let place = length.unwrap_or(0) + 1;
    tx.save(&Season { year: 0, motto: place.to_string() })?;
    tx.save(&Season { year: place, motto: id.to_owned() }).map(|()| place)
}

fn player(rng: &mut Rng) -> Player {
    Player {
        league: ["", "a", "b"][rng.usize(..3)].to_owned(),
        id: rng.u32(..100),
        nick: rng.bool().then(|| rng.u8(..).to_string()),
        badges: vec![rng.u8(..5).to_string()],
        score: Some(rng.i64(-50..50)),
        level: rng.u32(..5),
        laps: vec![rng.u64(..100)],
        bio: format!("plays word{} and word{}", rng.u8(..20), rng.u8(..)),
    }
}

fn now() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros()
}
