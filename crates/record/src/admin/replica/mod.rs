//! What `lodger-cluster` needs of a node. None of it is a promise to applications.
//!
//! A store in a cluster has a [`Replica`] on each of its nodes, and all hold the same keys and values.
//! Every commit at the home also puts a recording of itself in a log, and the other replicas replay
//! that. So a copy is exact, whatever kinds of index, builds or purges the writes belong to.
//!
//! Each replica knows the highest *epoch* that it has been told of, and refuses work from any lower.
//! Which replica is the home in which epoch is for the cluster's directory to say.
//! Its keys are listed in `tenant/replicas.rs`.

mod follow;
pub(crate) mod lifecycle;
mod log;

use std::sync::Arc;

pub use self::follow::FollowError;
pub use self::lifecycle::{NewStore, Replica};
pub use self::log::Position;
use crate::error::Result;
use crate::format::tenants::{self, TenantPath};
use crate::kv;
use crate::schema::Schema;
use crate::store::database::Database;

pub use super::background::Background;
pub use super::transfer::{Backup, Extra, finished_move, hand_over, stage};
pub use crate::store::database::ReadCheck;
pub use crate::store::failures::Failures;
pub use crate::store::{Attempt, Intent, Router};

/// Returns the key-value store of a database. Keys that start with a string are free for others.
pub fn keys_of(db: &Database) -> &kv::Database {
    &db.0.kv
}

/// Ends the waits for changes of a store that isn't in this database.
pub fn announce(tx: &mut kv::Transaction, path: &TenantPath) {
    tx.add_write_conflict(kv::KeyRange::key(tenants::key(path)));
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
        catalog.compile(definition, &[], None)?;
        catalog.join(tx, definition).and_then(|()| catalog.versions(tx, definition.family()))
    })?;
    node.0.kv.try_transact(|tx| node.0.catalog.adopt(tx, &versions))
}
