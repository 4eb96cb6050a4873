//! The database's folder: its lock, its format, and its creation.
//!
//! | Entry | Holds |
//! |---|---|
//! | `lodger.lock` | Nothing. Locked while the database is open |
//! | `lodger.socket` | Where [other processes](crate::engine::local) reach the one that has the lock |
//! | `lodger.format` | The version of everything stored here, as text |
//! | `data/` | fjall's [files](super::files) |
//!
//! Creation fills `data.new`, writes `lodger.format.new`, and renames the one and then the other. So
//! a crash leaves a folder that the next open can finish, and one that lacks `data/` or
//! `lodger.format` in any other way is damaged.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::files::mark;
use super::{disk, identity};
use crate::engine::{FORMAT_VERSION, check_format};
use crate::{Damage, Error, ErrorKind, Result};

const LOCK: &str = "lodger.lock";
pub(in crate::engine) const SOCKET: &str = "lodger.socket";
const FORMAT: &str = "lodger.format";
const NEW_FORMAT: &str = "lodger.format.new";
const DATA: &str = "data";
const NEW_DATA: &str = "data.new";
const SCRATCH: &str = "lodger.scratch";

/// Where a salvage builds its database, until that is whole.
const SALVAGE: &str = "unfinished-salvage";

/// What file systems and file managers put in a folder that its owner thinks is empty.
const CLUTTER: [&str; 4] = ["lost+found", ".DS_Store", ".gitkeep", ".gitignore"];

/// A folder whose files no other process uses while this lives.
pub(in crate::engine) struct Folder {
    path: PathBuf,
    /// `None` in a folder that is only read, and has lost its lock file.
    lock: Option<File>,
}

impl Folder {
    /// Takes a folder that holds a database, or, with `create`, nothing yet.
    pub(in crate::engine) fn lock(path: &Path, create: bool) -> Result<Self> {
        if !holds_database(path)? {
            if !create {
                return Err(not_found(path));
            }
            check_unused(path, &[])?;
        }
        Self::lock_for_writing(path)
    }

    /// Takes a folder for a salvage to fill, and returns a place in it for the work.
    pub(super) fn lock_empty(path: &Path) -> Result<(Self, PathBuf)> {
        let refuse_database = || {
            if holds_database(path)? {
                Err(Error::invalid(format!(
                    "{} already holds a database; choose an empty or new folder",
                    path.display()
                )))
            } else {
                Ok(())
            }
        };
        refuse_database()?;
        check_unused(path, &[SALVAGE])?;
        let folder = Self::lock_for_writing(path)?;
        refuse_database()?;
        let workplace = path.join(SALVAGE);
        disk::remove_folder(&workplace).map_err(|error| failed(path, error))?;
        Ok((folder, workplace))
    }

    /// Takes a database that may be damaged, and writes nothing to it.
    pub(super) fn lock_for_reading(path: &Path) -> Result<Self> {
        if !holds_database(path)? {
            return Err(not_found(path));
        }
        let lock = match File::open(path.join(LOCK)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(opened.map_err(|error| failed(path, error))?),
        };
        lock.iter().try_for_each(|lock| check_locked(path, lock.try_lock_shared()))?;
        Ok(Self { path: path.to_owned(), lock })
    }

    fn lock_for_writing(path: &Path) -> Result<Self> {
        let lock = disk::private_file().open(path.join(LOCK)).map_err(|it| failed(path, it))?;
        check_locked(path, lock.try_lock())?;
        Ok(Self { path: path.to_owned(), lock: Some(lock) })
    }

    /// Makes sure that the folder holds a database of our format. `create` fills a new `data/`.
    pub(super) fn prepare(&self, create: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let io_failed = |error| failed(&self.path, error);
        if let Some(format) = self.format()? {
            return self.check_format(&format);
        }
        if !self.data().try_exists().map_err(io_failed)? {
            let fresh = self.path.join(NEW_DATA);
            disk::remove_folder(&fresh).map_err(io_failed)?;
            disk::create_folder(&fresh).map_err(io_failed)?;
            create(&fresh)?;
            return self.install(&fresh);
        }
        if !self.path.join(NEW_FORMAT).exists() {
            return Err(Damage::missing(&self.path.join(FORMAT)).into());
        }
        self.write_format()
    }

    /// Lends `work` an empty folder inside this one.
    pub(super) fn with_scratch(&self, work: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let io_failed = |error| failed(&self.path, error);
        let scratch = self.path.join(SCRATCH);
        disk::remove_folder(&scratch).map_err(io_failed)?;
        disk::create_folder(&scratch).map_err(io_failed)?;
        let outcome = work(&scratch);
        outcome.and(disk::remove_folder(&scratch).map_err(io_failed))
    }

    /// Makes a closed and whole `data/` from elsewhere in the folder its own.
    pub(super) fn install(&self, data: &Path) -> Result<()> {
        let install = || {
            disk::close_to_others(data)?;
            // fjall leaves some of its folders unsynced.
            disk::sync_folders(data)?;
            disk::write_file(&self.path.join(NEW_FORMAT), &[])?;
            disk::sync_folder(&self.path)?;
            disk::rename(data, &self.data())
        };
        install().map_err(|error| failed(&self.path, error))?;
        self.write_format()
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn give_to_owner(&self) -> io::Result<()> {
        identity::give_to_owner(&self.path, &[LOCK, FORMAT, DATA])
    }

    pub(super) fn data(&self) -> PathBuf {
        data_in(&self.path)
    }

    /// Returns what `lodger.format` holds, if it is there.
    pub(super) fn format(&self) -> Result<Option<Vec<u8>>> {
        match fs::read(self.path.join(FORMAT)) {
            Ok(found) => Ok(Some(found.trim_ascii().to_vec())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(failed(&self.path, error)),
        }
    }

    pub(super) fn check_format(&self, found: &[u8]) -> Result<()> {
        if found.is_empty() || !found.iter().all(u8::is_ascii_digit) {
            return Err(Damage::at(&self.path.join(FORMAT), 0, "it names no format").into());
        }
        check_format(found, self.path.display())
    }

    pub(super) fn write_format(&self) -> Result<()> {
        disk::replace_file(&self.path.join(FORMAT), format!("{FORMAT_VERSION}\n").as_bytes())
            .map_err(|error| failed(&self.path, error))
    }

    pub(super) fn forget_format(&self) -> Result<()> {
        fs::remove_file(self.path.join(FORMAT)).map_err(|error| failed(&self.path, error))
    }

    pub(super) fn has_only_unfinished_data(&self) -> bool {
        self.path.join(NEW_DATA).exists() && !self.data().exists()
    }

    pub(super) fn close_to_others(&self) -> Result<()> {
        disk::close_to_others(&self.data())
            .and_then(|()| disk::sync_folder(&self.data()))
            .map_err(|error| failed(&self.path, error))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Closing the file isn't enough while a child process that is being spawned shares it.
        self.lock.iter().for_each(|lock| drop(lock.unlock()));
    }
}

pub(in crate::engine) fn lock_in(folder: &Path) -> PathBuf {
    folder.join(LOCK)
}

pub(in crate::engine) fn data_in(folder: &Path) -> PathBuf {
    folder.join(DATA)
}

/// Many folders have a `data/` of their own, so that alone proves nothing.
fn holds_database(path: &Path) -> Result<bool> {
    if path.as_os_str().is_empty() {
        return Err(Error::invalid("the path of the database is empty"));
    }
    let data = data_in(path);
    let has_format = path.join(FORMAT).try_exists().map_err(|error| failed(path, error))?;
    Ok(has_format || mark::path(&data).exists() || (path.join(LOCK).exists() && data.exists()))
}

/// Creates the folder if need be, and refuses one with files that aren't ours or `allowed`.
fn check_unused(path: &Path, allowed: &[&str]) -> Result<()> {
    let io_failed = |error| failed(path, error);
    disk::create_folder(path).map_err(io_failed)?;
    for entry in fs::read_dir(path).map_err(io_failed)? {
        let name = entry.map_err(io_failed)?.file_name();
        let is_among = |names: &[&str]| names.iter().any(|known| name == **known);
        let is_ours = is_among(&[LOCK, SOCKET, NEW_FORMAT, NEW_DATA]) && path.join(LOCK).exists();
        // Another process may have created the database since we looked.
        if !(is_ours || is_among(&CLUTTER) || is_among(allowed) || holds_database(path)?) {
            let message = format!(
                "{} holds other files, such as {name:?}, and no Lodger database; choose an empty or new folder",
                path.display()
            );
            return Err(Error::new(ErrorKind::UnsupportedFormat, message));
        }
    }
    Ok(())
}

fn check_locked(path: &Path, locked: std::result::Result<(), TryLockError>) -> Result<()> {
    locked.map_err(|error| match error {
        TryLockError::Error(error) => failed(path, error),
        TryLockError::WouldBlock => {
            let message = format!(
                "the database at {} is already open, in this process or in another process that \
                 can't share it for this; close it there first",
                path.display()
            );
            Error::new(ErrorKind::Locked, message)
        }
    })
}

fn not_found(path: &Path) -> Error {
    Error::new(ErrorKind::NotFound, format!("there is no database at {}", path.display()))
}

pub(in crate::engine) fn failed(path: &Path, error: io::Error) -> Error {
    Error::caused_by(
        ErrorKind::Storage,
        format!("can't use {} as a database folder", path.display()),
        error,
    )
}
