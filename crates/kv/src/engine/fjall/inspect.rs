//! Looks for the damage that fjall can't be trusted to open.
//!
//! - It makes missing files anew, so that the database looks empty.
//! - It stores a checksum of its list of tables but never compares it, and deletes the tables that
//!   the list doesn't name.
//! - It allocates for a table's sections before checking their number, which can abort the process.
//!
//! This is the only code that knows fjall's files. Their numbers are little-endian.
//!
//! | File | Holds |
//! |---|---|
//! | `<n>.jnl` | A journal |
//! | `keyspaces/<id>/current` | `n` (64 bits), then the XXH3 (128 bits) of `v<n>` |
//! | `keyspaces/<id>/v<n>` | The list of tables |
//! | `keyspaces/<id>/tables/<n>` | 16 bytes from its end, the offset of `TOC!` and the number of sections |

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_128;

/// A table has fewer than ten.
const MAX_SECTIONS: u32 = 1000;

/// Fails with `InvalidData` if a file is damaged, and with `NotFound` if one is missing.
pub(super) fn check(data: &Path) -> io::Result<()> {
    if count_journals(data)? == 0 || !data.join("version").exists() {
        let message = format!("files are missing from {}", data.display());
        return Err(io::Error::new(io::ErrorKind::NotFound, message));
    }
    for keyspace in entries(&data.join("keyspaces"))?.iter().filter(|path| path.is_dir()) {
        if !has_intact_list(keyspace)? {
            return Err(damaged("the list of tables in", keyspace));
        }
        // Git and object stores drop empty folders. fjall notices if a table has gone with this one.
        let tables = keyspace.join("tables");
        for table in if tables.try_exists()? { entries(&tables)? } else { Vec::new() } {
            // A crash leaves unfinished tables, and fjall tells those from unreadable ones itself.
            if count_sections(&table).is_ok_and(|sections| sections > Some(MAX_SECTIONS)) {
                return Err(damaged("the table", &table));
            }
        }
    }
    Ok(())
}

pub(super) fn count_journals(data: &Path) -> io::Result<usize> {
    Ok(entries(data)?
        .iter()
        .filter(|path| path.extension().is_some_and(|end| end == "jnl"))
        .count())
}

fn has_intact_list(keyspace: &Path) -> io::Result<bool> {
    let current = fs::read(keyspace.join("current"))?;
    let Some((number, checksum)) = current.split_first_chunk() else { return Ok(false) };
    let list = fs::read(keyspace.join(format!("v{}", u64::from_le_bytes(*number))))?;
    Ok(checksum.starts_with(&xxh3_128(&list).to_le_bytes()))
}

fn count_sections(table: &Path) -> io::Result<Option<u32>> {
    let mut file = File::open(table)?;
    let mut read_at = |place| {
        let mut bytes = [0; 8];
        file.seek(place).and_then(|_| file.read_exact(&mut bytes)).map(|()| bytes)
    };
    let offset = u64::from_le_bytes(read_at(SeekFrom::End(-16))?);
    Ok(match read_at(SeekFrom::Start(offset))? {
        [b'T', b'O', b'C', b'!', count @ ..] => Some(u32::from_le_bytes(count)),
        _ => None,
    })
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

fn damaged(what: &str, path: &Path) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("{what} {} is damaged", path.display()))
}
