//! The open fjall database: its settings, and all that writes to it.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fjall::config::{BlockSizePolicy, CompressionPolicy, PartitioningPolicy, PinningPolicy};
use fjall::{AbstractTree, CompressionType, KeyspaceCreateOptions, PersistMode, Slice};

use super::cache::Cache;
use super::diagnosis::{self, damaged, failed};
use super::files::{self, journal, mark};
use super::interrupt::{self, Interrupts};
use super::layers::Layers;
use super::trees::View;
use super::{folder, recovery, versions};
use crate::engine::Gauge;
use crate::{Bytes, Error, ErrorKind, KeyRange, Options, Result};

const KEYSPACE: &str = "kv";

/// A read of one row decompresses a block. Smaller ones make that cheaper, but indexes and files larger.
const BLOCK_BYTES: u32 = 2048;

/// How long a commit waits for flushes and compactions to catch up.
const MAX_STALL: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Storage {
    pub(super) keyspace: fjall::Keyspace,
    db: fjall::Database,
    /// The folder with fjall's files.
    pub(super) data: Arc<Path>,
}

impl Storage {
    /// Makes an empty database in an empty folder.
    pub(super) fn create(data: &Path, options: &Options) -> Result<Self> {
        // Below the top level, filters and indexes come in pieces that are small enough to cache.
        let settings = || {
            KeyspaceCreateOptions::default()
                .max_memtable_size(options.write_buffer_bytes)
                .data_block_size_policy(BlockSizePolicy::all(BLOCK_BYTES))
                .filter_block_partitioning_policy(PartitioningPolicy::new([false, true]))
                .index_block_partitioning_policy(PartitioningPolicy::new([false, true]))
                .index_block_pinning_policy(PinningPolicy::new([true, false]))
                .data_block_compression_policy(CompressionPolicy::new([
                    CompressionType::None,
                    CompressionType::Lz4,
                ]))
        };
        let db = open_database(data, options)?;
        let keyspace = db.keyspace(KEYSPACE, settings).map_err(|error| failed("create", error))?;
        let storage = Self { keyspace, db, data: data.into() };
        mark::create(data)?;
        // fjall has filled the journal with 64 MiB of zeros, which the next open would have to read.
        journal::empty_all(data)?;
        // This also keeps snapshots off sequence number 0, which fjall's garbage collection takes
        // to mean "none so far", and so can overlook an open snapshot.
        storage.write(&versions::first_batch(), true)?;
        Ok(storage)
    }

    /// Opens a database, unless it is damaged. `marked` is the version of its mark.
    pub(super) fn open(data: &Path, marked: u64, options: &Options) -> Result<Self> {
        for trim in recovery::inspect(data, marked)? {
            trim.apply(data)?;
        }
        files::ensure_lock(data)?;
        let damaged = || Error::new(ErrorKind::Corrupt, damaged("open"));
        let open = || {
            let db = open_database(data, options)?;
            if !db.keyspace_exists(KEYSPACE) {
                return Err(damaged());
            }
            let keyspace = db
                .keyspace(KEYSPACE, KeyspaceCreateOptions::default)
                .map_err(|error| failed("open", error))?;
            Ok(Self { keyspace, db, data: data.into() })
        };
        // fjall asserts some things about what it reads.
        catch_unwind(AssertUnwindSafe(open)).unwrap_or_else(|_| Err(damaged()))
    }

    /// Must not be called while a batch is being written, and neither must [`view_after`](Self::view_after).
    pub(super) fn first_view(&self, options: &Options) -> View {
        let layers = Layers::new(&self.keyspace.tree, options.write_buffer_bytes);
        View::new(self.keyspace.clone(), self.db.snapshot(), layers)
    }

    /// `batch` is the only one that has been written since `last`.
    pub(super) fn view_after(&self, last: &View, batch: &BTreeMap<Bytes, Option<Bytes>>) -> View {
        let mut layers = last.layers().clone();
        layers.follow(&self.keyspace.tree, batch.keys().map(|key| &key[..]));
        View::new(self.keyspace.clone(), self.db.snapshot(), layers)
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
            self.db.persist(PersistMode::Buffer).map_err(|error| self.write_failed(error))?;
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
        batch.commit().map_err(|error| self.write_failed(error))
    }

    /// Writes rows, which come in key order, straight to tables.
    pub(super) fn ingest(&self, rows: impl Iterator<Item = Result<(Slice, Slice)>>) -> Result<()> {
        let mut tables = self.keyspace.start_ingestion().map_err(|it| self.write_failed(it))?;
        for row in rows {
            let (key, value) = row?;
            tables.write(key, value).map_err(|error| self.write_failed(error))?;
        }
        tables.finish().map_err(|error| self.write_failed(error))
    }

    /// Returns a gauge of the indexes and filters that fjall keeps outside its cache.
    pub(super) fn pinned_bytes(&self) -> Gauge {
        let tree = self.keyspace.tree.clone();
        Box::new(move || (tree.pinned_filter_size() + tree.pinned_block_index_size()) as u64)
    }

    /// Returns about how much the memtables would take as tables, or more.
    pub(super) fn unflushed_bytes(&self) -> u64 {
        self.db.write_buffer_size()
    }

    /// Fails unless `bytes` can be written, with some room left for the commits that come meanwhile.
    pub(super) fn check_room(&self, bytes: u64) -> Result<()> {
        let needed = bytes + bytes / 8 + (256 << 10);
        let free =
            fs4::available_space(&self.data).map_err(|error| folder::failed(&self.data, error))?;
        if free >= needed {
            return Ok(());
        }
        let message = format!(
            "compacting needs {} KiB of free space, and the disk has {}; nothing is lost, and writes go on",
            needed >> 10,
            free >> 10
        );
        Err(Error::new(ErrorKind::Storage, message))
    }

    /// Returns `false` if that takes too long.
    pub(super) fn wait_for_flushes(&self) -> Result<bool> {
        self.wait_while(|keyspace| keyspace.sealed_memtable_count() > 0)
    }

    pub(super) fn begin_flush(&self) -> Result<()> {
        self.keyspace.rotate_memtable().map(drop).map_err(|error| self.write_failed(error))
    }

    /// Waits until the tables hold every batch so far.
    pub(super) fn flush_memtables(&self) -> Result<()> {
        self.begin_flush()?;
        if self.wait_for_flushes()? { Ok(()) } else { Err(stalled()) }
    }

    pub(super) fn merge_tables(&self, stop: &Arc<AtomicBool>) -> Result<()> {
        let merged = interrupt::unless_stopped(stop, || self.keyspace.major_compact());
        if stop.load(Relaxed) {
            return Err(Error::closed());
        }
        let merged = merged.map_err(|error| failed("compact", error));
        merged.map_err(|error| diagnosis::of_read(&self.keyspace, &KeyRange::from(..), error))
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.db.persist(PersistMode::SyncData).map_err(|error| self.write_failed(error))
    }

    fn write_failed(&self, error: fjall::Error) -> Error {
        match error {
            fjall::Error::Poisoned => diagnosis::of_stopped_writes(&self.keyspace, &self.data),
            error => failed("write to", error),
        }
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

fn open_database(path: &Path, options: &Options) -> Result<fjall::Database> {
    fjall::Database::builder(path)
        .cache_size(Cache::block_bytes(options.cache_bytes))
        .worker_threads(workers())
        .with_compaction_filter_factories(Arc::new(|_| Some(Arc::new(Interrupts))))
        // Recovery checks a compressed entry by compressing it again, which another lz4 may do differently.
        .journal_compression(CompressionType::None)
        .open()
        .map_err(|error| failed("open", error))
}
