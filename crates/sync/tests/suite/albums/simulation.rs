//! Two devices of Ada's and one of Grace's, with references, assets, expiry and a share that comes and goes,
//! while calls are lost and repeated, sessions crash, and the server moves and is restored.
//!
//! Each save writes a title that no other does. At the end it must be on the server or in a conflict, unless some
//! device has edited it away, or its record has been *condemned*: deleted, set to expire, or kept in an album that is.
//!
//! `LODGER_SEEDS=100000` runs more seeds, and `LODGER_SEED=17` one, with its story.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Cursor;
use std::time::SystemTime;

use fastrand::Rng;
use lodger::unstable::sync::messages::*;
use lodger::unstable::sync::{self as hub, Gate, Proposal, Session, Transport};
use lodger::{Access, AnyRecord, Database, Error, ErrorKind, RecordStore, Result, Writer};
use lodger_notes::albums;
use serde_json::{Value, json};

use super::content_of;
use crate::{all, database, record, server_database};

const ACTIONS: u32 = 100;
const RECIPIENT: usize = 2;

pub(super) struct User(&'static str, Access);

impl User {
    pub(super) const ADA: Self = Self("ada", Access::Write);
    const GRACE: Self = Self("grace", Access::None);
}

impl Gate for User {
    fn subject(&self) -> &str {
        self.0
    }

    fn access(&self) -> Access {
        self.1
    }

    fn limit(&self, _: &str) -> Access {
        Access::Write
    }

    fn check_creation(&self) -> Result<()> {
        Ok(())
    }

    fn validate(&self, _: &mut Writer<'_>, _: &Proposal) -> Result<()> {
        Ok(())
    }
}

struct World {
    rng: Rng,
    servers: [Database; 2],
    store: RecordStore,
    devices: [RecordStore; 3],
    sessions: [Option<Session>; 3],
    /// Of the zone `a`, with Grace.
    share: Access,
    backup: Option<Vec<u8>>,
    trouble: u32,
    is_told: bool,
    model: Model,
}

/// No id is given out twice, to any type.
#[derive(Default)]
struct Model {
    last_id: i64,
    /// The id of each title's record.
    titles: BTreeMap<String, i64>,
    superseded: BTreeSet<String>,
    condemned: BTreeSet<i64>,
    /// Each record with every album that it has been in.
    kept_in: BTreeSet<(i64, i64)>,
    has_lost: bool,
}

struct Link<'w>(&'w mut World, usize);

impl Link<'_> {
    fn call<R: std::fmt::Debug>(
        &mut self,
        call: impl Fn(&RecordStore, &User) -> Result<R>,
    ) -> Result<R> {
        let Self(world, device) = self;
        let user = if *device == RECIPIENT { &User::GRACE } else { &User::ADA };
        let lost = || Err(Error::new(ErrorKind::Unavailable, "lost"));
        if world.is_troubled() {
            return lost();
        }
        let before = (*device == RECIPIENT).then(|| all(&world.store));
        let mut response = call(&world.store, user);
        if world.is_troubled() {
            response = call(&world.store, user);
        }
        world.tell(format_args!("  {device} hears {response:?}"));
        if let Some(before) = before {
            let is_closed =
                |it: &AnyRecord| world.share < Access::Write || json!(it)["space"] != "a";
            assert!(
                all(&world.store)
                    .into_iter()
                    .filter(is_closed)
                    .eq(before.into_iter().filter(is_closed))
            );
        }
        if world.is_troubled() {
            world.edit(*device);
        }
        if world.is_troubled() { lost() } else { response }
    }
}

impl Transport for Link<'_> {
    fn pull(&mut self, request: &PullRequest) -> Result<PullResponse> {
        let request =
            PullRequest { limit: self.0.rng.choice([1, 3, 100]).unwrap(), ..request.clone() };
        let response = self.call(|store, user| hub::pull(store, &request, user))?;
        assert!(self.1 != RECIPIENT || self.0.share > Access::None || response.changes.is_empty());
        Ok(response)
    }

    fn push(&mut self, request: &PushRequest) -> Result<PushResponse> {
        self.0.tell(format_args!("  {} pushes {:?}", self.1, request.edits));
        self.call(|store, user| hub::push(store, request, user))
    }

    fn upload(&mut self, request: &UploadRequest) -> Result<UploadResponse> {
        self.call(|store, user| hub::upload(store, request, user))
    }

    fn download(&mut self, request: &DownloadRequest) -> Result<DownloadResponse> {
        self.call(|store, user| hub::download(store, request, user))
    }
}

impl World {
    fn new(seed: u64, [first, second, local]: &[Database; 3]) -> Self {
        let mut rng = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let open = |db, name: &str| {
            RecordStore::open(db, [&*seed.to_string(), name], albums::schema()).unwrap()
        };
        let store = open(first, "server");
        store.share("a", "grace", Access::Write).unwrap();
        let mut world = Self {
            servers: [first.clone(), second.clone()],
            store,
            devices: ["phone", "laptop", "grace"].map(|name| open(local, name)),
            sessions: [None, None, None],
            share: Access::Write,
            backup: None,
            trouble: 0,
            is_told: std::env::var("LODGER_SEED").is_ok(),
            model: Model::default(),
            rng: rng.fork(),
        };
        (0..3).for_each(|device| world.sync(device));
        Self { trouble: rng.choice([0, 5, 15]).unwrap(), ..world }
    }

    fn tell(&self, line: std::fmt::Arguments<'_>) {
        if self.is_told {
            println!("{line}");
        }
    }

    fn is_troubled(&mut self) -> bool {
        self.rng.u32(..100) < self.trouble
    }

    fn act(&mut self) {
        let device = self.rng.usize(..3);
        let action = self.rng.u8(..100);
        self.tell(format_args!("action {action} of {device}"));
        match action {
            0..50 => self.edit(device),
            50..83 => drop((0..self.rng.choice([2, 8, 40]).unwrap()).all(|_| self.step(device))),
            83..86 => self.sessions[device] = None,
            86..89 => {
                self.share = self
                    .rng
                    .choice([Access::None, Access::Read, Access::Write, Access::Write])
                    .unwrap();
                self.store.share("a", "grace", self.share).unwrap();
            }
            89..93 => hub::tidy(&self.store).unwrap(),
            93..96 => hub::tidy(&self.devices[device]).unwrap(),
            96 => {
                self.servers[0].move_tenant(self.store.path(), &self.servers[1]).unwrap();
                self.servers.swap(0, 1);
                self.store =
                    RecordStore::open(&self.servers[0], self.store.path(), albums::schema())
                        .unwrap();
            }
            97 => self.store.backup(self.backup.insert(Vec::new())).unwrap(),
            _ => {
                let Some(backup) = self.backup.take() else { return };
                self.servers[0].restore_overwriting(Cursor::new(backup)).unwrap();
                self.model.has_lost = true;
            }
        }
    }

    /// Returns whether the round goes on. The next step after one that has ended begins another.
    fn step(&mut self, device: usize) -> bool {
        let mut session = self.sessions[device].take().unwrap_or_else(|| {
            let zones = Vec::from_iter((device == RECIPIENT).then(|| "a".to_owned()));
            let mut session =
                Session::new(&self.devices[device], self.store.path(), &zones, None).unwrap();
            if device > 0 {
                session.fetch_all_assets();
            }
            session.begin_round(true);
            session
        });
        let goes_on = match session.step(&mut Link(self, device)) {
            Err(error) if error.kind() == ErrorKind::Unavailable => true,
            Err(error) if error.kind() == ErrorKind::PermissionDenied && device == RECIPIENT => {
                false
            }
            stepped => stepped.unwrap(),
        };
        if !goes_on {
            session.begin_round(self.rng.bool());
        }
        self.sessions[device] = Some(session);
        goes_on
    }

    fn sync(&mut self, device: usize) {
        self.sessions[device] = None;
        assert!(!(0..2000).all(|_| self.step(device)), "device {device} never gets in step");
    }

    fn edit(&mut self, device: usize) {
        let store = self.devices[device].clone();
        let space = if device == RECIPIENT || self.rng.u8(..4) > 0 { "a" } else { "b" };
        let records =
            Vec::from_iter(all(&store).into_iter().filter(|it| json!(it)["space"] == space));
        let name = self.rng.choice(["Album", "Album", "Photo", "Photo", "Photo", "Order"]).unwrap();
        let mut any = |name: &str| {
            self.rng.choice(Vec::from_iter(
                records.iter().filter(|it| it.record_type().ends_with(name)),
            ))
        };
        let (album, photo, old) =
            (json!(any("Album"))["id"].clone(), json!(any("Photo"))["id"].clone(), any(name));
        let old = old.filter(|_| self.rng.u8(..3) > 0);
        self.model.last_id += 1;
        let mut fields =
            old.map_or(json!({"space": space, "id": self.model.last_id}), |old| json!(old));
        let id = fields["id"].as_i64().unwrap();
        let title = format!("t{}", self.model.last_id);

        if let Some(old) = old.filter(|_| self.rng.u8(..5) == 0) {
            let deleted = store.write(|tx| tx.delete::<AnyRecord>(old.key()?));
            self.tell(format_args!("  {device} deletes {id}: {deleted:?}"));
            self.model.condemned.extend(deleted.is_ok().then_some(id));
            return assert!(
                deleted.err().is_none_or(|error| error.kind() == ErrorKind::ReferenceViolation)
            );
        }
        match (name, self.rng.u8(..8)) {
            ("Album", 0) => {
                fields["purge_at"] =
                    json!(lodger::prost_types::Timestamp::from(SystemTime::UNIX_EPOCH).to_string())
            }
            ("Album", 1..4) => fields["parent"] = album,
            ("Album", _) => fields["cover"] = photo,
            ("Photo", 0..3) => fields["album"] = album,
            ("Photo", 3) => fields["similar"] = json!(photo.as_i64().as_slice()),
            ("Photo", _) => {
                fields["file"] = json!(store.put_asset(&[self.rng.u8(..6); 9][..]).unwrap())
            }
            _ => fields["photo"] = photo,
        }
        if name != "Order" {
            self.model.superseded.extend(fields["title"].as_str().map(str::to_owned));
            self.model.titles.insert(title.clone(), id);
            fields["title"] = json!(title);
        }
        self.tell(format_args!("  {device} saves {name} {fields}"));
        store.save(&record(&store, name, &fields)).unwrap();
        self.model.condemned.extend(fields["purge_at"].is_string().then_some(id));
        self.model.kept_in.extend(
            ["album", "parent"].iter().filter_map(|field| Some((id, fields[field].as_i64()?))),
        );
    }

    fn finish(&mut self) {
        self.trouble = 0;
        for round in 0..3 {
            (0..3).for_each(|device| self.sync(device));
            if round == 0 {
                hub::tidy(&self.store).unwrap();
            }
        }
        let records = all(&self.store);
        assert_eq!(self.store.verify().unwrap(), []);
        let mut found =
            BTreeSet::from_iter(records.iter().map(|it| json!(it)["title"].to_string()));
        for (device, store) in self.devices.iter().enumerate() {
            let is_seen = |it: &&AnyRecord| {
                device != RECIPIENT || (self.share > Access::None && json!(it)["space"] == "a")
            };
            assert_eq!(
                json!(all(store)),
                json!(Vec::from_iter(records.iter().filter(is_seen))),
                "device {device}"
            );
            hub::tidy(store).unwrap();
            assert_eq!(
                (store.read(|tx| tx.unsent()).unwrap(), store.verify().unwrap()),
                (0, vec![]),
                "device {device}"
            );
            for asset in store
                .iter(albums::Photo::query())
                .filter_map(|it| it.unwrap().file)
                .filter(|_| device > 0)
            {
                assert_eq!(
                    content_of(store, &asset).unwrap(),
                    content_of(&self.store, &asset).unwrap()
                );
            }
            let lost: Vec<Value> =
                store.read(|tx| tx.conflicts().map(|it| Ok(json!(it?.lost))).collect()).unwrap();
            found.extend(lost.iter().map(|record| record["title"].to_string()));
        }

        let Model { titles, superseded, condemned, kept_in, has_lost, .. } = &mut self.model;
        for _ in 0..kept_in.len() {
            let doomed = Vec::from_iter(
                kept_in.iter().filter(|(_, album)| condemned.contains(album)).map(|it| it.0),
            );
            condemned.extend(doomed);
        }
        for (title, id) in titles.iter().filter(|it| !found.contains(&json!(it.0).to_string())) {
            // A recipient who has lost the share can't return what a restore has lost.
            assert!(
                superseded.contains(title) || condemned.contains(id) || *has_lost,
                "{title} of {id} is gone"
            );
        }
    }
}

#[test]
fn devices_converge_on_a_sound_store_and_a_recipient_stays_in_their_zone() {
    let number = |variable| std::env::var(variable).ok().map(|text| text.parse::<u64>().unwrap());
    let usual = if lodger_servers::chosen_url().is_some() { 10 } else { 200 };
    let seeds = Vec::from_iter(
        number("LODGER_SEED")
            .map_or(0..number("LODGER_SEEDS").unwrap_or(usual), |seed| seed..seed + 1),
    );
    let mut failures = Vec::new();
    for seeds in seeds.chunks(100) {
        let databases = [server_database(), server_database(), database()];
        for &seed in seeds {
            let mut world = World::new(seed, &databases);
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                (0..ACTIONS).for_each(|_| world.act());
                world.finish();
            }));
            failures.extend(outcome.err().map(|_| seed));
        }
    }
    assert_eq!(failures, [0; 0]);
}
