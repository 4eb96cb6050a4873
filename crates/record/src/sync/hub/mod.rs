//! The server's side of the sync protocol, for one store. It keeps nothing between calls but the store.
//!
//! Every call first checks the device's [`history`]. A [`pull`] then reads the feed. A [`push`] applies
//! edits whose tags still hold, and [`returns`] decides about versions that the store has lost. The hub
//! never merges: it sends back what it has, and the device does that. The [`gate`] and the store's
//! [`shares`] say what the user may do, and [`assets`] travel in calls of their own.

mod assets;
mod gate;
mod history;
mod plan;
mod pull;
mod push;
mod returns;
mod shares;

pub(super) use self::assets::MOST_CHUNKS;
pub use self::assets::{download, upload};
pub use self::gate::{Gate, Proposal};
pub(super) use self::pull::MOST_HELD;
pub use self::pull::{Heads, look, pull};
pub use self::push::{PUSH_EDITS, push};
pub(super) use self::returns::forget as forget_return;
pub use self::shares::{list_shares, share};
use super::messages::Change;
use crate::error::{Error, ErrorKind, Result};
use crate::format::ids::Timestamp;
use crate::format::tenants::deleted;
use crate::format::version::Version;
use crate::kv::tuple::{pack, unpack};
use crate::limits;
use crate::schema::compiled::CompiledType;
use crate::store::{Reader, RecordStore};
use crate::typed::Loaded;

/// An answer ends with the record that takes it past this.
const ANSWER_BYTES: usize = 4 << 20;

/// So many records may be loaded at once, however large they turn out to be.
const FEW_RECORDS: usize = 4;

/// Returns how many of `wanted` records to load at once. Each load is a round trip to a database
/// server, but nothing tells a record's size beforehand, apart from that of the whole store.
fn loadable(tx: &Reader<'_>, wanted: usize) -> Result<usize> {
    let is_safe =
        wanted <= FEW_RECORDS || tx.stored_bytes()? <= (FEW_RECORDS * limits::RECORD_BYTES) as u64;
    Ok(if is_safe { wanted.max(1) } else { FEW_RECORDS })
}

/// Finds a type of the server's program by its full name, or by one that it had before.
fn type_called<'r>(tx: &'r Reader<'_>, name: &str) -> Option<&'r CompiledType> {
    let schema = tx.program_schema();
    let had_name = |it: &&CompiledType| schema.definition.was_called(it.def(), name);
    schema.types.iter().find(|it| it.name() == name).or_else(|| schema.types.iter().find(had_name))
}

/// `store` is the handle that the call came to. In a cluster, its directory has the note.
fn was_deleted(store: &RecordStore, tx: &Reader<'_>) -> Result<bool> {
    if store.is_routed() {
        return store
            .database()
            .0
            .kv
            .try_read(|directory| deleted::is_noted(directory, store.path()));
    }
    deleted::is_noted(tx.kv(), store.path())
}

fn open_tag(tag: &[u8]) -> Result<Version> {
    let version = unpack::<Version>(tag).ok().filter(|it| !it.is_pending());
    version.ok_or_else(|| Error::invalid("the tag is damaged"))
}

fn tenant_deleted() -> Error {
    Error::new(
        ErrorKind::TenantDeleted,
        "the store has been deleted, so this device keeps its records but no longer syncs",
    )
}

/// With no `saved` record it is a deletion, and with no `version` one that has been forgotten.
fn change(
    name: &str,
    key: &[u8],
    version: Option<Version>,
    saved: Option<&Loaded<'_>>,
) -> Result<Change> {
    let envelope = saved.and_then(|saved| saved.envelope);
    let time = |time: Timestamp| time.to_system_time().map(Into::into);
    let author = saved.map(|saved| saved.author.name()).transpose()?.flatten();
    Ok(Change {
        r#type: name.to_owned(),
        key: key.to_vec(),
        tag: version.map(pack).unwrap_or_default(),
        record: saved.map(|saved| saved.body.to_vec()),
        created: envelope.and_then(|envelope| time(envelope.created)),
        modified: envelope.and_then(|envelope| time(envelope.modified)),
        modified_by: author.unwrap_or_default().to_owned(),
    })
}
