//! Names cached on three memcached nodes.

use lodger::{Database, ErrorKind};
use lodger_cluster::names::{self, Claim, Names};
use lodger_servers::Memcached;

use crate::failure;

fn open(db: &Database, nodes: &[Memcached]) -> Names {
    let tier = names::Memcached::new(nodes.iter().map(Memcached::address));
    Names::options()
        .hold(Default::default())
        .tier(tier)
        .open(db)
        .inspect(|names| names.pause_jobs(true))
        .unwrap()
}

#[test]
fn a_restarted_node_is_not_believed_until_the_log_has_refilled_it() {
    let (db, mut nodes) = (Database::temporary().unwrap(), [(); 3].map(|()| Memcached::start()));
    let (names, all) = (open(&db, &nodes), Vec::from_iter((0..2500).map(|it| format!("n{it}"))));
    all.iter().for_each(|name| assert_eq!(names.claim(name, "1").unwrap(), Claim::Won));
    let only_first = open(&db, &nodes[..1]);

    nodes[0].restart();
    nodes[1].kill();
    assert_eq!(failure(only_first.check(&["n1"])), Some(ErrorKind::Unavailable));
    assert!(names.release("n0", "1").unwrap());
    let free = |names: &Names| {
        Vec::from_iter(
            names.check(&all).unwrap().iter().enumerate().filter(|(_, it)| **it).map(|(at, _)| at),
        )
    };
    (0..3).for_each(|_| assert_eq!(free(&names), [0]));
    names.catch_up().unwrap();
    nodes[2].kill();
    (0..3).for_each(|_| assert_eq!(free(&names), [0]));
}

#[test]
fn a_miss_is_confirmed_and_a_lost_claim_mends_every_node() {
    let (db, nodes) = (Database::temporary().unwrap(), [(); 3].map(|()| Memcached::start()));
    let (names, singles) = (open(&db, &nodes), [0, 1, 2].map(|at| open(&db, &nodes[at..=at])));
    let held = || singles.each_ref().map(|names| !names.check(&["ada"]).unwrap()[0]);
    assert_eq!(open(&db, &nodes[1..]).claim("ada", "1").unwrap(), Claim::Won);
    assert_eq!(held(), [false, true, true]);
    (0..3).for_each(|_| assert_eq!(names.check(&["ada", "grace"]).unwrap(), [false, true]));
    assert_eq!((names.claim("ada", "2").unwrap(), held()), (Claim::Taken, [true; 3]));
}

#[test]
fn a_process_that_has_missed_a_rebuild_erases_no_name() {
    let (db, nodes) = (Database::temporary().unwrap(), [Memcached::start()]);
    let names = open(&db, &nodes);
    assert_eq!(names.claim("ada", "1").unwrap(), Claim::Won);
    let afresh = names::Memcached::new([nodes[0].address()]).afresh();
    drop(Names::options().tier(afresh).open(&db).unwrap());
    assert_eq!(names.claim("ada", "2").unwrap(), Claim::Taken);
    assert_eq!(names.check(&["ada"]).unwrap(), [false]);
}

#[test]
fn many_followers_leave_a_node_as_the_database_is() {
    let (db, nodes) = (Database::temporary().unwrap(), [Memcached::start()]);
    let writer = Names::options().hold(Default::default()).without_cache().open(&db).unwrap();
    let (followers, all) =
        ([(); 3].map(|()| open(&db, &nodes)), Vec::from_iter((0..300).map(|it| format!("n{it}"))));
    std::thread::scope(|scope| {
        let writing = std::sync::Arc::new(scope.spawn(|| {
            for (number, name) in all.iter().enumerate() {
                assert_eq!(writer.claim(name, "1").unwrap(), Claim::Won);
                assert!(number % 2 == 0 || writer.release(name, "1").unwrap());
            }
        }));
        for follower in &followers {
            let writing = writing.clone();
            scope.spawn(move || {
                while !writing.is_finished() {
                    follower.catch_up().unwrap();
                }
            });
        }
    });
    followers[0].catch_up().unwrap();
    assert_eq!(followers[1].check(&all).unwrap(), writer.check(&all).unwrap());
}
