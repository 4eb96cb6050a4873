//! The files under `data/`, read without fjall. No code outside this folder knows their layout.
//!
//! fjall can't be trusted to open damaged files. It cuts a journal at the first entry that it can't
//! parse, makes missing files anew, and deletes the tables that a damaged list doesn't name.
//!
//! | File | Holds |
//! |---|---|
//! | `version` | fjall's format |
//! | `lock` | Nothing |
//! | `<n>.jnl` | A [journal] |
//! | `keyspaces/<id>/current`, `v<n>` | The [list] of tables. Keyspace 0 has fjall's [settings], and 1 our keys |
//! | `keyspaces/<id>/tables/<n>` | A [table] |
//! | `lodger.synced` | Our own [mark]: the last commit that is known to be on disk |
//!
//! Numbers are little-endian.

pub(super) mod journal;
pub(super) mod list;
pub(super) mod mark;
pub(super) mod settings;
pub(super) mod table;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::{Damage, Error, ErrorKind};

/// The id of the keyspace with fjall's settings.
const SETTINGS: u64 = 0;
/// The id of the keyspace with our keys.
const KEYS: u64 = 1;

/// Why a file can't be used.
pub(super) enum Fault {
    Damaged(Damage),
    /// The file may well be sound, as when we lack the right to read it.
    Failed(Error),
}

pub(super) type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    pub(super) fn of(path: &Path, error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound {
            return Damage::missing(path).into();
        }
        let message = format!("can't use {}", path.display());
        Self::Failed(Error::caused_by(ErrorKind::Storage, message, error))
    }
}

impl From<Damage> for Fault {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Damaged(damage) => damage.into(),
            Fault::Failed(error) => error,
        }
    }
}

/// Turns damage into a value, for callers that go on past it.
pub(super) fn or_damage<T>(result: Result<T>) -> crate::Result<std::result::Result<T, Damage>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Fault::Damaged(damage)) => Ok(Err(damage)),
        Err(Fault::Failed(error)) => Err(error),
    }
}

/// Checks the small files that say what kind of database fjall is to open.
pub(super) fn check_settings(data: &Path) -> Result<()> {
    let version = data.join("version");
    if read(&version)? != b"FJL\x03" {
        return Err(Damage::at(&version, 0, "it names no format of fjall's").into());
    }
    let tables = list::read(&keyspace(data, SETTINGS))?.into_iter().flatten();
    tables.into_iter().try_for_each(|listed| table::check(&listed.path, listed.checksum))
}

/// Returns the folder with the tables of our keys, and their list.
pub(super) fn keys(data: &Path) -> PathBuf {
    keyspace(data, KEYS)
}

/// Makes fjall's lock file if a copy has left it out, as tools do with empty files.
pub(super) fn ensure_lock(data: &Path) -> Result<()> {
    let lock = data.join("lock");
    let created = File::options().create(true).append(true).open(&lock);
    created.map(drop).map_err(|error| Fault::of(&lock, error))
}

fn keyspace(data: &Path, id: u64) -> PathBuf {
    data.join("keyspaces").join(id.to_string())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| Fault::of(path, error))
}

/// Returns the files in `folder` whose names are a number and then `suffix`, by their numbers.
fn numbered(folder: &Path, suffix: &str) -> Result<Vec<PathBuf>> {
    let failed = |error| Fault::of(folder, error);
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).map_err(failed)? {
        let path = entry.map_err(failed)?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if let Some(number) = name.strip_suffix(suffix).and_then(|it| it.parse::<u64>().ok()) {
            files.push((number, path));
        }
    }
    files.sort();
    Ok(files.into_iter().map(|(_, path)| path).collect())
}

/// Takes `N` bytes off the front of `input`.
fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    input.split_off(..N)?.try_into().ok()
}
