//! fjall's settings, its batches and its errors.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use fjall::{CompressionType, KeyspaceCreateOptions, PersistMode};

use super::snapshot::FjallSnapshot;
use crate::{Bytes, Error, ErrorKind, Options, Result};

const KEYSPACE: &str = "kv";

/// How long a commit waits for flushes and compactions to catch up.
const MAX_STALL: Duration = Duration::from_secs(60);

pub(super) struct Storage {
    keyspace: fjall::Keyspace,
    db: fjall::Database,
}

impl Storage {
    pub(super) fn create(path: &Path, options: &Options) -> Result<()> {
        let settings =
            || KeyspaceCreateOptions::default().max_memtable_size(options.write_buffer_bytes);
        let db = open_database(path, options)?;
        db.keyspace(KEYSPACE, settings)
            .and_then(|_| db.persist(PersistMode::SyncAll))
            .map_err(|error| failed("create", error))
    }

    pub(super) fn open(path: &Path, options: &Options) -> Result<Self> {
        // Left to itself, fjall would make whatever is missing anew, and the database would look empty.
        let incomplete =
            || Error::new(ErrorKind::Corrupt, format!("files are missing from {}", path.display()));
        if !path.join("version").exists() {
            return Err(incomplete());
        }
        let db = open_database(path, options)?;
        if !db.keyspace_exists(KEYSPACE) {
            return Err(incomplete());
        }
        let keyspace = db
            .keyspace(KEYSPACE, KeyspaceCreateOptions::default)
            .map_err(|error| failed("open", error))?;
        Ok(Self { keyspace, db })
    }

    /// Must not be called while a batch is being written.
    pub(super) fn snapshot(&self, version: u64) -> FjallSnapshot {
        FjallSnapshot { version, snapshot: self.db.snapshot(), keyspace: self.keyspace.clone() }
    }

    /// Waits until the next batch can't run into fjall's own stalls.
    ///
    /// Those begin at 4 sealed memtables or 30 runs in level 0, and never end if the worker that
    /// should clear them has died, as it does on a full disk. One batch can seal two memtables.
    pub(super) fn wait_for_room(&self) -> Result<()> {
        let mut began = None;
        while self.keyspace.sealed_memtable_count() >= 2 || self.keyspace.l0_table_count() >= 26 {
            // This fails once a worker has.
            self.db.persist(PersistMode::Buffer).map_err(|error| failed("write to", error))?;
            if began.get_or_insert_with(Instant::now).elapsed() > MAX_STALL {
                let message = format!("the disk has not kept up with writes for {MAX_STALL:?}");
                return Err(Error::new(ErrorKind::Storage, message));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    pub(super) fn write(&self, writes: BTreeMap<Bytes, Option<Bytes>>, sync: bool) -> Result<()> {
        let mode = if sync { PersistMode::SyncData } else { PersistMode::Buffer };
        let mut batch = fjall::OwnedWriteBatch::with_capacity(self.db.clone(), writes.len())
            .durability(Some(mode));
        for (key, value) in writes {
            match value {
                Some(value) => batch.insert(&self.keyspace, key.0, value.0),
                None => batch.remove(&self.keyspace, key.0),
            }
        }
        batch.commit().map_err(|error| failed("write to", error))
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.db.persist(PersistMode::SyncData).map_err(|error| failed("sync", error))
    }
}

fn open_database(path: &Path, options: &Options) -> Result<fjall::Database> {
    // With a single worker, fjall can deadlock.
    let workers = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 4));
    fjall::Database::builder(path)
        .cache_size(options.cache_bytes)
        .worker_threads(workers)
        // Recovery checks a compressed entry by compressing it again, which another lz4 may do differently.
        .journal_compression(CompressionType::None)
        .open()
        .map_err(|error| failed("open", error))
}

/// Describes a failure to `action` the database.
pub(super) fn failed(action: &str, error: fjall::Error) -> Error {
    let cant = format!("can't {action} the database");
    match error {
        fjall::Error::Io(error) | fjall::Error::Storage(fjall::LsmError::Io(error)) => {
            Error::caused_by(ErrorKind::Storage, cant, error)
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
        error => {
            Error::caused_by(ErrorKind::Corrupt, format!("{cant}: its files are damaged"), error)
        }
    }
}
