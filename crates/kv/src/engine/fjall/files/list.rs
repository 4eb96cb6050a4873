//! Reading a keyspace's list of tables.
//!
//! `current` holds a number `n` (8 bytes), the XXH3-128 of the file `v<n>`, and a zero. fjall writes
//! that checksum and never compares it. The section `tables` of `v<n>` holds the number of levels
//! (1), for each its runs (1), for each its tables (4), and for each its id (8), a zero, its
//! checksum (16) and a number (8) to add to its sequence numbers.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_128;

use super::{Result, numbered, take};
use crate::Damage;

/// A table, as its list describes it.
pub(crate) struct Listed {
    pub(crate) path: PathBuf,
    /// The XXH3-128 of the whole file.
    pub(crate) checksum: u128,
    pub(crate) seqno_offset: u64,
}

/// Tables whose keys don't overlap, in key order.
pub(crate) type Run = Vec<Listed>;

pub(crate) fn read(keyspace: &Path) -> Result<Vec<Run>> {
    let current = keyspace.join("current");
    let Some(Current { number, checksum }) = parse_current(&super::read(&current)?) else {
        return Err(Damage::at(&current, 0, "it names no list of tables").into());
    };
    let path = keyspace.join(format!("v{number}"));
    if !path.exists() {
        return Err(Damage::at(&current, 0, "the list of tables that it names is missing").into());
    }
    let list = super::read(&path)?;
    let runs = (xxh3_128(&list) == checksum).then(|| parse_list(keyspace, &list)).flatten();
    runs.ok_or_else(|| Damage::at(&path, 0, "it doesn't match the checksum in `current`").into())
}

/// Returns every table that lies in the folder, each as a run, for when the list is lost.
pub(crate) fn unlisted(keyspace: &Path) -> Result<Vec<Run>> {
    let run = |path| vec![Listed { path, checksum: 0, seqno_offset: 0 }];
    Ok(numbered(&keyspace.join("tables"), "")?.into_iter().map(run).collect())
}

/// Names the list of tables that is in force.
struct Current {
    number: u64,
    checksum: u128,
}

fn parse_current(mut input: &[u8]) -> Option<Current> {
    let number = u64::from_le_bytes(take(&mut input)?);
    let checksum = u128::from_le_bytes(take(&mut input)?);
    (input == [0]).then_some(Current { number, checksum })
}

fn parse_list(keyspace: &Path, list: &[u8]) -> Option<Vec<Run>> {
    let sections = sfa::Reader::from_reader(&mut Cursor::new(list)).ok()?;
    let mut input = list.get(sections.toc().section(b"tables")?.pos() as usize..)?;
    let mut runs = Vec::new();
    for _level in 0..u8::from_le_bytes(take(&mut input)?) {
        for _run in 0..u8::from_le_bytes(take(&mut input)?) {
            let tables = u32::from_le_bytes(take(&mut input)?);
            let run = (0..tables).map(|_| parse_table(keyspace, &mut input));
            runs.push(run.collect::<Option<_>>()?);
        }
    }
    Some(runs)
}

fn parse_table(keyspace: &Path, input: &mut &[u8]) -> Option<Listed> {
    let id = u64::from_le_bytes(take(input)?);
    let [_checksum_kind] = take(input)?;
    Some(Listed {
        path: keyspace.join("tables").join(id.to_string()),
        checksum: u128::from_le_bytes(take(input)?),
        seqno_offset: u64::from_le_bytes(take(input)?),
    })
}
