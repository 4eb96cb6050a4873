//! A store in a cluster is a store like any other, and its copies stay exact.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use lodger::{Batch, Build, Edit, Error, ErrorKind, Feed, RecordStore, unstable};
use lodger_cluster::{Cluster, CopyStatus, Node, NodeStatus, Reads, Work};
use lodger_tests::games::{self, Player};

use super::{Machines, failure, live, player, set_down, store};

fn players(ids: std::ops::Range<u32>) -> Vec<Player> {
    ids.map(player).collect()
}

#[test]
fn a_large_copy_is_made_under_writes_and_resumes_where_it_was_cut_off() {
    let (_, cluster) = Machines::create(Cluster::options(), &["a"]);
    let store = store(&cluster, "t");
    store.write(|tx| tx.save_all(&players(0..3000))).unwrap();
    cluster.add_node(Node::new("b", "b")).and_then(|()| cluster.repair()).unwrap();

    let (mut round, mut copied) = (0, 0);
    let mut meddle = |bytes: u64| {
        (round, copied) = (round + 1, bytes);
        store
            .write(|tx| {
                tx.delete::<Player>(("", round * 97)).and_then(|_| tx.save(&player(5000 + round)))
            })
            .map(|()| round)
    };
    let stop =
        |round| if round == 6 { Err(Error::new(ErrorKind::Cancelled, "stop")) } else { Ok(()) };
    let cut_off = cluster.work(Work::new().on_progress(|done| meddle(done.bytes).and_then(stop)));
    assert_eq!(failure(cut_off), Some(ErrorKind::Cancelled));
    assert_eq!(cluster.locate(["t"]).unwrap().copies[1].status, CopyStatus::Copying);
    let rest = cluster.work(Work::new().on_progress(|_| meddle(0).map(drop))).unwrap();
    assert_eq!((live(&cluster, "t").len(), cluster.verify(["t"]).unwrap()), (2, vec![]));

    cluster.add_node(Node::new("c", "c")).and_then(|()| cluster.repair()).unwrap();
    let whole = cluster.work(Work::new()).unwrap();
    assert!(rest.bytes < whole.bytes * 9 / 10, "{rest:?} after {copied}, and {whole:?}");
}

#[test]
fn writers_in_several_processes_go_on_through_moves() {
    let (machines, cluster) = Machines::create(Cluster::options().copies(2), &["a", "b", "c"]);
    *machines.has_clocks.lock().unwrap() = true;
    store(&cluster, "t").save(&player(0)).unwrap();
    let stop = AtomicBool::new(false);
    let write = |first: u32| {
        let store = store(&machines.join().1, "t");
        let ids = (first..).take_while(|id| *id < first + 20 || !stop.load(Relaxed));
        ids.map(|id| store.save(&player(id)).map(|()| id)).collect::<Result<Vec<u32>, _>>()
    };
    let saved = thread::scope(|scope| {
        let writers = [1_000_000, 2_000_000].map(|first| scope.spawn(move || write(first)));
        let moved = ["a", "b", "c", "a", "b", "c"].iter().try_for_each(|node| {
            cluster.move_tenant(["t"], node).and_then(|()| cluster.work(Work::new())).map(drop)
        });
        stop.store(true, Relaxed);
        moved.unwrap();
        writers.map(|writer| writer.join().unwrap().unwrap()).concat()
    });
    let found =
        store(&cluster, "t").read(|tx| tx.load_many::<Player>(saved.iter().map(|&id| ("", id))));
    assert!(!saved.is_empty() && found.unwrap().iter().all(Option::is_some));
    assert_eq!(cluster.verify(["t"]).unwrap(), []);
}

#[test]
fn builds_zones_quotas_and_maintenance_reach_every_copy() {
    let (machines, cluster) = Machines::create(Cluster::options(), &["a", "b", "c"]);
    let store = store(&cluster, "t");
    store.write(|tx| tx.save_all(&players(0..5000))).unwrap();
    store.build(Build::afresh("by_level")).unwrap();
    store.write(|tx| tx.disable_index("board").and_then(|()| tx.set_quota(Some(1 << 30)))).unwrap();
    store.save(&Player { league: "x".into(), ..player(9000) }).unwrap();
    store.delete_zone("x").unwrap();
    let token = store.read(|tx| tx.changes(&Feed::new().limit(9000), None)).unwrap().token;

    machines.kill(&live(&cluster, "t")[0]);
    assert_eq!(
        store.read(|tx| Ok((tx.quota(), tx.count(Player::BY_LEVEL)?))).unwrap(),
        (Some(1 << 30), 5000)
    );
    store.save(&player(7)).unwrap();
    assert_eq!(store.changes(Some(&token)).unwrap().changes.len(), 1);
    machines.revive_all();
    cluster.maintain().and_then(|_| cluster.work(Work::new())).unwrap();
    assert_eq!((live(&cluster, "t").len(), cluster.verify(["t"]).unwrap()), (3, vec![]));
}

#[test]
fn a_copy_that_differs_is_found_and_replaced() {
    let (machines, cluster) = Machines::create(Cluster::options(), &["a", "b"]);
    store(&cluster, "t").save(&player(1)).unwrap();
    let copy = live(&cluster, "t").remove(1);
    let stray = lodger::kv::tuple::pack((1, -99));
    unstable::keys_of(&machines.database(&copy)).transact(|tx| tx.set(&stray, "")).unwrap();
    let problems = cluster.verify(["t"]).unwrap();
    assert!(
        matches!(&problems[..], [it] if it.node == copy && it.message.contains("differs")),
        "{problems:?}"
    );
    assert_eq!(cluster.repair_tenant(["t"]).unwrap(), []);
    assert_eq!(cluster.work(Work::new()).unwrap().copies, 1);
    assert_eq!(cluster.verify(["t"]).unwrap(), []);
}

#[test]
fn writes_stop_below_the_minimum_of_copies_and_reads_go_on() {
    let (machines, cluster) =
        Machines::create(Cluster::options().minimum_copies(2), &["a", "b", "c"]);
    let store = store(&cluster, "t");
    store.save(&player(1)).unwrap();
    let nodes = live(&cluster, "t");
    machines.kill(&nodes[2]);
    store.save(&player(2)).unwrap();
    assert_eq!(cluster.locate(["t"]).unwrap().copies[2].status, CopyStatus::Error);
    machines.kill(&nodes[1]);
    assert_eq!(failure(store.save(&player(3))), Some(ErrorKind::OutcomeUnknown));
    cluster.change_node(&nodes[1], |node| node.status = NodeStatus::Down).unwrap();
    assert_eq!(failure(store.save(&player(4))), Some(ErrorKind::Unavailable));
    assert_eq!(store.query(Player::query()).unwrap().items.len(), 3);
}

#[test]
fn a_repeated_batch_returns_only_once_the_copies_have_it() {
    let (machines, cluster) = Machines::create(Cluster::options(), &["a", "b"]);
    let (store, batch) =
        (store(&cluster, "t"), Batch::new([Edit::save(&player(2))]).request_id("once"));
    store.save(&player(1)).unwrap();
    let nodes = live(&cluster, "t");
    machines.kill(&nodes[1]);
    assert_eq!(
        [(); 2].map(|()| failure(store.apply(&batch))),
        [Some(ErrorKind::OutcomeUnknown); 2]
    );
    machines.revive_all();
    assert!(store.apply(&batch).unwrap().is_repeat);
    machines.kill(&nodes[0]);
    set_down(&cluster, &[&nodes[0]]);
    assert_eq!(store.load(("", 2)).unwrap(), Some(player(2)));
}

#[test]
fn a_warm_open_reads_nothing_from_the_directory_and_reads_can_use_a_copy() {
    let (machines, cluster) = Machines::create(Cluster::options(), &["a", "b"]);
    assert_eq!(store(&cluster, "t").load::<Player>(("", 1)).unwrap(), None);
    assert_eq!(cluster.tenants().count(), 0);
    store(&cluster, "t").save(&player(1)).unwrap();
    let requests = |name: &str| machines.database(name).stats().usage.requests;
    let (before, home) = (requests("directory"), live(&cluster, "t").remove(0));
    store(&cluster, "t").save(&player(2)).unwrap();
    assert_eq!(requests("directory"), before + 1, "only our own question");

    let elsewhere = cluster.store_reading(["t"], games::schema(), Reads::Copy).unwrap();
    let before = requests(&home);
    assert_eq!(elsewhere.load(("", 2)).unwrap(), Some(player(2)));
    assert_eq!(requests(&home), before);
    let together = cluster.directory().transact(|tx| tx.store(&elsewhere).map(drop));
    assert_eq!(failure(together), Some(ErrorKind::InvalidArgument));
    let directly = RecordStore::open(&machines.database(&home), ["t"], games::schema()).unwrap();
    assert_eq!(failure(directly.save(&player(3))), Some(ErrorKind::Moved));
}

#[test]
fn a_wait_for_changes_ends_with_the_tenants_first_write() {
    let (machines, cluster) = Machines::create(Cluster::options(), &["a"]);
    thread::scope(|scope| {
        let waiter = scope.spawn(|| {
            store(&cluster, "t").wait_for_changes(&Feed::new(), None, Duration::from_secs(60))
        });
        store(&machines.join().1, "t").save(&player(1)).unwrap();
        assert_eq!(waiter.join().unwrap().unwrap().changes.len(), 1);
    });
}
