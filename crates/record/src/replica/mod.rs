//! What `lodger-cluster` needs of a node. None of it is a promise to applications.
//!
//! A store in a cluster has a [`Seat`] on each of its nodes, and all hold the same keys and values.
//! Every commit at the home also puts a recording of itself in a [log], and the other seats replay
//! that. So a copy is exact, whatever kinds of index, builds or purges the writes belong to.
//!
//! Each seat knows the highest *epoch* that it has been told of, and refuses work from any lower.
//! Which seat is the home in which epoch is for the cluster's directory to say.
//!
//! | Key under `store, SEAT` | Value |
//! |---|---|
//! | `STATE` | epoch, role; while it is filled also that epoch and the first key that it lacks |
//! | `PIN` | at the home: the position that a seat which is being filled needs the log from |
//! | `FLOOR` | the position of the last entry that has been trimmed |
//! | `LOG, epoch, versionstamp` | a piece of a recording |

mod follow;
mod log;
mod seat;

use std::sync::Arc;

pub use follow::Mishap;
pub use log::Position;
pub use seat::{Charter, Seat};
pub(crate) use seat::{check_tenure, has_seat};

use crate::kv::Subspace;
use crate::layout::{StoreArea, StoreKeys};
use crate::tenant::directory;
use crate::{Database, RecordStore, Result, Schema, TenantPath, kv};

/// Finds a store for each call.
pub trait Router: Send + Sync {
    /// Runs `attempt` on a handle of the store where it now lives, and again if that has changed or
    /// failed. An attempt returns the bytes that it has read and written.
    fn run(&self, store: &RecordStore, intent: Intent, attempt: Attempt<'_>) -> Result<()>;
}

/// One try at a call.
pub type Attempt<'a> = &'a mut dyn FnMut(&RecordStore) -> Result<u64>;

/// What a call needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// Any copy that the handle allows.
    Read,
    /// The home, if the store exists.
    ReadHome,
    /// The home. The store is created if need be.
    Write,
}

#[derive(Clone, Copy)]
enum Part {
    State = 0,
    Pin = 1,
    Floor = 2,
    Log = 3,
}

fn space(keys: &StoreKeys, part: Part) -> Subspace {
    keys.area(StoreArea::Seat).child(part as i32)
}

/// Returns the key-value store of a database. Keys that start with a string are free for others.
pub fn keys_of(db: &Database) -> &kv::Database {
    &db.0.kv
}

/// Ends the waits for changes of a store that isn't in this database.
pub fn announce(tx: &mut kv::Transaction, path: &TenantPath) {
    tx.add_write_conflict(kv::KeyRange::key(directory::key(path)));
}

/// Returns a hash of a schema's content.
pub fn hash_of(schema: &Schema) -> Result<[u8; 16]> {
    Ok(schema.definition()?.hash())
}

/// Enters a schema in one database's catalog, and gives another the whole family in that order.
pub fn share_schema(schema: &Schema, authority: &Database, node: &Database) -> Result<()> {
    let (definition, catalog) = (schema.definition()?, &authority.0.catalog);
    let versions: Vec<Arc<_>> = authority.0.kv.try_transact(|tx| {
        // The catalog can read only what it has been shown or has stored.
        catalog.model(definition, &[], None)?;
        catalog.join(tx, definition).and_then(|()| catalog.versions(tx, definition.family()))
    })?;
    node.0.kv.try_transact(|tx| node.0.catalog.adopt(tx, &versions))
}
