//! Three devices and a server, with everything going wrong, against a [naive model](model).
//!
//! A step of a session is at most one call between two commits. So a crash anywhere is a lost request,
//! a lost answer, or a new session between two steps, and all three happen here.
//!
//! `LODGER_SEEDS=100000` runs more seeds, and `LODGER_SEED=17` one, with its story.

mod model;

use std::io::Cursor;
use std::sync::Mutex;

use fastrand::Rng;
use lodger::unstable::sync::messages::{
    DownloadRequest, DownloadResponse, PullRequest, PullResponse, PushRequest, PushResponse,
    UploadRequest, UploadResponse,
};
use lodger::unstable::sync::{self as hub, Gate, Proposal, Session, Transport, purge};
use lodger::{
    Access, AnyRecord, Database, Edit, Error, ErrorKind, RecordKey, RecordStore, Result,
    TenantPath, Writer,
};
use serde_json::{Value, json};

use self::model::{DIGITS, Model, in_full};
use crate::{all, database, record, schema, server_database};

const ACTIONS: u32 = 120;

struct World {
    rng: Rng,
    path: TenantPath,
    servers: [Database; 2],
    /// At the first of the servers.
    store: RecordStore,
    devices: Vec<Device>,
    backups: Vec<Vec<u8>>,
    delayed: Vec<PushRequest>,
    model: Model,
    marks: u32,
    /// How many calls in a hundred go wrong.
    trouble: u32,
    /// Whether the server ever loses anything.
    is_unlucky: bool,
    story: Vec<String>,
}

struct Device {
    store: RecordStore,
    zones: Vec<String>,
    /// Now and then two work on one store.
    sessions: [Option<Session>; 2],
    /// Whether it has a push that the server may have applied.
    is_in_doubt: bool,
}

/// One device's way to the server.
struct Link<'w>(&'w mut World, usize);

struct Open;

impl Gate for Open {
    fn subject(&self) -> &str {
        "ada"
    }

    fn access(&self) -> Access {
        Access::Write
    }

    fn limit(&self, _: &str) -> Access {
        Access::Write
    }

    fn check_creation(&self) -> Result<()> {
        Ok(())
    }

    fn validate(&self, _: &mut Writer<'_>, proposal: &Proposal) -> Result<()> {
        let is_forbidden = proposal.new.as_ref().is_some_and(|new| new.encoded().contains(&b'!'));
        if is_forbidden {
            Err(Error::new(ErrorKind::PermissionDenied, "no shouting"))
        } else {
            Ok(())
        }
    }
}

impl Link<'_> {
    fn call<R>(&mut self, call: impl Fn(&RecordStore) -> Result<R>) -> Result<R> {
        let Self(world, device) = self;
        let lost = || Err(Error::new(ErrorKind::Unavailable, "lost"));
        if world.is_troubled() {
            return lost();
        }
        let mut response = call(&world.store).unwrap();
        if world.is_troubled() {
            response = call(&world.store).unwrap();
        }
        // While the answer is on its way, life goes on.
        if world.is_troubled() {
            match world.rng.u8(..4) {
                0 => drop(world.step(*device, 1)),
                1 => world.act(),
                _ => world.edit(*device),
            }
        }
        if world.is_troubled() { lost() } else { Ok(response) }
    }
}

impl Transport for Link<'_> {
    fn pull(&mut self, request: &PullRequest) -> Result<PullResponse> {
        let request =
            PullRequest { limit: self.0.rng.choice([1, 2, 100, 100]).unwrap(), ..request.clone() };
        let response = self.call(|store| hub::pull(store, &request, &Open));
        let device = self.1;
        self.0.tell(|| format!("  {device} pulls {response:?}"));
        response
    }

    fn push(&mut self, request: &PushRequest) -> Result<PushResponse> {
        if self.0.is_troubled() {
            self.0.delayed.push(request.clone());
        }
        self.0.devices[self.1].is_in_doubt = true;
        let response = self.call(|store| hub::push(store, request, &Open));
        self.0.devices[self.1].is_in_doubt = response.is_err();
        let device = self.1;
        self.0.tell(|| format!("  {device} pushes {:?}: {response:?}", request.edits));
        response
    }

    fn upload(&mut self, request: &UploadRequest) -> Result<UploadResponse> {
        self.call(|store| hub::upload(store, request, &Open))
    }

    fn download(&mut self, request: &DownloadRequest) -> Result<DownloadResponse> {
        self.call(|store| hub::download(store, request, &Open))
    }
}

impl World {
    fn new(seed: u64, [first, second, local]: &[Database; 3]) -> Self {
        let mut rng = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let path = TenantPath::new([seed.to_string()]);
        let mut device = |number: u8| Device {
            store: RecordStore::open(
                local,
                [seed.to_string(), number.to_string()],
                schema(rng.bool()),
            )
            .unwrap(),
            zones: if number == 2 && rng.bool() { vec!["a".to_owned()] } else { Vec::new() },
            sessions: [None, None],
            is_in_doubt: false,
        };
        Self {
            devices: (0..3).map(&mut device).collect(),
            store: RecordStore::open(first, &path, schema(rng.u8(..4) > 0)).unwrap(),
            servers: [first.clone(), second.clone()],
            trouble: rng.choice([0, 5, 15]).unwrap(),
            is_unlucky: rng.bool(),
            backups: Vec::new(),
            delayed: Vec::new(),
            model: Model::default(),
            marks: 0,
            story: Vec::new(),
            path,
            rng,
        }
    }

    fn tell(&mut self, line: impl FnOnce() -> String) {
        static IS_TOLD: std::sync::LazyLock<bool> =
            std::sync::LazyLock::new(|| number("LODGER_SEED").is_some());
        self.story.extend(IS_TOLD.then(line));
    }

    fn is_troubled(&mut self) -> bool {
        self.rng.u32(..100) < self.trouble
    }

    fn act(&mut self) {
        let device = self.rng.usize(..3);
        let exists = self.store.read(|tx| Ok(tx.exists())).unwrap();
        let action = self.rng.u8(..100);
        self.tell(|| format!("action {action} of {device}"));
        match action {
            0..35 => self.edit(device),
            35..78 => {
                let steps = self.rng.choice([1, 3, 8, 30]).unwrap();
                (0..steps).all(|_| self.step(device, 0));
            }
            78..82 => self.devices[device].sessions = [None, None],
            82..86 if !self.delayed.is_empty() => {
                let request = self.delayed.swap_remove(self.rng.usize(..self.delayed.len()));
                hub::push(&self.store, &request, &Open).unwrap();
            }
            86..88 => self.upgrade(device),
            88 => {
                self.store = RecordStore::open(&self.servers[0], &self.path, schema(true)).unwrap()
            }
            89..91 if exists => {
                // No message takes as long as deletions are kept.
                self.delayed.clear();
                self.model.has_purged = true;
                purge(&self.store).unwrap();
            }
            91 if self.devices[device].store.read(|tx| Ok(tx.exists())).unwrap() => {
                self.model.has_purged = true;
                purge(&self.devices[device].store).unwrap();
            }
            92 if exists => {
                self.servers[0].move_tenant(&self.path, &self.servers[1]).unwrap();
                self.servers.swap(0, 1);
                self.store =
                    RecordStore::open(&self.servers[0], &self.path, self.store.schema()).unwrap();
            }
            93..96 if exists && self.is_unlucky => {
                self.backups.push(Vec::new());
                self.store.backup(self.backups.last_mut().unwrap()).unwrap();
            }
            96..99 if !self.backups.is_empty() => {
                let backup = self.rng.choice(&self.backups).unwrap();
                self.servers[0].restore_overwriting(Cursor::new(backup)).unwrap();
                self.note_loss();
            }
            99 if exists && self.is_unlucky && self.rng.bool() => {
                hub::expire_tokens(&self.store).unwrap();
                self.note_loss();
            }
            99 if exists => {
                // An import behind the end of the feed.
                let key =
                    RecordKey::new("Note", [lodger::Value::from("none"), self.rng.i32(..).into()]);
                self.store
                    .write(|tx| tx.edit(&Edit::delete::<AnyRecord>(key.clone()).at_counter(1)))
                    .unwrap();
            }
            _ => {}
        }
    }

    fn note_loss(&mut self) {
        self.model.has_lost = true;
        self.model.has_lost_a_doubt |=
            !self.delayed.is_empty() || self.devices.iter().any(|it| it.is_in_doubt);
    }

    fn upgrade(&mut self, device: usize) {
        let Device { store, sessions, .. } = &mut self.devices[device];
        *store = RecordStore::open(store.database(), store.path(), schema(true)).unwrap();
        *sessions = [None, None];
    }

    /// Returns whether the round goes on. The next step after one that has ended begins another.
    fn step(&mut self, device: usize, slot: usize) -> bool {
        let pulls = self.rng.bool();
        let Device { store, zones, sessions, .. } = &mut self.devices[device];
        let mut session = sessions[slot].take().unwrap_or_else(|| {
            let mut session = Session::new(store, &self.path, zones, None).unwrap();
            session.begin_round(pulls);
            session
        });
        let goes_on = match session.step(&mut Link(self, device)) {
            Err(error) if error.kind() == ErrorKind::Unavailable => true,
            stepped => stepped.unwrap(),
        };
        if !goes_on {
            session.begin_round(pulls);
        }
        self.devices[device].sessions[slot] = Some(session);
        goes_on
    }

    fn edit(&mut self, device: usize) {
        let store = self.devices[device].store.clone();
        let is_new = store.schema() == schema(true);
        let folder = self
            .rng
            .choice(["a", "b"])
            .filter(|_| self.devices[device].zones.is_empty())
            .unwrap_or("a");
        let id = self.rng.i32(0..2);
        let (name, blank) = match self.rng.u8(..8) {
            0 if is_new && self.devices[device].zones.is_empty() => ("Task", json!({"id": id})),
            _ => ("Note", json!({"folder": folder, "id": id, "tags": [], "likes": "0"})),
        };
        let key = record(&store, name, &blank).key().unwrap();
        let load = || store.load::<AnyRecord>(key.clone()).unwrap();
        let before = load();
        let mut fields = before.as_ref().map_or(blank, |before| json!(before));
        self.marks += 1;
        let mark = json!(format!("m{}", self.marks));

        match self.rng.u8(..if name == "Note" { 24 } else { 6 }) {
            0..3 => fields = Value::Null,
            3..7 => fields["title"] = mark,
            7 if self.rng.u8(..3) == 0 => fields["title"] = json!(format!("m{}!", self.marks)),
            8..11 if self.model.increments < DIGITS => {
                let likes: i64 = fields["likes"].as_str().unwrap().parse().unwrap();
                fields["likes"] = json!(likes + (1 << (2 * self.model.increments)));
                self.model.increments += 1;
            }
            11 => drop(fields["tags"].as_array_mut().unwrap().pop()),
            12..14 => fields["slug"] = json!(self.rng.choice(["x", "y", "z"])),
            14..16 if is_new => fields["colour"] = mark,
            16 if is_new => fields["style"]["shade"] = mark,
            17 => fields["style"]["name"] = mark,
            18..20 => fields["parts"][self.rng.choice(["k", "l"]).unwrap()]["name"] = mark,
            _ => fields["tags"].as_array_mut().unwrap().push(mark),
        }
        let written = match &fields {
            Value::Null => store.write(|tx| tx.delete::<AnyRecord>(key.clone())).map(drop),
            fields => store.save(&record(&store, name, fields)),
        };
        assert!(
            written.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::UniqueViolation),
            "{written:?}"
        );
        let after = load();
        self.tell(|| {
            format!(
                "  {device} edits {key}: {:?}",
                after.as_ref().map(|it| in_full(it).to_string())
            )
        });
        self.model.edit(before.as_ref(), after.as_ref());
    }

    fn finish(&mut self) -> Result<(), String> {
        self.trouble = 0;
        self.store = RecordStore::open(&self.servers[0], &self.path, schema(true)).unwrap();
        (0..3).for_each(|device| self.upgrade(device));
        for device in [0, 1, 2, 0, 1] {
            let Device { store, zones, .. } = &self.devices[device];
            let mut session = Session::new(store, &self.path, zones, None).unwrap();
            session.begin_round(true);
            if (0..1000).all(|_| session.step(&mut Link(self, device)).unwrap()) {
                return Err(format!("device {device} never gets in step"));
            }
        }

        let records = all(&self.store);
        let mut conflicts = Vec::new();
        for Device { store, zones, .. } in &self.devices {
            let is_followed =
                |record: &&AnyRecord| zones.is_empty() || json!(record)["folder"] == "a";
            if !all(store).iter().eq(records.iter().filter(is_followed))
                || store.read(|tx| tx.unsent()).unwrap() > 0
            {
                return Err(format!(
                    "{store:?} has {:#?}, and the server {records:#?}",
                    all(store)
                ));
            }
            conflicts.extend(store.read(|tx| tx.conflicts().collect::<Result<Vec<_>>>()).unwrap());
        }
        let checked = self.rng.choice(
            self.devices
                .iter()
                .map(|device| &device.store)
                .chain([&self.store])
                .collect::<Vec<_>>(),
        );
        assert_eq!(checked.unwrap().verify().unwrap_or_default(), []);
        self.model.check(&records, &conflicts)
    }
}

/// These reach cases that the first thousand don't.
const RARE_SEEDS: [u64; 3] = [10_101, 12_209, 30_464];

fn number(variable: &str) -> Option<u64> {
    Some(std::env::var(variable).ok()?.parse().unwrap())
}

#[test]
fn devices_converge_and_every_edit_is_kept_superseded_or_listed() {
    let usual = if lodger_servers::chosen_url().is_some() { 40 } else { 1000 };
    let seeds: Vec<u64> = match number("LODGER_SEED") {
        Some(seed) => vec![seed],
        None => (0..number("LODGER_SEEDS").unwrap_or(usual)).chain(RARE_SEEDS).collect(),
    };
    let threads = std::thread::available_parallelism().unwrap().get();
    let failures = &Mutex::new(Vec::new());
    let run = |thread: usize| {
        for seeds in Vec::from_iter(seeds.iter().copied().skip(thread).step_by(threads)).chunks(100)
        {
            let databases = [server_database(), server_database(), database()];
            // A database takes the version that it meets first for the older.
            for db in &databases {
                RecordStore::open(db, ["first"], schema(false))
                    .unwrap()
                    .write(|tx| tx.create())
                    .unwrap();
            }
            for &seed in seeds {
                let mut world = World::new(seed, &databases);
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                    (0..ACTIONS).for_each(|_| world.act());
                    world.finish()
                }));
                if !matches!(outcome, Ok(Ok(()))) {
                    let mut failures = failures.lock().unwrap();
                    if failures.is_empty() {
                        println!("{}", world.story.join("\n"));
                    }
                    failures.push((seed, outcome.ok()));
                    println!("seed {seed} fails");
                }
            }
        }
    };
    std::thread::scope(|scope| {
        (0..threads).for_each(|thread| drop(scope.spawn(move || run(thread))))
    });
    assert_eq!(*failures.lock().unwrap(), []);
}
