//! The registry of names.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use lodger::{ErrorKind, RecordStore};
use lodger_cluster::Cluster;
use lodger_cluster::names::{Claim, Names};
use lodger_tests::games::{self, Season};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Owned(u8),
    Held(u8),
    Reserved,
}

#[test]
fn a_split_registry_and_its_caches_follow_a_naive_model() {
    for (seed, hold) in [(1, Duration::ZERO), (2, Duration::MAX)] {
        let folder = tempfile::tempdir().unwrap();
        let options = Cluster::options()
            .databases(lodger::Database::options().durability(lodger::Durability::Relaxed));
        let cluster = options
            .split_over([folder.path().join("b").to_str().unwrap()])
            .create(folder.path().join("a"))
            .unwrap();
        let [names, other] =
            [(); 2].map(|()| Names::options().hold(hold).open_in(&cluster).unwrap());
        names.pause_jobs(true);
        let (mut rng, mut model) = (Rng::with_seed(seed), BTreeMap::<u8, State>::new());
        for _ in 0..1500 {
            let (a, b, who) = (rng.u8(..12), rng.u8(..12), rng.u8(..3));
            let ([first, second], owner) = (
                [a, b].map(|it| format!("{}{it}", ["n", "N", "ｎ"][rng.usize(..3)])),
                who.to_string(),
            );
            let verdict = |model: &BTreeMap<u8, State>, name| match model.get(&name) {
                Some(State::Owned(other)) if *other != who => Claim::Taken,
                Some(State::Held(other)) if *other != who => Claim::Held,
                Some(State::Reserved) => Claim::Reserved,
                _ => Claim::Won,
            };
            let release = |model: &mut BTreeMap<u8, State>| {
                _ = if hold.is_zero() {
                    model.remove(&a)
                } else {
                    model.insert(a, State::Held(who))
                }
            };
            let has =
                |model: &BTreeMap<u8, State>, name| model.get(&name) == Some(&State::Owned(who));
            match rng.u8(..10) {
                0..3 => {
                    let claim = verdict(&model, a);
                    assert_eq!(names.claim(&first, &owner).unwrap(), claim);
                    model.extend((claim == Claim::Won).then_some((a, State::Owned(who))));
                }
                3..5 => {
                    assert_eq!(names.release(&first, &owner).unwrap(), has(&model, a));
                    has(&model, a).then(|| release(&mut model));
                }
                5..8 => {
                    let expected = (has(&model, a) || has(&model, b)).then(|| verdict(&model, b));
                    assert_eq!(names.rename(&first, &second, &owner).ok(), expected);
                    if has(&model, a) && expected == Some(Claim::Won) {
                        release(&mut model);
                        model.insert(b, State::Owned(who));
                    }
                }
                8 => assert_eq!(
                    names.reserve(&first).unwrap() == Claim::Won,
                    *model.entry(a).or_insert(State::Reserved) == State::Reserved
                ),
                _ => {
                    let is_freed = matches!(model.get(&a), Some(State::Held(_) | State::Reserved));
                    assert_eq!(names.unreserve(&first).unwrap(), is_freed);
                    is_freed.then(|| model.remove(&a));
                }
            }
            let (all, free) = (
                Vec::from_iter((0..12).map(|it| format!("n{it}"))),
                Vec::from_iter((0..12).map(|it| !model.contains_key(&it))),
            );
            other.catch_up().unwrap();
            assert_eq!([names.check(&all).unwrap(), other.check(&all).unwrap()], [&free[..]; 2]);
            assert_eq!(
                names.names_of(&owner).unwrap().len(),
                (0..12).filter(|&it| has(&model, it)).count()
            );
        }
    }
}

#[test]
fn exactly_one_contender_wins_and_the_meter_counts_the_claims() {
    let db = crate::database();
    let processes = [(); 2].map(|()| Names::open(&db).unwrap());
    let mut meter = processes[0].meter().unwrap();
    let contend = |who: usize| {
        (0..100)
            .filter(|it| {
                processes[who % 2].claim(&format!("n{it}"), &who.to_string()).unwrap() == Claim::Won
            })
            .count()
    };
    let wins = thread::scope(|scope| {
        [0, 1, 2, 3, 4, 5].map(|who| scope.spawn(move || contend(who))).map(|it| it.join().unwrap())
    });
    assert_eq!(
        wins,
        [0, 1, 2, 3, 4, 5].map(|who| processes[0].names_of(&who.to_string()).unwrap().len())
    );
    let (first, second) = (meter.read().unwrap(), meter.read().unwrap());
    assert_eq!((wins.iter().sum(), first.claimed, first.claims, second.claims), (100, 100, 100, 0));
}

#[test]
fn checks_never_read_the_database_and_a_lost_claim_mends_the_cache() {
    let db = crate::database();
    let [here, there] =
        [(); 2].map(|()| Names::options().open(&db).inspect(|it| it.pause_jobs(true)).unwrap());
    assert_eq!(there.claim("ada", "1").unwrap(), Claim::Won);
    let before = db.stats().usage.requests;
    assert_eq!(
        (here.check(&["ada"]).unwrap(), here.suggest("Ada", 30).unwrap().len()),
        (vec![true], 30)
    );
    assert_eq!(db.stats().usage.requests, before);
    assert_eq!(
        (here.claim("ada", "2").unwrap(), here.check(&["ada"]).unwrap()),
        (Claim::Taken, vec![false])
    );

    assert_eq!(there.claim("grace", "1").unwrap(), Claim::Won);
    here.pause_jobs(false);
    assert!((0..6000).any(|_| {
        (thread::sleep(Duration::from_millis(10)), !here.check(&["grace"]).unwrap()[0]).1
    }));
}

#[test]
fn a_claim_commits_with_the_users_first_record_or_not_at_all() {
    let db = crate::database();
    let (names, store) =
        (Names::open(&db).unwrap(), RecordStore::open(&db, ["user"], games::schema()).unwrap());
    let sign_up = |name: &str| {
        db.transact(|tx| {
            names
                .claim_in(tx, name, "user")
                .and_then(|_| tx.store(&store)?.insert(&Season::default()))
        })
    };
    sign_up("first").unwrap();
    assert_eq!(sign_up("second").unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(names.names_of("user").unwrap(), ["first"]);
}

#[test]
fn holds_end_levers_work_and_look_alikes_are_fixed_at_creation() {
    let db = crate::database();
    let names =
        Names::options().look_alikes(true).hold(Duration::from_millis(1)).open(&db).unwrap();
    assert_eq!(
        [("paypal", "1"), ("paypa1", "2")].map(|(name, who)| names.claim(name, who).unwrap()),
        [Claim::Won, Claim::Taken]
    );
    assert!(names.release("paypal", "1").unwrap());
    thread::sleep(Duration::from_millis(5));
    names.clean_up().unwrap();
    assert_eq!(names.check(&["paypal"]).unwrap(), [true]);
    assert!(Names::options().look_alikes(false).open(&db).is_err());

    names.limit_claims(0);
    names.allow_suggestions(false);
    assert_eq!(names.claim("ada", "1").unwrap_err().kind(), ErrorKind::Unavailable);
    assert!(names.suggest("Ada Lovelace", 5).unwrap().is_empty());
    names.limit_claims(1);
    assert_eq!(names.claim("ada", "1").unwrap(), Claim::Won);
}
