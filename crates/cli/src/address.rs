//! The arguments that say which database, store, type and index a command works on.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use lodger::{Database, Options, RecordStore, Result, TenantPath, Value};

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
    pub(crate) fn open(&self) -> Result<Database> {
        options().create(false).open(&self.location)
    }

    pub(crate) fn open_keeping_deletions(&self, time: Duration) -> Result<Database> {
        options().create(false).keep_deletions(time).open(&self.location)
    }

    pub(crate) fn open_or_create(&self) -> Result<Database> {
        options().open(&self.location)
    }
}

/// A transaction's age is limited for the sake of other writers, and a command has none.
fn options() -> Options {
    Database::options().max_age(Duration::from_secs(24 * 3600))
}

/// Returns the tenant that was named, or else all.
pub(crate) fn one_or_all(
    db: &Database,
    named: Option<TenantPath>,
) -> impl Iterator<Item = Result<TenantPath>> + use<> {
    let all = named.is_none().then(|| db.tenants());
    named.map(Ok).into_iter().chain(all.into_iter().flatten())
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
        RecordStore::open_existing(&self.db.open()?, &self.tenant)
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
