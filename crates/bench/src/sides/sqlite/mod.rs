//! SQLite, set up for speed with the same guarantees as Lodger.
//!
//! | Choice | Why |
//! |---|---|
//! | WAL, with `synchronous` at `FULL` or `NORMAL` | These survive what `Synced` and `Relaxed` survive |
//! | The `unix-excl` VFS | One process owns the file, as with Lodger, so a transaction takes no file locks |
//! | A checkpoint every 32 MiB when relaxed | Each checkpoint syncs. A synced log is kept short instead, since overwriting it syncs faster than growing it |
//! | `mmap` for reads of a file that outgrows the cache | Below that size, the cache is faster |
//! | Prepared statements, with the query planner stability guarantee | Without it, SQLite plans a range or a limit anew for each value that is bound |
//! | Two layouts of the table | Neither wins everywhere, so the better one counts |
//! | FTS5 with external content and no triggers | A trigger's savepoint makes FTS5 write out its buffer for every row |
//! | In a file that tenants share and search, each word starts with its tenant's number | Otherwise a search reads all tenants' hits, and so does `bm25` |
//! | `ANALYZE`, FTS5's `optimize` and a checkpoint after the import | The manual advises them |
//!
//! `.cargo/config.toml` has the options that it is compiled with.

mod packages;
mod players;
mod tables;
mod tenants;

use std::path::Path;

use anyhow::Result;
use lodger::Durability;
pub(crate) use packages::Packages;
pub(crate) use players::Players;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
pub(crate) use tenants::{Files, OneFile};

use super::Setup;

pub(crate) const ONLY_FILE: &str = "all.sqlite";

const RELAXED_CHECKPOINT_PAGES: u32 = 8192;

/// Opens a file with SQLite's default settings.
pub(crate) fn connect(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
        | OpenFlags::SQLITE_OPEN_CREATE
        | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    Ok(if cfg!(unix) {
        Connection::open_with_flags_and_vfs(path, flags, "unix-excl")?
    } else {
        Connection::open_with_flags(path, flags)?
    })
}

fn tune(db: &Connection, setup: &Setup) -> Result<()> {
    db.set_prepared_statement_cache_capacity(32);
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    db.pragma_update(None, "cache_size", -i64::try_from(setup.cache_bytes / 1024)?)?;
    db.pragma_update(None, "temp_store", "MEMORY")?;
    if setup.durability == Durability::Relaxed {
        db.pragma_update(None, "wal_autocheckpoint", RELAXED_CHECKPOINT_PAGES)?;
        db.pragma_update(None, "synchronous", "NORMAL")?;
    } else {
        db.pragma_update(None, "synchronous", "FULL")?;
    }
    Ok(())
}

fn create(path: &Path, page_bytes: u32, tables: &str) -> Result<Connection> {
    let db = connect(path)?;
    db.execute_batch(&format!(
        "PRAGMA page_size = {page_bytes}; PRAGMA journal_mode = WAL; BEGIN; {tables} COMMIT;"
    ))?;
    Ok(db)
}

/// Opens the one file of a side, and creates it if need be.
fn open_only(setup: &Setup, tables: &str) -> Result<Connection> {
    // A row of 5 kB would spill from a usual page.
    let page_bytes = if setup.has_long_rows { 16_384 } else { 4096 };
    let path = setup.folder.join(ONLY_FILE);
    let db = if path.exists() { connect(&path)? } else { create(&path, page_bytes, tables)? };
    tune(&db, setup)?;
    Ok(db)
}

/// rusqlite's own transactions parse `BEGIN` and `COMMIT` anew each time. An error ends the run, so
/// nothing is rolled back.
fn transact(db: &Connection, work: impl FnOnce() -> Result<()>) -> Result<()> {
    db.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
    work()?;
    db.prepare_cached("COMMIT")?.execute([])?;
    Ok(())
}
