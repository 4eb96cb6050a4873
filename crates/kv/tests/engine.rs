//! Runs the engine suite on the embedded engine, or with `LODGER_ENGINE=postgres` on that one.
#![cfg(test)]

mod suite;

use lodger_kv::{Database, Options};
use tempfile::TempDir;

/// A folder for one database, and the URL that takes its place.
struct Site(TempDir, Option<String>);

impl Site {
    fn new() -> Self {
        Self(TempDir::new().unwrap(), lodger_servers::chosen_url())
    }

    fn open(&self, options: Options) -> Database {
        options.open(self.1.as_ref().map_or(self.0.path(), AsRef::as_ref)).unwrap()
    }
}
