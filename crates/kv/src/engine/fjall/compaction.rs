//! Compacting on request, without ever filling the disk.
//!
//! A flush that fails, or a commit that finds the disk full, stops all writes. So each step first
//! checks that it has room. The journals go first, since that step needs little and frees the most.

use parking_lot::Mutex;

use super::committer::Committer;
use super::folder::failed;
use super::storage::Storage;
use crate::conflict::KeySet;
use crate::engine::{CommitRequest, Engine, Purpose};
use crate::{Error, ErrorKind, KeyRange, Result};

/// More than a row adds to a table beyond its key and value, with its share of indexes and filters.
const ROW_OVERHEAD: u64 = 24;

pub(super) fn compact(engine: &dyn Engine, committer: &Mutex<Committer>) -> Result<()> {
    let storage = committer.lock().storage().clone();
    let checkpoint = || {
        check_room(&storage, storage.unflushed_bytes())?;
        // fjall drops a past version or a file only once the published snapshot is newer, and looks
        // for those only when it seals a memtable that isn't empty.
        let nothing = CommitRequest::touching(KeySet::default(), Vec::new());
        engine.commit(&*engine.snapshot(Purpose::Read)?, nothing)?;
        // Commits go on during the first flush, so the one that they wait for is small.
        storage.flush_memtables()?;
        committer.lock().retire_journals()
    };

    checkpoint()?;
    let tables = storage.keyspace.disk_space();
    if check_room(&storage, tables).is_err() {
        // After a large deletion, the new tables are far smaller than the old ones.
        let latest = committer.lock().latest().detach();
        let rows = latest.view.rows(&KeyRange::from(..));
        let sizes = rows.map(|row| row.map(|(key, value)| (key.len() + value.len()) as u64));
        let live = sizes.map(|size| size.map(|size| size + ROW_OVERHEAD)).sum::<Result<u64>>()?;
        check_room(&storage, live.min(tables))?;
    }
    storage.merge_tables()?;
    checkpoint()
}

/// Fails unless `bytes` can be written, with some room left for the commits that come meanwhile.
fn check_room(storage: &Storage, bytes: u64) -> Result<()> {
    let needed = bytes + bytes / 8 + (256 << 10);
    let free = fs4::available_space(&storage.data).map_err(|error| failed(&storage.data, error))?;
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
