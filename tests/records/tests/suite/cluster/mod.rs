//! Clusters, with several processes played by several handles on the same databases.

mod directory;
mod quorum;
mod simulation;
mod stores;
mod transfer;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use lodger::{Database, Error, ErrorKind, RecordStore, Result};
use lodger_cluster::unstable::{FaultHooks, with_fault_hooks};
use lodger_cluster::{Cluster, CopyStatus, Node, NodeStatus, Options};
use lodger_tests::games::{self, Player};

#[derive(Default)]
struct Machines {
    databases: Mutex<BTreeMap<String, Database>>,
    dead: Mutex<BTreeSet<String>>,
    has_clocks: Mutex<bool>,
}

type Event = Box<dyn FnOnce(&Process, Option<&str>) + Send>;

/// One client, which can crash, lose sight of nodes, or be interrupted at a step of its work.
#[derive(Default)]
struct Process {
    machines: Arc<Machines>,
    has_crashed: Mutex<bool>,
    cut_off_from: Mutex<BTreeSet<String>>,
    /// The steps until the event.
    planned: Mutex<Option<(usize, Event)>>,
}

impl FaultHooks for Process {
    fn open(&self, location: &str) -> Result<Database> {
        Ok(self
            .machines
            .databases
            .lock()
            .unwrap()
            .entry(location.into())
            .or_insert_with(crate::database)
            .clone())
    }

    fn has_clock(&self) -> bool {
        *self.machines.has_clocks.lock().unwrap()
    }

    fn step(&self, node: Option<&str>) -> Result<()> {
        let mut planned = self.planned.lock().unwrap();
        let due =
            planned.take_if(|(steps, _)| std::mem::replace(steps, steps.saturating_sub(1)) == 0);
        drop(planned);
        due.into_iter().for_each(|(_, event)| event(self, node));
        let is_lost = |nodes: &Mutex<BTreeSet<String>>| {
            node.is_some_and(|node| nodes.lock().unwrap().contains(node))
        };
        if *self.has_crashed.lock().unwrap()
            || is_lost(&self.cut_off_from)
            || is_lost(&self.machines.dead)
        {
            return Err(Error::new(ErrorKind::Unavailable, format!("no answer from {node:?}")));
        }
        Ok(())
    }
}

impl Process {
    fn cut_off(&self, node: &str) {
        self.cut_off_from.lock().unwrap().insert(node.to_owned());
    }
}

impl Machines {
    fn create(options: Options, nodes: &[&str]) -> (Arc<Self>, Cluster) {
        let process = Arc::<Process>::default();
        let cluster = with_fault_hooks(options, process.clone()).create("directory").unwrap();
        nodes.iter().for_each(|name| cluster.add_node(Node::new(*name, *name)).unwrap());
        (Arc::clone(&process.machines), cluster)
    }

    fn join(self: &Arc<Self>) -> (Arc<Process>, Cluster) {
        let process = Arc::new(Process { machines: Arc::clone(self), ..Process::default() });
        (
            Arc::clone(&process),
            with_fault_hooks(Cluster::options(), process).open("directory").unwrap(),
        )
    }

    fn database(&self, name: &str) -> Database {
        self.databases.lock().unwrap()[name].clone()
    }

    fn revive_all(&self) {
        self.dead.lock().unwrap().clear();
    }

    fn kill(&self, node: &str) {
        self.dead.lock().unwrap().insert(node.to_owned());
    }
}

fn store(cluster: &Cluster, tenant: &str) -> RecordStore {
    cluster.store([tenant], games::schema()).unwrap()
}

fn player(id: u32) -> Player {
    let (nick, bio) = (Some(format!("nick{id}")), format!("plays word{id}"));
    Player { id, nick, score: Some(id.into()), level: id % 5, bio, ..Player::default() }
}

fn ids(store: &RecordStore) -> Result<BTreeSet<u32>> {
    Ok(store.query(Player::query())?.into_iter().map(|player| player.id).collect())
}

fn set_down(cluster: &Cluster, nodes: &[&str]) {
    for node in nodes {
        cluster.change_node(node, |node| node.status = NodeStatus::Down).unwrap();
    }
}

fn live(cluster: &Cluster, tenant: &str) -> Vec<String> {
    let copies = cluster.locate([tenant]).unwrap().copies.into_iter();
    copies.filter(|copy| copy.status == CopyStatus::Live).map(|copy| copy.node).collect()
}

fn failure<T>(result: Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}
