//! Finding out what is wrong with a database that is open, and saying so.
//!
//! fjall's errors name no file, and a background thread that fails leaves no error at all. So after
//! a failure we compare the tables with their checksums, for as long as a caller can be kept waiting.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fjall::{AbstractTree, Keyspace};
use lsm_tree::Table;

use super::files::{self, journal, list, mark, or_damage, table};
use super::recovery::{self, Flushed};
use crate::damage::REMEDY;
use crate::{Damage, Error, ErrorKind, KeyRange, Result};

/// No further table is searched after this long.
const AFTER_A_READ: Duration = Duration::from_secs(1);
const AFTER_WRITES_STOP: Duration = Duration::from_secs(10);

/// Describes fjall's failure to `action` the database.
pub(super) fn failed(action: &str, error: fjall::Error) -> Error {
    let cant = format!("can't {action} the database");
    match error {
        fjall::Error::Io(error) | fjall::Error::Storage(fjall::LsmError::Io(error)) => {
            use io::ErrorKind::{InvalidData, InvalidInput, NotFound, UnexpectedEof};
            match error.kind() {
                // Invalid input is a seek to before the start of a file that was cut short.
                InvalidData | InvalidInput | NotFound | UnexpectedEof => {
                    Error::caused_by(ErrorKind::Corrupt, damaged(action), error)
                }
                _ => Error::caused_by(ErrorKind::Storage, format!("{cant}: {error}"), error),
            }
        }
        fjall::Error::Locked => {
            Error::new(ErrorKind::Locked, format!("{cant}: it is still open elsewhere"))
        }
        error => Error::caused_by(ErrorKind::Corrupt, damaged(action), error),
    }
}

/// The message for damage that hasn't been located.
pub(super) fn damaged(action: &str) -> String {
    format!("can't {action} the database: its files are damaged; {REMEDY}")
}

/// Replaces the error of a read in `range` with one that names the damaged table.
pub(super) fn of_read(keyspace: &Keyspace, range: &KeyRange, error: Error) -> Error {
    if error.kind() != ErrorKind::Corrupt {
        return error;
    }
    let overlaps = |table: &Table| {
        let keys = &table.metadata.key_range;
        &keys.min()[..] < range.end() && range.start() <= &keys.max()[..]
    };
    first_damage(keyspace, overlaps, AFTER_A_READ).map_or(error, Error::from)
}

/// Says why fjall takes no more writes: a compaction has met damage, or else a write has failed.
pub(super) fn of_stopped_writes(keyspace: &Keyspace, data: &Path) -> Error {
    if let Some(damage) = first_damage(keyspace, |_| true, AFTER_WRITES_STOP) {
        return damage.into();
    }
    let free = fs4::available_space(data).map_or("?".into(), |bytes| (bytes >> 20).to_string());
    let message = format!(
        "a flush or compaction has failed, and the disk has {free} MiB free; make room and reopen \
         the database, or if there is room, look for damage with `lodger verify`"
    );
    Error::new(ErrorKind::Storage, message)
}

/// The newest tables come first, as they do in compactions.
fn first_damage(
    keyspace: &Keyspace,
    is_suspect: impl Fn(&Table) -> bool,
    patience: Duration,
) -> Option<Damage> {
    let began = Instant::now();
    let tables = keyspace.tree.current_version();
    let suspects = tables.iter_tables().filter(|table| is_suspect(table));
    let mut in_time = suspects.take_while(|_| began.elapsed() < patience);
    in_time.find_map(|table| check_table(table).ok().flatten())
}

pub(super) fn check_tables(keyspace: &Keyspace, stop: &AtomicBool) -> Result<Vec<Damage>> {
    // No table is deleted while this lives.
    let tables = keyspace.tree.current_version();
    let check = |table| if stop.load(Relaxed) { Err(Error::closed()) } else { check_table(table) };
    tables.iter_tables().filter_map(|table| check(table).transpose()).collect()
}

fn check_table(table: &Table) -> Result<Option<Damage>> {
    Ok(or_damage(table::check(&table.path, table.checksum().into_u128()))?.err())
}

/// Checks all files but the tables, as the next open would. The journals must reach `version`.
pub(super) fn check_rest(keyspace: &Keyspace, data: &Path, version: u64) -> Result<Option<Damage>> {
    let check = || {
        mark::read(data)?;
        files::check_settings(data)?;
        let unchanging = keyspace.tree.get_version_history_lock();
        list::read(&files::keys(data))?;
        drop(unchanging);

        // In this order, the tables hold whatever was in a journal that has gone.
        let journals = journal::open_all(data)?;
        let mut flushed = None;
        for table in keyspace.tree.current_version().iter_tables() {
            Flushed::include(&mut flushed, table)?;
        }
        recovery::check_journals(journals, flushed, version)
    };
    Ok(or_damage(check())?.err())
}
