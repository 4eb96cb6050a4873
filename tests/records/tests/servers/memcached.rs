//! Names cached on three memcached nodes.

use std::sync::Arc;
use std::sync::mpsc;
use std::time::Duration;

use lodger::{Database, ErrorKind};
use lodger_cluster::names::{self, Claim, Names};
use lodger_servers::{Memcached, Proxy};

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
        let writing = Arc::new(scope.spawn(|| {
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

/// Fails, where a test would hang, if `work` never ends.
fn without_hanging<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, outcome) = mpsc::channel();
    std::thread::spawn(move || sender.send(work()));
    outcome.recv_timeout(Duration::from_secs(60)).unwrap()
}

#[track_caller]
fn check_refused(db: &Database, address: String, cause: &str) {
    let options = Names::options().tier(names::Memcached::new([address]));
    let db = db.clone();
    let error = without_hanging(move || options.open(&db)).unwrap_err();
    assert!(error.kind() == ErrorKind::Unavailable && error.to_string().contains(cause), "{error}");
}

#[test]
fn a_node_without_cas_or_one_that_evicts_is_refused_and_the_others_serve() {
    for (flags, cause) in [("-M -C", "without -C"), ("-m 64", "with -M")] {
        let db = Database::temporary().unwrap();
        let nodes = [Memcached::start_with(flags), Memcached::start()];
        check_refused(&db, nodes[0].address(), cause);
        let names = open(&db, &nodes);
        assert_eq!(names.claim("ada", "1").unwrap(), Claim::Won);
        (0..2).for_each(|_| assert_eq!(names.check(&["ada", "grace"]).unwrap(), [false, true]));
    }
}

#[test]
fn a_node_that_comes_back_evicting_never_shows_a_taken_name_as_free() {
    let db = Database::temporary().unwrap();
    let mut nodes = [Memcached::start()];
    let names = open(&db, &nodes);
    assert_eq!(names.claim("ada", "1").unwrap(), Claim::Won);

    nodes[0].restart_with("-m 2 -I 512k -o no_lru_maintainer");
    // The first try only finds that its connection has broken.
    (0..2).for_each(|_| drop(names.catch_up()));
    let filler = |number| format!("set {number:039} 0 0 9 noreply\r\n123456789\r\n");
    nodes[0].ask(&(String::from_iter((0..50_000).map(filler)) + "version"));
    assert_eq!(failure(names.check(&["ada"])), Some(ErrorKind::Unavailable));

    nodes[0].restart();
    names.catch_up().unwrap();
    assert_eq!(names.check(&["ada"]).unwrap(), [false]);
}

#[test]
fn a_node_that_is_full_is_not_believed() {
    let db = Database::temporary().unwrap();
    let nodes = [Memcached::start_with("-M -m 2 -I 512k")];
    let names = open(&db, &nodes);
    let filler = |number| format!("set {number:039} 0 0 9 noreply\r\n123456789\r\n");
    nodes[0].ask(&(String::from_iter((0..50_000).map(filler)) + "version"));
    assert_eq!(names.claim("ada", "1").unwrap(), Claim::Won);
    assert_eq!(failure(names.check(&["ada"])), Some(ErrorKind::Unavailable));
    assert_eq!(failure(names.catch_up()), Some(ErrorKind::Unavailable));
}

/// Keeps the id of the registry that it is given to.
struct Spy(mpsc::Sender<u64>);

impl names::Tier for Spy {
    fn contains(&self, names: &[names::Digest]) -> lodger::Result<Vec<bool>> {
        Ok(vec![true; names.len()])
    }

    fn note(&self, _: names::Digest, _: bool) {}

    fn catch_up(&self, log: &names::Log) -> lodger::Result<()> {
        _ = self.0.send(log.id());
        Ok(())
    }
}

#[test]
fn a_node_whose_lease_never_ends_hangs_nobody() {
    let db = Database::temporary().unwrap();
    let (sender, ids) = mpsc::channel();
    drop(Names::options().tier(Spy(sender)).open(&db).unwrap());
    let node = Memcached::start();
    let lease = format!("set lodger:{:016x}:lease 0 0 0\r\n", ids.recv().unwrap());
    assert_eq!(node.ask(&lease), "STORED");
    check_refused(&db, node.address(), "no progress");
}

#[test]
fn a_node_that_hangs_or_trickles_hangs_nobody() {
    let db = Database::temporary().unwrap();
    let node = Memcached::start();
    let link = Proxy::start(node.port(), Duration::ZERO);
    let address = format!("127.0.0.1:{}", link.port());
    link.throttle(20);
    check_refused(&db, address.clone(), "not answered in time");
    link.vanish(true);
    check_refused(&db, address, "not answered in time");
}
