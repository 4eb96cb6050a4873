//! fjall's settings, its batches and its errors.

use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::{Duration, Instant};

use fjall::config::{CompressionPolicy, PartitioningPolicy, PinningPolicy};
use fjall::{AbstractTree, CompressionType, KeyspaceCreateOptions, PersistMode};

use super::cache::Cache;
use super::trees::View;
use super::{inspect, versions};
use crate::{Bytes, Error, ErrorKind, Options, Result, limits};

const KEYSPACE: &str = "kv";

/// How long a commit waits for flushes and compactions to catch up.
const MAX_STALL: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Storage {
    keyspace: fjall::Keyspace,
    db: fjall::Database,
}

impl Storage {
    pub(super) fn create(path: &Path, options: &Options) -> Result<()> {
        // Below the top level, filters and indexes come in pieces that are small enough to cache.
        let settings = || {
            KeyspaceCreateOptions::default()
                .max_memtable_size(options.write_buffer_bytes)
                .filter_block_partitioning_policy(PartitioningPolicy::new([false, true]))
                .index_block_partitioning_policy(PartitioningPolicy::new([false, true]))
                .index_block_pinning_policy(PinningPolicy::new([true, false]))
                .data_block_compression_policy(CompressionPolicy::new([
                    CompressionType::None,
                    CompressionType::Lz4,
                ]))
        };
        let db = open_database(path, options, workers())?;
        let keyspace = db.keyspace(KEYSPACE, settings).map_err(|error| failed("create", error))?;
        // This also keeps snapshots off sequence number 0, which fjall's garbage collection takes
        // to mean "none so far", and so can overlook an open snapshot.
        Self { keyspace, db }.write(&versions::first_batch(), true)
    }

    pub(super) fn open(path: &Path, options: &Options) -> Result<Self> {
        let io_failed = |error: io::Error| failed("open", error.into());
        inspect::check(path).map_err(io_failed)?;
        if inspect::count_journals(path).map_err(io_failed)? > 1 {
            // Workers flush the older journals at once, which would hide damage from the next open.
            Self::recover(path, options, 0)?;
        }
        Self::recover(path, options, workers())
    }

    fn recover(path: &Path, options: &Options, workers: usize) -> Result<Self> {
        let damaged =
            || Error::new(ErrorKind::Corrupt, "can't open the database: its files are damaged");
        let recover = || {
            let db = open_database(path, options, workers)?;
            if !db.keyspace_exists(KEYSPACE) {
                return Err(damaged());
            }
            let keyspace = db
                .keyspace(KEYSPACE, KeyspaceCreateOptions::default)
                .map_err(|error| failed("open", error))?;
            let storage = Self { keyspace, db };
            versions::check_chain(&storage.replayed(&versions::state_key())?)?;
            Ok(storage)
        };
        // fjall asserts some things about what it reads.
        catch_unwind(AssertUnwindSafe(recover)).unwrap_or_else(|_| Err(damaged()))
    }

    /// Returns the values that the journal gave `key`, newest first, and then the one in the tables.
    fn replayed(&self, key: &[u8]) -> Result<Vec<Bytes>> {
        let tree = &self.keyspace.tree;
        let flushed = tree.get_highest_persisted_seqno();
        let mut below = tree.get_highest_seqno().map_or(0, |seqno| seqno.saturating_add(1));
        let mut values = Vec::new();
        while let Some(entry) =
            tree.get_internal_entry(key, below).map_err(|error| failed("open", error.into()))?
        {
            values.push(Bytes(entry.value.into()));
            below = entry.key.seqno;
            if Some(below) <= flushed {
                break;
            }
        }
        Ok(values)
    }

    /// Must not be called while a batch is being written.
    pub(super) fn view(&self) -> View {
        View::Tracked(self.db.snapshot(), self.keyspace.clone())
    }

    /// Waits until the next batch can't run into fjall's own stalls. Returns `false` if that takes
    /// too long, and an error if it will never happen.
    ///
    /// Those begin at 4 sealed memtables or 30 runs in level 0, and never end if the worker that
    /// should clear them has died, as it does on a full disk. One batch can seal two memtables.
    pub(super) fn wait_for_room(&self) -> Result<bool> {
        self.wait_while(|keyspace| {
            keyspace.sealed_memtable_count() >= 2 || keyspace.l0_table_count() >= 26
        })
    }

    fn wait_while(&self, is_behind: impl Fn(&fjall::Keyspace) -> bool) -> Result<bool> {
        let mut began = None;
        while is_behind(&self.keyspace) {
            // This fails once a worker has.
            self.db.persist(PersistMode::Buffer).map_err(|error| failed("write to", error))?;
            if began.get_or_insert_with(Instant::now).elapsed() > MAX_STALL {
                return Ok(false);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(true)
    }

    pub(super) fn write(&self, writes: &BTreeMap<Bytes, Option<Bytes>>, sync: bool) -> Result<()> {
        let mode = if sync { PersistMode::SyncData } else { PersistMode::Buffer };
        let mut batch = fjall::OwnedWriteBatch::with_capacity(self.db.clone(), writes.len())
            .durability(Some(mode));
        for (key, value) in writes {
            match value {
                Some(value) => batch.insert(&self.keyspace, key.0.clone(), value.0.clone()),
                None => batch.remove(&self.keyspace, key.0.clone()),
            }
        }
        batch.commit().map_err(|error| failed("write to", error))
    }

    /// Makes the next flush start a new journal, so that this one is deleted and not replayed at
    /// each open. fjall does that only past 64 MB, so we write as much, to a key that ends up removed.
    pub(super) fn fill_journal(&self) -> Result<()> {
        let (key, filler) = (limits::system_key("filler").0, fjall::Slice::from(vec![0; 1 << 20]));
        let mut batch = self.db.batch();
        (0..62).for_each(|_| batch.insert(&self.keyspace, key.clone(), filler.clone()));
        batch.remove(&self.keyspace, key);
        batch.commit().map_err(|error| failed("write to", error))
    }

    /// Sends the memtable on its way to a table.
    pub(super) fn seal(&self) -> Result<()> {
        self.keyspace.rotate_memtable().map(drop).map_err(|error| failed("write to", error))
    }

    /// Waits for what has been sealed, and merges all tables.
    pub(super) fn merge(&self) -> Result<()> {
        if !self.wait_while(|keyspace| keyspace.sealed_memtable_count() > 0)? {
            return Err(stalled());
        }
        self.keyspace.major_compact().map_err(|error| failed("compact", error))
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.db.persist(PersistMode::SyncData).map_err(|error| failed("sync", error))
    }
}

pub(super) fn stalled() -> Error {
    let message = format!("the disk has not kept up with writes for {MAX_STALL:?}");
    Error::new(ErrorKind::Storage, message)
}

/// With a single worker fjall can deadlock, and with two, one spins while the other compacts.
fn workers() -> usize {
    std::thread::available_parallelism().map_or(3, |cores| cores.get().clamp(3, 4))
}

fn open_database(path: &Path, options: &Options, workers: usize) -> Result<fjall::Database> {
    fjall::Database::builder(path)
        .cache_size(Cache::block_bytes(options.cache_bytes))
        .worker_threads_unchecked(workers)
        // Recovery checks a compressed entry by compressing it again, which another lz4 may do differently.
        .journal_compression(CompressionType::None)
        .open()
        .map_err(|error| failed("open", error))
}

/// Describes a failure to `action` the database.
pub(super) fn failed(action: &str, error: fjall::Error) -> Error {
    let cant = format!("can't {action} the database");
    let damaged = format!("{cant}: its files are damaged");
    match error {
        fjall::Error::Io(error) | fjall::Error::Storage(fjall::LsmError::Io(error)) => {
            use io::ErrorKind::{InvalidData, InvalidInput, NotFound, UnexpectedEof};
            match error.kind() {
                // Invalid input is a seek to before the start of a file that was cut short.
                InvalidData | InvalidInput | NotFound | UnexpectedEof => {
                    Error::caused_by(ErrorKind::Corrupt, damaged, error)
                }
                _ => Error::caused_by(ErrorKind::Storage, format!("{cant}: {error}"), error),
            }
        }
        fjall::Error::Poisoned => {
            let message = format!(
                "{cant}: an earlier write failed; check the disk's free space, then reopen it"
            );
            Error::new(ErrorKind::Storage, message)
        }
        fjall::Error::Locked => {
            Error::new(ErrorKind::Locked, format!("{cant}: it is still open elsewhere"))
        }
        error => Error::caused_by(ErrorKind::Corrupt, damaged, error),
    }
}
