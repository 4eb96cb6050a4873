//! Two databases, one store, and the truth about it.

use std::collections::BTreeMap;
use std::io::Cursor;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use lodger::{Database, Durability, Error, ErrorKind, RecordStore};
use lodger_tests::copy_folder;
use lodger_tests::games::{self, Player};
use tempfile::TempDir;

pub(crate) const ZONES: [&str; 3] = ["", "north", "south"];
const PATH: [&str; 1] = ["team"];
const DAY: u64 = 24 * 3600;

pub(crate) type Key = (String, u32);

#[derive(Clone)]
pub(crate) struct Event {
    id: u64,
    pub(crate) deleted_zone: Option<&'static str>,
    /// When it deleted anything.
    deleted_at: Option<u64>,
}

#[derive(Clone, Default)]
pub(crate) struct Truth {
    pub(crate) players: BTreeMap<Key, Player>,
    pub(crate) events: Vec<Event>,
    /// How many events there are up to the last whose deletions may have been purged.
    pub(crate) purged: usize,
    lowest_ever: Option<i64>,
}

impl Truth {
    pub(crate) fn ids(&self) -> Vec<u64> {
        self.events.iter().map(|event| event.id).collect()
    }

    pub(crate) fn record(
        &mut self,
        changes: Vec<(Key, Option<Player>)>,
        deleted_zone: Option<&'static str>,
        now: u64,
    ) {
        let deleted_at = changes.iter().any(|(_, player)| player.is_none()).then_some(now);
        self.events.extend((!changes.is_empty()).then(|| Event {
            id: fastrand::u64(..),
            deleted_zone,
            deleted_at,
        }));
        for (key, player) in changes {
            self.lowest_ever = self
                .lowest_ever
                .into_iter()
                .chain(player.as_ref().and_then(|player| player.score))
                .min();
            match player {
                Some(player) => self.players.insert(key, player),
                None => self.players.remove(&key),
            };
        }
    }
}

pub(crate) struct World {
    pub(crate) rng: Rng,
    pub(crate) truth: Truth,
    /// Versions start at the time of opening, so the first database's are the lower.
    nodes: Vec<(Option<Database>, TempDir)>,
    /// If the first database is on a server.
    url: Option<String>,
    home: usize,
    seconds: Arc<AtomicU64>,
    backup: Option<(Vec<u8>, Truth)>,
    /// What a power cut would leave of the home.
    on_disk: Option<(TempDir, Truth)>,
}

/// Few nicks, so that unique values pass from one record to another while a copy is under way.
fn random_changes(
    rng: &mut Rng,
    store: &RecordStore,
    ids: std::ops::Range<u32>,
) -> Vec<(Key, Option<Player>)> {
    let drafts: Vec<(Player, bool)> = (0..rng.usize(1..8))
        .map(|_| {
            let (league, id) = (ZONES[rng.usize(..3)].into(), rng.u32(ids.clone()));
            let (nick, score) = (rng.bool().then(|| rng.u8(..12).to_string()), Some(rng.i64(..)));
            (
                Player {
                    league,
                    id,
                    nick,
                    score,
                    bio: rng.u64(..).to_string(),
                    ..Player::default()
                },
                rng.u8(..4) == 0,
            )
        })
        .collect();
    let write = |tx: &mut lodger::Writer<'_>| {
        let mut changes = Vec::new();
        for (player, deletes) in &drafts {
            let key = (player.league.clone(), player.id);
            match if *deletes {
                tx.delete::<Player>(key.clone())
            } else {
                tx.save(player).map(|()| true)
            } {
                Err(error) if error.kind() == ErrorKind::UniqueViolation => {}
                changed => {
                    changes.extend(changed?.then(|| (key, (!deletes).then(|| player.clone()))))
                }
            }
        }
        Ok(changes)
    };
    store.write(write).unwrap()
}

impl World {
    pub(crate) fn new(rng: Rng) -> Self {
        let nodes = (0..2).map(|_| (None, TempDir::new().unwrap())).collect();
        let seconds = Arc::new(AtomicU64::new(1000 * DAY));
        let mut world = Self {
            rng,
            truth: Truth::default(),
            nodes,
            url: lodger_servers::chosen_url(),
            home: 1,
            seconds,
            backup: None,
            on_disk: None,
        };
        (0..2).for_each(|node| world.reopen(node));
        while world.truth.events.is_empty() {
            world.write();
        }
        world
    }

    pub(crate) fn now(&self) -> u64 {
        self.seconds.load(Relaxed)
    }

    pub(crate) fn store(&self) -> RecordStore {
        RecordStore::open(&self.db(self.home), PATH, games::schema()).unwrap()
    }

    pub(crate) fn write(&mut self) {
        let store = self.store();
        let changes = random_changes(&mut self.rng, &store, 0..12);
        self.truth.record(changes, None, self.now());
    }

    pub(crate) fn write_from_threads(&mut self) {
        let store = &self.store();
        let changes = std::thread::scope(|scope| {
            let threads = [0, 4, 8].map(|first| (first, self.rng.fork()));
            threads
                .map(|(first, mut rng)| {
                    scope.spawn(move || random_changes(&mut rng, store, first..first + 4))
                })
                .map(|thread| thread.join().unwrap())
        });
        self.truth.record(changes.concat(), None, self.now());
    }

    pub(crate) fn delete_zone(&mut self) {
        let zone = ZONES[self.rng.usize(..3)];
        let doomed: Vec<_> = self
            .truth
            .players
            .keys()
            .filter(|(league, _)| league == zone)
            .map(|key| (key.clone(), None))
            .collect();
        assert_eq!(self.store().delete_zone(zone).unwrap(), !doomed.is_empty());
        self.truth.record(doomed, Some(zone), self.now());
    }

    pub(crate) fn pass_time_and_maintain(&mut self) {
        self.seconds.fetch_add(self.rng.u64(..120) * DAY, Relaxed);
        self.db(1 - self.home).maintain().unwrap();
        if self.db(self.home).maintain().unwrap().deletions_purged > 0 {
            let is_old =
                |event: &Event| event.deleted_at.is_some_and(|time| time + 90 * DAY <= self.now());
            self.truth.purged = self
                .truth
                .events
                .iter()
                .rposition(is_old)
                .expect("a deletion was purged too early")
                + 1;
        }
    }

    /// Moves the store, with `meanwhile` between the first steps, and often a crash at some step.
    pub(crate) fn move_store(&mut self, mut meanwhile: impl FnMut(&mut Self)) -> &'static str {
        let (from, to, crash_at) = (self.home, 1 - self.home, self.rng.usize(..14));
        let mut steps = 0;
        self.on_disk = None;
        let outcome = self.db(from).move_tenant_with(PATH, &self.db(to), || {
            steps += 1;
            // A step to begin, one to copy so small a store, and one to fence it.
            (0..if steps <= 3 { 4 } else { 0 }).for_each(|_| meanwhile(self));
            if steps == crash_at { Err(Error::new(ErrorKind::Storage, "crash")) } else { Ok(()) }
        });
        let mut event = "moved";
        if let Err(error) = outcome {
            assert_eq!(error.to_string(), "crash");
            // Only one of them, so that the other's versions stay low.
            let crashed = self.rng.usize(..2);
            self.reopen(crashed);
            if self.rng.bool() && self.db(from).cancel_move(PATH, &self.db(to)).is_ok() {
                return "move cancelled";
            }
            self.db(from).move_tenant(PATH, &self.db(to)).unwrap();
            event = "moved after a crash";
        }
        self.home = to;
        // Tokens of this incarnation mean nothing to one that is restored from an earlier backup.
        self.truth.events.push(Event {
            id: fastrand::u64(..),
            deleted_zone: None,
            deleted_at: None,
        });
        assert_eq!(
            RecordStore::open(&self.db(from), PATH, games::schema()).unwrap_err().kind(),
            ErrorKind::Moved
        );
        assert_eq!(
            self.store().read(|tx| tx.aggregate(Player::LOWEST_EVER)).unwrap(),
            self.truth.lowest_ever
        );
        assert_eq!(self.store().verify().unwrap(), []);
        event
    }

    pub(crate) fn back_up(&mut self) {
        let mut file = Vec::new();
        self.store().backup(&mut file).unwrap();
        self.backup = Some((file, self.truth.clone()));
    }

    pub(crate) fn restore(&mut self) {
        let Some((file, truth)) = self.backup.clone() else { return };
        assert_eq!(self.db(self.home).restore_overwriting(Cursor::new(file)).unwrap(), 1);
        (self.truth, self.on_disk) = (truth, None);
        // Tokens of this incarnation mean nothing to one that is restored from the same file.
        self.truth.events.push(Event {
            id: fastrand::u64(..),
            deleted_zone: None,
            deleted_at: None,
        });
    }

    pub(crate) fn copy_folder(&mut self) {
        if self.url.is_some() && self.home == 0 {
            return;
        }
        let copy = TempDir::new().unwrap();
        // The first commit after opening is always synced, so it must be in the copy.
        let events = self.truth.events.len();
        while self.truth.events.len() == events {
            self.write();
        }
        copy_folder(self.nodes[self.home].1.path(), copy.path()).unwrap();
        self.on_disk = Some((copy, self.truth.clone()));
    }

    /// Takes back the commits since the copy, as a power cut does with relaxed ones.
    pub(crate) fn crash(&mut self) {
        if let Some((folder, truth)) = self.on_disk.take() {
            (self.nodes[self.home], self.truth) = ((None, folder), truth);
        }
        self.reopen(self.home);
    }

    fn db(&self, node: usize) -> Database {
        self.nodes[node].0.clone().unwrap()
    }

    fn reopen(&mut self, node: usize) {
        let (seconds, (db, folder)) = (Arc::clone(&self.seconds), &mut self.nodes[node]);
        let clock = move || SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.load(Relaxed));
        *db = None;
        *db = Some(
            Database::options()
                .maintain_in_background(false)
                .durability(Durability::Relaxed)
                .clock(clock)
                .open(self.url.as_ref().filter(|_| node == 0).map_or(folder.path(), AsRef::as_ref))
                .unwrap(),
        );
    }
}
