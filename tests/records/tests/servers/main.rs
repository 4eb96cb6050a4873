//! The tests that need another program: PostgreSQL, memcached or `strace`. Each starts its own.
#![cfg(test)]

mod clusters;
mod failover;
mod faults;
mod formats;
mod memcached;
mod opening;
mod poolers;
mod processes;
mod restores;
mod round_trips;
mod sharing;
mod syscalls;
mod tls;

use std::collections::BTreeMap;
use std::time::Duration;

use lodger::{Database, ErrorKind, RecordStore, Result, SyncToken, kv};
use lodger_servers::Postgres;
use lodger_tests::games::{self, Player};

fn server() -> Postgres {
    Postgres::start("fsync = off")
}

fn store(db: &Database, tenant: &str) -> RecordStore {
    RecordStore::open(db, [tenant], games::schema()).unwrap()
}

fn player(id: u32) -> Player {
    let (nick, bio) = (Some(format!("nick{id}")), format!("plays word{id}"));
    Player { id, nick, score: Some(id.into()), level: id % 50, bio, ..Player::default() }
}

fn count(db: &kv::Database, key: &str) -> i64 {
    let stored = db.read(|tx| tx.get(key)).unwrap();
    stored.map_or(0, |value| i64::from_le_bytes((*value).try_into().unwrap()))
}

fn failure<T>(result: Result<T>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

/// Returns the errors and warnings that a server has logged.
fn complaints(server: &Postgres) -> Vec<String> {
    let is_complaint =
        |line: &&str| ["ERROR:", "FATAL:", "WARNING:"].iter().any(|it| line.contains(it));
    server.log().lines().filter(is_complaint).map(str::to_owned).collect()
}

fn eventually(mut holds: impl FnMut() -> bool) {
    let pause = || std::thread::sleep(Duration::from_millis(20));
    assert!((0..6000).any(|_| holds() || (pause(), false).1), "it never happened");
}

/// A client's copy of a store.
#[derive(Default)]
struct Device {
    records: BTreeMap<String, Vec<u8>>,
    token: Option<SyncToken>,
}

impl Device {
    fn catch_up(&mut self, store: &RecordStore) -> Result<()> {
        loop {
            let batch = store.changes(self.token.as_ref())?;
            for change in batch.changes {
                match change.record {
                    Some(it) => self.records.insert(change.key.to_string(), it.encoded().to_vec()),
                    None => self.records.remove(&change.key.to_string()),
                };
            }
            self.token = Some(batch.token);
            if !batch.more {
                return Ok(());
            }
        }
    }

    fn check_converges(&mut self, store: &RecordStore) {
        self.catch_up(store).unwrap();
        let all = store.query(lodger::Query::all()).unwrap().into_iter();
        let all = all.map(|it| (it.key().unwrap().to_string(), it.encoded().to_vec()));
        assert!(self.records == all.collect(), "the device differs from {store:?}");
    }
}
