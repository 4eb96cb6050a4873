//! A check that fjall leaves out: whether its lists of tables are intact.
//!
//! It stores a checksum of each list but never compares it, and it deletes whatever the list
//! doesn't name. So this has to run before fjall opens the folder.
//!
//! | File | Holds |
//! |---|---|
//! | `keyspaces/<id>/current` | `n` (64 bits), then the XXH3 (128 bits) of `v<n>`, little-endian |
//! | `keyspaces/<id>/v<n>` | The list |

use std::path::Path;
use std::{fs, io};

use xxhash_rust::xxh3::xxh3_128;

/// Fails with `InvalidData` if a list is damaged, and with `NotFound` if one is missing.
pub(super) fn check(data: &Path) -> io::Result<()> {
    for entry in fs::read_dir(data.join("keyspaces"))? {
        let keyspace = entry?.path();
        if keyspace.is_dir() && !is_intact(&keyspace)? {
            let message = format!("the list of tables in {} is damaged", keyspace.display());
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
    }
    Ok(())
}

fn is_intact(keyspace: &Path) -> io::Result<bool> {
    let current = fs::read(keyspace.join("current"))?;
    let Some((number, checksum)) = current.split_first_chunk() else { return Ok(false) };
    let list = fs::read(keyspace.join(format!("v{}", u64::from_le_bytes(*number))))?;
    Ok(checksum.starts_with(&xxh3_128(&list).to_le_bytes()))
}
