//! Opening a database: migrating it if need be, and starting its maintenance.

use std::path::Path;

use super::maintenance::routine;
use crate::error::Result;
use crate::format::migration;
use crate::kv;
use crate::kv::Durability;
use crate::store::database::Database;
use crate::store::options::Options;

impl Database {
    /// Opens the database in a folder, and creates it if the folder is missing or empty. With the
    /// `postgres` feature, `location` can also be a `postgres://` URL.
    ///
    /// If another process has the folder open, this one works through it. Within a process a folder can
    /// be open only once: clone the handle to share it.
    pub fn open(location: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(location)
    }

    /// Opens an empty database for a test. Its commits are relaxed, and it is deleted on drop.
    pub fn temporary() -> Result<Self> {
        Self::options().durability(Durability::Relaxed).temporary()
    }
}

impl Options {
    /// Opens the database in a folder, or at a `postgres://` URL.
    pub fn open(self, location: impl AsRef<Path>) -> Result<Database> {
        self.extensions.check_names()?;
        let kv = self.kv.clone().open(location)?;
        self.start(kv)
    }

    /// Opens an empty database that is deleted when its last handle is dropped.
    pub fn temporary(self) -> Result<Database> {
        self.extensions.check_names()?;
        let kv = self.kv.clone().temporary()?;
        self.start(kv)
    }

    fn start(self, kv: kv::Database) -> Result<Database> {
        let db = Database::over(kv, self);
        if db.0.options.is_read_only() {
            return Ok(db);
        }
        migration::run(&db.0.kv, || db.now())?;
        if !db.0.options.maintains_in_background {
            return Ok(db);
        }
        Ok(db.with_maintenance(routine::start(db.clone())?))
    }
}
