//! Devices and servers, over loopback and in a simulation.
#![cfg(test)]

mod access;
mod albums;
mod background;
mod devices;
mod merges;
mod protocol;
mod recovery;
mod simulation;

use std::sync::LazyLock;
use std::time::Duration;

use lodger::{
    AnyRecord, ConflictReason, Database, Durability, Query, RecordKey, RecordStore, Schema,
};
use lodger_sync::{Auth, Client, Running, Server, Status};
use serde_json::{Value, json};

const SECRET: [u8; 32] = *b"0123456789abcdef0123456789abcdef";
const ADA: [&str; 2] = ["user", "ada"];

fn compile(proto: &str) -> Schema {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("app.proto");
    std::fs::write(&file, proto).unwrap();
    Schema::decode(&lodger_build::Builder::new().encode(&[file], &[folder.path()]).unwrap())
        .unwrap()
}

/// The older version lacks the lines of `app.proto` that end in `// new`.
fn schema(is_new: bool) -> Schema {
    static SCHEMAS: LazyLock<[Schema; 2]> = LazyLock::new(|| {
        let new = include_str!("app.proto");
        [
            compile(
                &Vec::from_iter(new.lines().filter(|line| !line.ends_with("// new"))).join("\n"),
            ),
            compile(new),
        ]
    });
    SCHEMAS[usize::from(is_new)].clone()
}

fn database() -> Database {
    Database::options()
        .durability(Durability::Relaxed)
        .maintain_in_background(false)
        .temporary()
        .unwrap()
}

/// It is on the engine that `LODGER_ENGINE` chooses.
fn server_database() -> Database {
    let options = Database::options().maintain_in_background(false);
    lodger_servers::chosen_url().map_or_else(database, |url| options.open(url).unwrap())
}

fn jwt(subject: &str) -> String {
    lodger_sync::sign(SECRET, subject, Duration::from_hours(1)).unwrap()
}

/// A server on loopback, with Ada's store as the application sees it.
struct Site {
    db: Database,
    store: RecordStore,
    running: Running,
}

impl Site {
    fn new() -> Self {
        Self::with(server_database(), true, |server| server)
    }

    fn with(db: Database, is_new: bool, configure: impl FnOnce(Server) -> Server) -> Self {
        let server =
            configure(Server::new(db.clone(), schema(is_new), Auth::secret(SECRET).unwrap()));
        let running = server.build().unwrap().listen("127.0.0.1:0").unwrap().spawn().unwrap();
        Self { store: RecordStore::open(&db, ADA, schema(is_new)).unwrap(), db, running }
    }

    fn client(&self) -> Client {
        Client::new(self.running.url(), jwt("ada"))
    }

    #[track_caller]
    fn sync(&self, device: &RecordStore) -> Status {
        self.client().sync(device).unwrap()
    }

    /// Returns two devices that are in step with these notes.
    fn devices(&self, notes: impl IntoIterator<Item = Value>) -> [RecordStore; 2] {
        save_all(&self.store, notes);
        [device(true), device(true)].map(|device| {
            self.sync(&device);
            device
        })
    }

    fn metric(&self, name: &str) -> u64 {
        let text = agent()
            .get(format!("{}/metrics", self.running.url()))
            .call()
            .unwrap()
            .into_body()
            .read_to_string()
            .unwrap();
        text.lines()
            .find_map(|line| {
                line.strip_prefix("lodger_sync_")?.strip_prefix(name)?.trim().parse().ok()
            })
            .unwrap_or(0)
    }
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into()
}

fn device(is_new: bool) -> RecordStore {
    RecordStore::open(&database(), ADA, schema(is_new)).unwrap()
}

fn record(store: &RecordStore, name: &str, json: &Value) -> AnyRecord {
    AnyRecord::from_json(&store.schema(), name, &json.to_string()).unwrap()
}

fn save_all(store: &RecordStore, notes: impl IntoIterator<Item = Value>) {
    let notes = Vec::from_iter(notes.into_iter().map(|note| record(store, "Note", &note)));
    store.write(|tx| tx.save_all(&notes)).unwrap();
}

fn key(id: i32) -> RecordKey {
    RecordKey::new("Note", [lodger::Value::from(""), id.into()])
}

/// Returns null if there is no such note.
fn note(store: &RecordStore, id: i32) -> Value {
    json!(store.load::<AnyRecord>(key(id)).unwrap())
}

/// Saves a note with some fields changed, through JSON, so without any that the store's schema lacks.
fn edit(store: &RecordStore, id: i32, fields: Value) {
    let mut note = note(store, id);
    note["id"] = json!(id);
    fields.as_object().unwrap().iter().for_each(|(name, value)| note[name] = value.clone());
    note.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    save_all(store, [note]);
}

fn delete(store: &RecordStore, id: i32) {
    assert!(store.write(|tx| tx.delete::<AnyRecord>(key(id))).unwrap());
}

fn all(store: &RecordStore) -> Vec<AnyRecord> {
    let schema = store.schema();
    schema
        .record_types()
        .flat_map(|name| store.iter(Query::of([name])))
        .map(Result::unwrap)
        .collect()
}

/// Returns the reason of each conflict, and one field of what has lost.
fn conflicts(store: &RecordStore, field: &str) -> Vec<(ConflictReason, Value)> {
    let describe =
        |conflict: lodger::Conflict| (conflict.reason, json!(conflict.lost)[field].clone());
    store.read(|tx| tx.conflicts().map(|conflict| conflict.map(describe)).collect()).unwrap()
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let began = std::time::Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(30));
        std::thread::sleep(Duration::from_millis(10));
    }
}
