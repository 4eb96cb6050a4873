//! Every protocol, with every mishap at every one of its steps.
//!
//! A trial has a tenant of its own. One process runs the protocol, and at the chosen step it crashes,
//! or a node dies or is cut off from it, or another process takes the tenant over. A third keeps its
//! old route throughout. The seed decides the rest: the nodes, and what happens afterwards.
//!
//! A write that returns must be on a majority of the nodes. A read must show every write that had
//! returned before it began, and all that it shows must be there in the end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use lodger::unstable::Replica;
use lodger::{ErrorKind, RecordStore, Result, SyncToken, TenantPath};
use lodger_cluster::{Cluster, NodeStatus, Work};
use lodger_tests::games::{self, Season};

use super::{Machines, Process, ids, live, player, store};

const NODES: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Protocol {
    Create,
    Write,
    WriteWithoutACopy,
    Read,
    Takeover,
    Repair,
    Move,
    Drain,
    Delete,
}

#[derive(Clone, Copy, Debug)]
enum Mishap {
    Crash,
    NodeDies,
    NodeIsCutOff,
    RivalWrites,
    RivalTakesOver,
    /// And then another takes over without the home.
    RivalReads,
    TwoNodesDie,
}

/// What clients have been told about a tenant. Each write adds a player and raises a count.
#[derive(Default)]
struct Ledger {
    issued: u32,
    acknowledged: BTreeSet<u32>,
    in_doubt: BTreeSet<u32>,
    shown: BTreeSet<u32>,
    is_being_deleted: bool,
}

#[derive(Clone)]
struct Trial {
    machines: Arc<Machines>,
    tenant: String,
    ledger: Arc<Mutex<Ledger>>,
}

#[derive(Default)]
struct Device {
    keys: BTreeMap<String, lodger::Version>,
    token: Option<SyncToken>,
}

impl Device {
    fn pull(&mut self, store: &RecordStore) -> Result<()> {
        let batch = match store.changes(self.token.as_ref()) {
            Err(error) if error.kind() == ErrorKind::TokenExpired => {
                *self = Self::default();
                store.changes(None)?
            }
            batch => batch?,
        };
        self.keys
            .extend(batch.changes.iter().map(|change| (change.key.to_string(), change.version)));
        self.token = Some(batch.token);
        Ok(())
    }
}

impl Trial {
    fn write(&self, cluster: &Cluster) -> bool {
        let id = {
            let mut ledger = self.ledger.lock().unwrap();
            ledger.issued += 1;
            ledger.issued
        };
        let written = cluster.store([&self.tenant], games::schema()).and_then(|store| {
            store.write(|tx| {
                let count = tx.load::<Season>(0)?.map_or(0, |it| it.motto.parse().unwrap());
                tx.save(&Season { year: 0, motto: (count + 1).to_string() })?;
                tx.save(&player(id))
            })
        });
        println!("  write {id}: {written:?}");
        let mut ledger = self.ledger.lock().unwrap();
        match written.as_ref().map_err(|error| error.kind()) {
            Ok(()) => drop(ledger.acknowledged.insert(id)),
            Err(ErrorKind::OutcomeUnknown) => drop(ledger.in_doubt.insert(id)),
            Err(ErrorKind::Unavailable | ErrorKind::Moved) => {}
            Err(_) => panic!("{written:?}"),
        }
        self.check_homes();
        let has_majority = || ledger.is_being_deleted || self.holders_of(id) >= 2;
        assert!(written.is_err() || has_majority(), "{id} has no majority");
        written.is_ok()
    }

    fn holders_of(&self, id: u32) -> usize {
        let copy = |node| RecordStore::open_existing(&self.machines.database(node), [&self.tenant]);
        NODES.into_iter().flat_map(copy).filter(|it| ids(it).unwrap().contains(&id)).count()
    }

    fn read(&self, cluster: &Cluster) {
        let due = {
            let ledger = self.ledger.lock().unwrap();
            &ledger.acknowledged | &ledger.shown
        };
        let read = cluster.store([&self.tenant], games::schema()).and_then(|store| ids(&store));
        println!("  read: {read:?}");
        match read {
            Ok(found) => {
                let is_deleted = self.ledger.lock().unwrap().is_being_deleted;
                assert!(due.is_subset(&found) || is_deleted, "a read lacks some of {due:?}");
                self.ledger.lock().unwrap().shown.extend(found);
            }
            Err(error) => {
                assert!(matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Moved))
            }
        }
    }

    /// Leaves a commit on the home alone.
    fn write_to_home_only(&self, copies: &[String]) {
        let (process, cluster) = self.machines.join();
        self.read(&cluster);
        copies.iter().for_each(|node| process.cut_off(node));
        assert!(!self.write(&cluster) && self.ledger.lock().unwrap().in_doubt.len() == 1);
    }

    /// No epoch has two homes.
    fn check_homes(&self) {
        let path = TenantPath::new([&self.tenant]);
        let home_epoch =
            |node| Replica::open(&self.machines.database(node), &path).ok()?.home_epoch().unwrap();
        let tenures = Vec::from_iter(NODES.into_iter().filter_map(home_epoch));
        assert_eq!(BTreeSet::from_iter(&tenures).len(), tenures.len(), "two homes in one epoch");
    }

    fn suffer(&self, mishap: Mishap, process: &Process, node: String) {
        let (rival, cluster) = self.machines.join();
        match mishap {
            Mishap::Crash => *process.has_crashed.lock().unwrap() = true,
            Mishap::NodeDies => self.machines.kill(&node),
            Mishap::TwoNodesDie => {
                let next = NODES.into_iter().cycle().skip_while(|it| *it != node).nth(1).unwrap();
                [&node, next].into_iter().for_each(|node| self.machines.kill(node));
            }
            Mishap::NodeIsCutOff => process.cut_off(&node),
            Mishap::RivalWrites => drop(self.write(&cluster)),
            Mishap::RivalTakesOver => {
                cluster.locate([&self.tenant]).iter().for_each(|it| rival.cut_off(&it.home));
                self.write(&cluster);
            }
            Mishap::RivalReads => {
                self.read(&cluster);
                self.suffer(Mishap::RivalTakesOver, process, node);
            }
        }
    }

    /// Returns whether the protocol had as many steps.
    fn run(
        &self,
        admin: &Cluster,
        protocol: Protocol,
        mishap: Mishap,
        step: usize,
        rng: &mut Rng,
    ) -> bool {
        let ((process, cluster), (_, stale), tenant) =
            (self.machines.join(), self.machines.join(), &*self.tenant);
        let (mut device, mut nodes) = (Device::default(), Vec::new());
        if protocol != Protocol::Create {
            assert!(self.write(&stale) && self.write(&cluster));
            device.pull(&store(&stale, tenant)).unwrap();
            nodes = live(admin, tenant);
        }
        let spare = NODES.into_iter().find(|node| !nodes.iter().any(|it| it == node)).unwrap();
        match protocol {
            Protocol::WriteWithoutACopy | Protocol::Repair => {
                self.machines.kill(&nodes[rng.usize(1..3)])
            }
            Protocol::Read => self.write_to_home_only(&nodes[1..]),
            Protocol::Takeover => self.machines.kill(&nodes[0]),
            Protocol::Delete => self.ledger.lock().unwrap().is_being_deleted = true,
            Protocol::Move => admin.move_tenant([tenant], spare).unwrap(),
            Protocol::Drain => {
                cluster.change_node(&nodes[0], |it| it.status = NodeStatus::Draining).unwrap()
            }
            _ => {}
        }
        assert!(protocol != Protocol::Repair || self.write(&cluster));

        let (trial, other) = (self.clone(), NODES[rng.usize(..4)]);
        let event = move |process: &Process, node: Option<&str>| {
            trial.suffer(mishap, process, node.unwrap_or(other).into())
        };
        *process.planned.lock().unwrap() = Some((step, Box::new(event)));
        match protocol {
            Protocol::Repair | Protocol::Move | Protocol::Drain => drop(cluster.work(Work::new())),
            Protocol::Delete => drop(cluster.delete_tenant([tenant])),
            Protocol::Read => self.read(&cluster),
            _ => drop(self.write(&cluster)),
        }
        let has_happened = process.planned.lock().unwrap().take().is_none();
        if protocol == Protocol::Delete {
            // What is written after this belongs to a new store, whichever route it tries first.
            self.machines.revive_all();
            admin.delete_tenant([tenant]).unwrap();
            *self.ledger.lock().unwrap() = Ledger { issued: 100, ..Ledger::default() };
        }

        self.read(&stale);
        for _ in 0..rng.usize(..4) {
            self.read([&stale, &cluster, admin][rng.usize(..3)]);
            let client = [&stale, &cluster, admin][rng.usize(..3)];
            drop(client.store([tenant], games::schema()).and_then(|store| device.pull(&store)));
            self.write(client);
        }
        self.machines.revive_all();
        if protocol == Protocol::Drain {
            admin.change_node(&nodes[0], |it| it.status = NodeStatus::Active).unwrap();
        }
        // A write to what is left of a deleted tenant stays in doubt.
        assert!(self.write(&stale) || (protocol == Protocol::Delete && self.write(&stale)));
        self.check_end(admin, &mut device);
        has_happened
    }

    fn check_end(&self, admin: &Cluster, device: &mut Device) {
        let ((_, fresh), tenant) = (self.machines.join(), &*self.tenant);
        fresh.repair().and_then(|()| fresh.work(Work::new())).unwrap();
        assert_eq!((live(&fresh, tenant).len(), fresh.verify([tenant]).unwrap()), (3, vec![]));

        let (store, ledger) = (store(&fresh, tenant), self.ledger.lock().unwrap());
        let stored = ids(&store).unwrap();
        assert!(ledger.shown.is_subset(&stored), "dropped some of {:?}: {stored:?}", ledger.shown);
        assert!(
            ledger.acknowledged.is_subset(&stored),
            "lost some of {:?}: {stored:?}",
            ledger.acknowledged
        );
        assert!(
            stored.is_subset(&(&ledger.acknowledged | &ledger.in_doubt)),
            "a refused write is in {stored:?}"
        );
        assert_eq!(store.load::<Season>(0).unwrap().unwrap().motto, stored.len().to_string());

        let mut new = Device::default();
        device.pull(&store).and(new.pull(&store)).unwrap();
        assert_eq!(device.keys, new.keys);
        assert!(admin.delete_tenant([tenant]).unwrap());
        admin.work(Work::new()).unwrap();
    }
}

fn simulate(protocol: Protocol, seed: u64) {
    let (mut rng, (machines, admin)) =
        (Rng::with_seed(seed), Machines::create(Cluster::options(), &NODES));
    for mishap in [
        Mishap::Crash,
        Mishap::NodeDies,
        Mishap::NodeIsCutOff,
        Mishap::RivalWrites,
        Mishap::RivalTakesOver,
        Mishap::RivalReads,
        Mishap::TwoNodesDie,
    ] {
        for step in 0.. {
            println!("{protocol:?}, {mishap:?} at step {step}");
            let trial = Trial {
                machines: Arc::clone(&machines),
                tenant: rng.u64(..).to_string(),
                ledger: Arc::default(),
            };
            if !trial.run(&admin, protocol, mishap, step, &mut rng) {
                assert!(step > 4, "the protocol has no steps to speak of");
                break;
            }
        }
    }
}

macro_rules! protocols {
    ($($test:ident: $protocol:ident,)*) => {$(
        #[test]
        fn $test() {
            crate::seeds(1).for_each(|seed| simulate(Protocol::$protocol, seed));
        }
    )*};
}

protocols! {
    creating: Create,
    writing: Write,
    writing_without_a_copy: WriteWithoutACopy,
    reading: Read,
    taking_over: Takeover,
    repairing: Repair,
    moving: Move,
    draining: Drain,
    deleting: Delete,
}
