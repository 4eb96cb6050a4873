//! Runs the engine suite as the guest of another process, and tests what only guests meet.
#![cfg(test)]
#![cfg(unix)]

mod processes;
mod suite;

use std::sync::Mutex;

use lodger_kv::{Database, Options};
use processes::other::Other;
use tempfile::TempDir;

/// A folder for one database, and the process that owns it.
struct Site(Mutex<Option<Other>>, TempDir);

impl Site {
    fn new() -> Self {
        Self(Mutex::default(), TempDir::new().unwrap())
    }

    fn open(&self, options: Options) -> Database {
        let mut owner = self.0.lock().unwrap();
        owner.take().into_iter().for_each(Other::close);
        // Some options count only for the process that creates the folder.
        drop(options.clone().open(&self.1).unwrap());
        *owner = Some(Other::open(self.1.path(), ""));
        let db = options.open(&self.1).unwrap();
        assert!(db.is_remote());
        db
    }
}
