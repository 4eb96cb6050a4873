//! Majorities for writes, reads and takeovers, and repairs that nobody asks for.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use lodger::{Database, ErrorKind, Result};
use lodger_cluster::unstable::{FaultHooks, with_fault_hooks};
use lodger_cluster::{Cluster, Node, NodeStatus, Reads, Work};
use lodger_tests::games::{self, Player};

use super::{Machines, Process, failure, ids, live, player, set_down, store};

const NODES: [&str; 3] = ["a", "b", "c"];

#[test]
fn a_write_needs_a_majority_and_copies_that_return_are_kept() {
    let (machines, cluster) = Machines::create(Cluster::options(), &NODES);
    let store = store(&cluster, "t");
    store.save(&player(1)).unwrap();
    let nodes = live(&cluster, "t");
    nodes[1..].iter().for_each(|node| machines.kill(node));
    assert_eq!(failure(store.save(&player(2))), Some(ErrorKind::OutcomeUnknown));
    assert_eq!(failure(ids(&store)), Some(ErrorKind::Unavailable));

    machines.revive_all();
    store.save(&player(3)).unwrap();
    assert_eq!((ids(&store).unwrap(), live(&cluster, "t")), ([1, 2, 3].into(), nodes));
}

#[test]
fn nodes_that_are_down_never_make_one_copy_a_majority() {
    let (_, cluster) = Machines::create(Cluster::options(), &NODES);
    store(&cluster, "old").save(&player(1)).unwrap();
    set_down(&cluster, &["a", "b"]);
    drop(cluster.work(Work::new()));
    for tenant in ["old", "new"] {
        assert_eq!(failure(store(&cluster, tenant).save(&player(2))), Some(ErrorKind::Unavailable));
    }
    assert_eq!(ids(&store(&cluster, "old")).unwrap(), [1].into());

    cluster.set_minimum_copies(Some(1)).unwrap();
    store(&cluster, "old").save(&player(2)).unwrap();
    cluster.set_minimum_copies(None).unwrap();
    assert_eq!(failure(store(&cluster, "old").save(&player(3))), Some(ErrorKind::Unavailable));
    cluster.add_node(Node::new("d", "d")).and_then(|()| cluster.work(Work::new())).unwrap();
    store(&cluster, "old").save(&player(3)).unwrap();
}

#[test]
fn a_lone_node_can_be_drained_into_another() {
    let (_, cluster) = Machines::create(Cluster::options(), &["a"]);
    store(&cluster, "t").save(&player(1)).unwrap();
    cluster.add_node(Node::new("b", "b")).unwrap();
    cluster.change_node("a", |node| node.status = NodeStatus::Draining).unwrap();
    cluster.work(Work::new()).unwrap();
    store(&cluster, "t").save(&player(2)).unwrap();
    assert_eq!(live(&cluster, "t"), ["b"]);
}

#[test]
fn a_takeover_needs_a_majority_unless_the_others_are_set_down() {
    let (machines, cluster) = Machines::create(Cluster::options(), &NODES);
    let store = store(&cluster, "t");
    store.save(&player(1)).unwrap();
    let nodes = live(&cluster, "t");
    nodes[..2].iter().for_each(|node| machines.kill(node));
    let error = ids(&store).unwrap_err();
    assert!(error.to_string().contains("needs 2 of its live copies"), "{error}");
    assert_eq!(live(&cluster, "t"), nodes);

    set_down(&cluster, &[&nodes[0], &nodes[1]]);
    assert_eq!((ids(&store).unwrap(), &live(&cluster, "t")[..]), ([1].into(), &nodes[2..]));
}

#[test]
fn a_home_that_was_replaced_unawares_answers_no_read_and_no_failed_write() {
    for kind in ["read", "write of nothing", "failed write"] {
        let (machines, cluster) = Machines::create(Cluster::options(), &NODES);
        let stale = store(&cluster, "t");
        stale.save(&player(1)).unwrap();
        let (process, rival) = machines.join();
        process.cut_off(&live(&cluster, "t")[0]);
        store(&rival, "t").save(&player(2)).unwrap();

        let found = match kind {
            "read" => stale.load::<Player>(("", 2)),
            "write of nothing" => stale.write(|tx| tx.load(("", 2))),
            _ => stale.write(|tx| match tx.load(("", 2))? {
                None => Err(lodger::Error::new(ErrorKind::NotFound, "no such player")),
                found => Ok(found),
            }),
        };
        assert_eq!(found.unwrap(), Some(player(2)), "{kind}");
    }
}

#[test]
fn a_write_that_a_read_has_seen_outlasts_a_takeover() {
    let (machines, cluster) = Machines::create(Cluster::options(), &NODES);
    store(&cluster, "t").save(&player(1)).unwrap();
    let nodes = live(&cluster, "t");
    let (process, writer) = machines.join();
    let cut_off = store(&writer, "t");
    nodes[1..].iter().for_each(|node| process.cut_off(node));
    assert_eq!(failure(cut_off.save(&player(2))), Some(ErrorKind::OutcomeUnknown));

    assert_eq!(ids(&store(&cluster, "t")).unwrap(), [1, 2].into());
    machines.kill(&nodes[0]);
    assert_eq!(ids(&store(&cluster, "t")).unwrap(), [1, 2].into());
}

#[test]
fn a_copy_that_is_removed_at_any_step_of_a_read_hides_no_record() {
    for step in 0.. {
        let (machines, admin) = Machines::create(Cluster::options().copies(2), &["a", "b"]);
        store(&admin, "t").save(&player(1)).unwrap();
        let copy = machines.database(&live(&admin, "t")[1]);
        let (process, cluster) = machines.join();
        let elsewhere = cluster.store_reading(["t"], games::schema(), Reads::Copy).unwrap();
        let remove = move |_: &Process, _: Option<&str>| {
            lodger::unstable::Replica::remove(
                &copy,
                &lodger::TenantPath::new(["t"]),
                lodger::unstable::Epoch(u64::MAX),
            )
            .unwrap();
        };
        *process.planned.lock().unwrap() = Some((step, Box::new(remove)));
        assert_eq!(elsewhere.load(("", 1)).unwrap(), Some(player(1)));
        if process.planned.lock().unwrap().is_some() {
            break;
        }
    }
}

/// Once it is armed, it holds up a step on one node until there is a step on another.
struct Rendezvous {
    process: Process,
    armed: Mutex<Option<[String; 2]>>,
    signal: mpsc::Sender<()>,
    signals: Mutex<mpsc::Receiver<()>>,
}

impl FaultHooks for Rendezvous {
    fn open(&self, location: &str) -> Result<Database> {
        self.process.open(location)
    }

    fn step(&self, node: Option<&str>) -> Result<()> {
        let armed = self.armed.lock().unwrap().clone();
        match armed.as_ref().zip(node) {
            Some(([_, second], node)) if second == node => self.signal.send(()).unwrap(),
            Some(([first, _], node)) if first == node => {
                let signals = self.signals.lock().unwrap();
                signals.recv_timeout(Duration::from_secs(60)).expect("copies are written in turn");
                *self.armed.lock().unwrap() = None;
            }
            _ => {}
        }
        Ok(())
    }

    fn has_clock(&self) -> bool {
        true
    }
}

#[test]
fn a_write_goes_to_its_copies_at_once() {
    let (machines, admin) = Machines::create(Cluster::options(), &NODES);
    let (signal, signals) = mpsc::channel();
    let process = Process { machines, ..Process::default() };
    let fault_hooks =
        Arc::new(Rendezvous { process, armed: None.into(), signal, signals: signals.into() });
    let cluster =
        with_fault_hooks(Cluster::options(), fault_hooks.clone()).repair_in_background(false);
    let store = store(&cluster.open("directory").unwrap(), "t");
    store.save(&player(1)).unwrap();
    *fault_hooks.armed.lock().unwrap() = live(&admin, "t").split_off(1).try_into().ok();
    store.save(&player(2)).unwrap();
    assert!(fault_hooks.armed.lock().unwrap().is_none());
}

#[test]
fn an_open_cluster_repairs_by_itself_and_leaves_other_work_alone() {
    let (machines, admin) = Machines::create(Cluster::options(), &["a", "b", "c", "d", "e"]);
    ["failing", "moving"].iter().for_each(|it| store(&admin, it).save(&player(1)).unwrap());
    let (failing, moving) = (live(&admin, "failing"), live(&admin, "moving"));
    admin.work(Work::new()).unwrap();
    admin.move_tenant(["moving"], &moving[1]).unwrap();
    machines.kill(&failing[1]);
    store(&admin, "failing").save(&player(2)).unwrap();
    assert_eq!(live(&admin, "failing").len(), 2);

    *machines.has_clocks.lock().unwrap() = true;
    let open = machines.join();
    let pause = || std::thread::sleep(Duration::from_millis(20));
    assert!((0..3000).any(|_| admin.waiting_jobs().unwrap() == 1 || (pause(), false).1));
    drop(open);
    assert_eq!((live(&admin, "failing").len(), live(&admin, "moving")), (3, moving));
    assert_eq!(admin.verify(["failing"]).unwrap(), []);
}
