//! The folders that this process has open.
//!
//! A second open could work as a guest of the first, but it would be slower for no reason, and is
//! most likely a mistake. Folders are told apart by their lock files, so the path doesn't matter.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use same_file::Handle;

use crate::engine::fjall::{failed, lock_in};
use crate::{Error, ErrorKind, Result};

static OPEN: Mutex<Vec<Arc<Handle>>> = Mutex::new(Vec::new());

/// Counts a folder as open while it lives.
pub(super) struct Presence {
    lock_file: Arc<Handle>,
}

impl Presence {
    pub(super) fn claim(folder: &Path) -> Result<Self> {
        let lock_file =
            Handle::from_path(lock_in(folder)).map_err(|error| failed(folder, error))?;
        let lock_file = Arc::new(lock_file);
        let mut open = OPEN.lock();
        if open.contains(&lock_file) {
            let message = format!(
                "the database at {} is already open in this process; clone that handle",
                folder.display()
            );
            return Err(Error::new(ErrorKind::Locked, message));
        }
        open.push(Arc::clone(&lock_file));
        Ok(Self { lock_file })
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        OPEN.lock().retain(|known| *known != self.lock_file);
    }
}
