//! Seeded random saves, updates, deletes, aborts and reopens over several tenants. Every index must
//! agree with a naive model, inside transactions and after them.

mod checks;
mod naive;

use fastrand::Rng;
use lodger::{Database, Durability, Error, ErrorKind, RecordStore, Writer};
use lodger_tests::games::{self, Player};
use naive::{Device, Tenant};

const LEAGUES: [&str; 3] = ["", "north", "north\0east"];
const WORDS: [&str; 8] = ["quick", "quiet", "red", "fox", "den", "dentist", "over", "moon"];

fn player(rng: &mut Rng) -> Player {
    let words = |rng: &mut Rng, most| {
        (0..rng.usize(..=most)).map(|_| WORDS[rng.usize(..8)].to_owned()).collect::<Vec<_>>()
    };
    let extreme = [i64::MIN, i64::MAX][rng.usize(..2)];
    Player {
        league: LEAGUES[rng.usize(..3)].into(),
        id: rng.u32(..90),
        nick: rng.bool().then(|| format!("n{}", rng.u32(..300))),
        badges: words(rng, 2),
        score: (rng.u8(..8) > 0)
            .then(|| if rng.u8(..40) == 0 { extreme } else { rng.i64(-20..20) }),
        level: rng.u32(..6),
        laps: (0..rng.usize(..4))
            .map(|_| if rng.u8(..40) == 0 { u64::MAX } else { rng.u64(..30) })
            .collect(),
        bio: words(rng, 6).join(" "),
    }
}

fn write_something(rng: &mut Rng, tx: &mut Writer<'_>, tenant: &mut Tenant) {
    let mut new = player(rng);
    let key = (new.league.clone(), new.id);
    let old = tenant.players.get(&key).cloned();
    if let Some(old) = old.clone().filter(|_| rng.bool()) {
        // Most edits leave most indexes alone.
        new = if rng.bool() {
            Player { bio: new.bio, ..old }
        } else {
            Player { score: new.score, ..old }
        };
    }
    let (outcome, refusal) = match rng.u8(..10) {
        0..=2 => {
            assert_eq!(tx.delete::<Player>((&key.0, key.1)).unwrap(), old.is_some());
            tenant.players.remove(&key);
            return;
        }
        3 => (tx.insert(&new), old.map(|_| ErrorKind::AlreadyExists)),
        4 => (tx.update(&new), old.is_none().then_some(ErrorKind::NotFound)),
        _ => (tx.save(&new), None),
    };
    let refusal = refusal.or(tenant.nick_is_taken(&new).then_some(ErrorKind::UniqueViolation));
    assert_eq!(outcome.err().map(|error| error.kind()), refusal);
    if refusal.is_none() {
        tenant.save(new);
    }
}

fn run(seed: u64) {
    fastrand::seed(seed);
    let mut rng = Rng::with_seed(seed);
    let folder = tempfile::tempdir().unwrap();
    let location = crate::location(&folder);
    let paths: [&[&str]; 3] = [&["a"], &["a", "b"], &["a\0b"]];
    let mut tenants: [Tenant; 3] = Default::default();
    let mut devices: [(Device, Device); 3] =
        std::array::from_fn(|_| (Device::new(None), Device::new(Some("north"))));

    for _reopening in 0..4 {
        let db = Database::options().durability(Durability::Relaxed).open(&location).unwrap();
        let stores = paths.map(|path| RecordStore::open(&db, path, games::schema()).unwrap());
        for _ in 0..40 {
            // On a server, a handle that is out of date would fail an attempt, which we don't repeat.
            stores.iter().for_each(|store| store.read(|_| Ok(())).unwrap());
            let (mut drafts, aborts) = (tenants.clone(), rng.u8(..5) == 0);
            let outcome = db.transact(|tx| {
                for _ in 0..rng.usize(1..4) {
                    let at = rng.usize(..3);
                    let mut tx = tx.store(&stores[at])?;
                    (0..rng.usize(..20))
                        .for_each(|_| write_something(&mut rng, &mut tx, &mut drafts[at]));
                    if rng.u8(..8) == 0 {
                        checks::all(&mut rng, &tx, &drafts[at]);
                        devices[at].0.clone().catch_up(&mut rng, &tx, &drafts[at]);
                    }
                }
                if aborts { Err(Error::new(ErrorKind::InvalidArgument, "abort")) } else { Ok(()) }
            });
            assert_eq!(outcome.is_err(), aborts);
            if !aborts {
                tenants = drafts;
            }

            let at = rng.usize(..3);
            if rng.u8(..80) == 0 {
                db.delete_tenant(paths[at]).unwrap();
                (tenants[at], devices[at]) =
                    (Tenant::default(), (Device::new(None), Device::new(Some("north"))));
            }
            // Devices stop in the middle of the feed, and go on after more has changed.
            let (whole, zone) = &mut devices[at];
            stores[at].read(|tx| Ok((whole.pull(&mut rng, tx), zone.pull(&mut rng, tx)))).unwrap();
        }
        db.maintain().unwrap();
        for ((store, tenant), (whole, zone)) in stores.iter().zip(&tenants).zip(&mut devices) {
            let check = |tx: &lodger::Reader<'_>| {
                checks::all(&mut rng, tx, tenant);
                whole.catch_up(&mut rng, tx, tenant);
                zone.catch_up(&mut rng, tx, tenant);
                Ok(())
            };
            store.read(check).unwrap();
            assert_eq!(store.verify().unwrap(), []);
        }
    }
}

#[test]
fn every_index_agrees_with_a_naive_model() {
    crate::seeds(6).for_each(run);
}
