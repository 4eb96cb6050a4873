//! The database's folder.
//!
//! | Entry | Holds |
//! |---|---|
//! | `lodger.lock` | Nothing. Locked while the database is open |
//! | `lodger.format` | The version of everything stored here, as text |
//! | `data/` | fjall's files |
//!
//! The last two are made under another name and renamed, so a crash during creation leaves a folder
//! that the next open can finish.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::engine::{FORMAT_VERSION, check_format};
use crate::{Error, ErrorKind, Result};

const LOCK: &str = "lodger.lock";
const FORMAT: &str = "lodger.format";
const NEW_FORMAT: &str = "lodger.format.new";
const DATA: &str = "data";
const NEW_DATA: &str = "data.new";

/// What file systems and file managers put in a folder that its owner thinks is empty.
const CLUTTER: [&str; 4] = ["lost+found", ".DS_Store", ".gitkeep", ".gitignore"];

pub(super) struct Folder {
    path: PathBuf,
    lock: File,
}

impl Folder {
    /// Takes a folder that holds a database of our format, or, with `create`, nothing yet.
    pub(super) fn lock(path: &Path, create: bool) -> Result<Self> {
        let io_failed = |error| failed(path, error);
        if path.as_os_str().is_empty() {
            return Err(Error::invalid("the path of the database is empty"));
        }
        if !path.join(FORMAT).try_exists().map_err(io_failed)? {
            if !create {
                let message = format!("there is no database at {}", path.display());
                return Err(Error::new(ErrorKind::NotFound, message));
            }
            create_durably(path).map_err(io_failed)?;
            check_unused(path)?;
        }
        let lock = File::options()
            .create(true)
            .truncate(false)
            .write(true)
            .open(path.join(LOCK))
            .map_err(io_failed)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(io_failed(error)),
            Err(TryLockError::WouldBlock) => {
                let message = format!(
                    "the database at {} is already open in another process, or elsewhere in this one; \
                     close it there, or share that handle",
                    path.display()
                );
                return Err(Error::new(ErrorKind::Locked, message));
            }
        };
        let folder = Self { path: path.to_owned(), lock };
        folder.check_format()?;
        Ok(folder)
    }

    /// Returns the path of fjall's files, which `create` makes if there are none yet.
    pub(super) fn data(&self, create: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let io_failed = |error| failed(&self.path, error);
        let (data, fresh) = (self.path.join(DATA), self.path.join(NEW_DATA));
        if !data.try_exists().map_err(io_failed)? {
            if fresh.exists() {
                fs::remove_dir_all(&fresh).map_err(io_failed)?;
            }
            create(&fresh)?;
            self.rename(NEW_DATA, DATA).map_err(io_failed)?;
        }
        Ok(data)
    }

    fn check_format(&self) -> Result<()> {
        let found = match fs::read(self.path.join(FORMAT)) {
            Ok(found) => found,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return self.write_format().map_err(|error| failed(&self.path, error));
            }
            Err(error) => return Err(failed(&self.path, error)),
        };
        if found.trim_ascii() == b"1" {
            return self.write_format().map_err(|error| failed(&self.path, error));
        }
        check_format(found.trim_ascii(), self.path.display())
    }

    fn write_format(&self) -> io::Result<()> {
        let mut file = File::create(self.path.join(NEW_FORMAT))?;
        writeln!(file, "{FORMAT_VERSION}")?;
        file.sync_all()?;
        self.rename(NEW_FORMAT, FORMAT)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))?;
        sync_folder(&self.path)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Closing the file isn't enough while a child process that is being spawned shares it.
        let _ = self.lock.unlock();
    }
}

fn check_unused(path: &Path) -> Result<()> {
    for entry in fs::read_dir(path).map_err(|error| failed(path, error))? {
        let name = entry.map_err(|error| failed(path, error))?.file_name();
        let harmless = [LOCK, NEW_FORMAT].iter().chain(&CLUTTER).any(|known| name == **known);
        // Another process may have created the database since we looked.
        if !harmless && !path.join(FORMAT).exists() {
            let message = format!(
                "{} holds other files, such as {name:?}, and no Lodger database; choose an empty or new folder",
                path.display()
            );
            return Err(Error::new(ErrorKind::UnsupportedFormat, message));
        }
    }
    Ok(())
}

/// Creates a folder and its parents so that a power cut can't unlink them.
fn create_durably(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

fn sync_folder(path: &Path) -> io::Result<()> {
    // Windows can't open a folder as a file, and journals its renames itself.
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

fn failed(path: &Path, error: io::Error) -> Error {
    Error::caused_by(
        ErrorKind::Storage,
        format!("can't use {} as a database folder", path.display()),
        error,
    )
}
