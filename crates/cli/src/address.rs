//! The arguments that say which database, store, type and index a command works on.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use lodger::{Database, ErrorKind, Options, RecordStore, Result, TenantPath, Value};
use lodger_cluster::Cluster;

use crate::failure::reword;
use crate::place::Place;

#[derive(Args)]
pub(crate) struct Db {
    /// The database's folder, or a postgres:// URL
    #[arg(value_name = "DB")]
    location: PathBuf,
}

impl Db {
    pub(crate) fn at(location: PathBuf) -> Self {
        Self { location }
    }

    /// Opens a database that exists, so that a mistyped path never becomes one.
    pub(crate) fn open(&self) -> Result<Place> {
        self.open_with(options().create(false))
    }

    pub(crate) fn open_keeping_deletions(&self, time: Duration) -> Result<Place> {
        self.open_with(options().create(false).keep_deletions(time))
    }

    pub(crate) fn open_or_create(&self) -> Result<Place> {
        self.open_with(options())
    }

    /// For a server, which is the application: it maintains the database as any other would.
    pub(crate) fn open_to_serve(&self, keep_deletions: Duration) -> Result<Place> {
        self.open_with(Database::options().keep_deletions(keep_deletions))
    }

    /// For the commands that do a cluster's work themselves, at the rate that they are given.
    pub(crate) fn open_cluster(&self) -> Result<Cluster> {
        Cluster::options().databases(options()).repair_in_background(false).open(&self.location)
    }

    pub(crate) fn create_cluster(&self, cluster: lodger_cluster::Options) -> Result<Cluster> {
        cluster.databases(options()).create(&self.location)
    }

    fn open_with(&self, options: Options) -> Result<Place> {
        Place::of(options.clone().open(&self.location)?, options)
    }
}

/// A command may wait for a slow reader of its output while it holds a snapshot. It finishes the
/// work that it causes, and leaves other maintenance alone, since it doesn't know how long the
/// application keeps deletions.
fn options() -> Options {
    Database::options().max_age(Duration::from_secs(24 * 3600)).maintain_in_background(false)
}

#[derive(Args)]
pub(crate) struct Store {
    #[command(flatten)]
    pub(crate) db: Db,

    /// The store's path, such as user/42/notes; percent-encode a / or % inside a segment
    pub(crate) tenant: TenantPath,
}

impl Store {
    /// Opens a store that exists, with the schema that the database keeps for it.
    pub(crate) fn open(&self) -> Result<RecordStore> {
        self.open_in(&self.db.open()?)
    }

    pub(crate) fn open_in(&self, db: &Place) -> Result<RecordStore> {
        match db.existing_store(&self.tenant) {
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && let Some(Ok(longer)) = db.tenants_under(&self.tenant).next() =>
            {
                Err(reword(&error, |cause| {
                    format!("{cause}; did you mean {:?}?", longer.to_string())
                }))
            }
            outcome => outcome,
        }
    }
}

#[derive(Args)]
pub(crate) struct Records {
    #[command(flatten)]
    pub(crate) store: Store,

    /// The short or full name of a record type
    #[arg(value_name = "TYPE")]
    pub(crate) type_name: String,
}

#[derive(Args)]
pub(crate) struct Index {
    /// The index's name
    #[arg(value_name = "INDEX")]
    pub(crate) name: String,

    /// The group, if the index has groups; repeat it for each column
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    pub(crate) group: Vec<String>,
}

/// Leaves it to the store to read each word as the type of its field.
pub(crate) fn values(words: &[String]) -> Vec<Value> {
    words.iter().map(Value::from).collect()
}
