//! Runs the engine suite on the embedded engine.
#![cfg(test)]

mod suite;

use lodger_kv::{Database, Options};
use tempfile::TempDir;

/// A folder for one database.
struct Site(TempDir);

impl Site {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn open(&self, options: Options) -> Database {
        options.open(self.0.path()).unwrap()
    }
}
