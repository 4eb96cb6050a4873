//! What a device keeps beside each record: the server's tag, and a mark while it has unsent edits.
//!
//! The mark is written in the edit's own commit, so no crash can come between them. It holds the *base*:
//! the record as the server had it under that tag. Later edits leave the base alone, so the outbox has
//! a row for each record, however often that is edited.

use prost::Message;

use crate::error::{OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::TypeId;
use crate::format::layout::StoreKeys;
use crate::kv;
use crate::kv::tuple::{Packed, unpack};
use crate::store::state::StoreState;

/// A record's type and packed primary key.
pub(crate) type RecordId<'k> = (TypeId, &'k [u8]);

/// The same, owned.
pub(crate) type Id = (TypeId, Vec<u8>);

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Mark {
    /// `None` if the server had no such record.
    #[prost(bytes = "vec", optional, tag = "1")]
    pub(crate) base: Option<Vec<u8>>,
    /// Tells a deletion from a record that a salvage has lost.
    #[prost(bool, tag = "2")]
    pub(crate) is_deleted: bool,
    /// It was deleted and made again, so it is a new record and no edit of the base.
    #[prost(bool, tag = "3")]
    pub(crate) is_recreated: bool,
    /// The incarnation of the device's store in which the record began to differ from the base. The edit is
    /// surely unsent only while that lasts, since the device may have gone on after a backup. It is
    /// `None` if the record was here before the store was a device's, and may be a copy of the server's.
    #[prost(uint32, optional, tag = "4")]
    pub(crate) made_in: Option<u32>,
    /// The packed type and key of the record whose edit has made this one: a deletion through a reference, or the
    /// arrival of this record in another zone. This edit isn't sent without that one, and is undone with it.
    #[prost(bytes = "vec", optional, tag = "5")]
    pub(crate) cause: Option<Vec<u8>>,
    /// The key that it had in another zone. It brings its time of creation from there.
    #[prost(bytes = "vec", optional, tag = "6")]
    pub(crate) moved_from: Option<Vec<u8>>,
    /// The record with the user's unsent edits, if it has been deleted for a `cause`.
    #[prost(bytes = "vec", optional, tag = "7")]
    pub(crate) own: Option<Vec<u8>>,
}

/// A save or deletion that is made on the device. The last three fields are those of its mark.
#[derive(Default)]
pub(super) struct LocalEdit<'a> {
    pub(super) old: Option<&'a [u8]>,
    pub(super) is_deleted: bool,
    pub(super) moved_from: Option<Vec<u8>>,
    pub(super) cause: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Tag {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) tag: Vec<u8>,
    #[prost(bool, tag = "2")]
    pub(crate) is_deletion: bool,
    /// How many pulls had begun from the start when the server last named the record.
    #[prost(uint64, tag = "3")]
    pub(crate) generation: u64,
    /// Set until the version is returned to a server that has lost it: the number of that loss.
    #[prost(uint32, optional, tag = "4")]
    pub(crate) loss: Option<u32>,
}

/// A row that lies beside a record.
pub(crate) trait Beside: Message + Default {
    const AREA: StoreArea;

    fn of(stored: &[u8]) -> Result<Self> {
        Self::decode(stored).or_corrupt("what the device knows of a record")
    }

    fn read(
        tx: &kv::Transaction,
        keys: &StoreKeys,
        (type_id, key): RecordId<'_>,
    ) -> Result<Option<Self>> {
        tx.get(keys.beside(Self::AREA, type_id, key))?.map(|stored| Self::of(&stored)).transpose()
    }

    fn write(
        &self,
        tx: &mut kv::Transaction,
        keys: &StoreKeys,
        (type_id, key): RecordId<'_>,
    ) -> Result<()> {
        Ok(tx.set(keys.beside(Self::AREA, type_id, key), self.encode_to_vec())?)
    }

    fn remove(
        tx: &mut kv::Transaction,
        keys: &StoreKeys,
        (type_id, key): RecordId<'_>,
    ) -> Result<()> {
        Ok(tx.clear(keys.beside(Self::AREA, type_id, key))?)
    }
}

impl Mark {
    /// Returns `made_in` for an edit of a base that is known to be the server's.
    pub(crate) fn now(state: &StoreState) -> Option<u32> {
        Some(state.header.incarnation.0)
    }

    pub(crate) fn caused_by(&self) -> Result<Option<Id>> {
        let cause = self.cause.as_deref().map(unpack).transpose().or_corrupt("an edit's cause")?;
        Ok(cause.map(|(type_id, Packed(key))| (type_id, key.to_vec())))
    }

    /// Returns whether the edit can be the cause of others.
    pub(crate) fn has_effects(&self) -> bool {
        self.is_deleted || (self.moved_from.is_some() && self.base.is_none())
    }
}

impl Beside for Mark {
    const AREA: StoreArea = StoreArea::Outbox;
}

impl Beside for Tag {
    const AREA: StoreArea = StoreArea::Tags;
}

pub(super) fn mark(
    tx: &mut kv::Transaction,
    state: &StoreState,
    id: RecordId<'_>,
    LocalEdit { old, is_deleted, moved_from, cause }: LocalEdit<'_>,
) -> Result<()> {
    let keys = &state.keys;
    let own = old.filter(|_| cause.is_some()).map(<[u8]>::to_vec);
    let mark = match Mark::read(tx, keys, id)? {
        Some(mark) if mark.is_deleted != is_deleted => {
            let own = own.filter(|_| mark.cause.is_none());
            Mark { is_deleted, is_recreated: !is_deleted, moved_from, cause, own, ..mark }
        }
        // An edit of the user's own must not be undone with that of a reference.
        Some(mark) if mark.cause.is_some() && cause.is_none() => Mark { cause, ..mark },
        Some(_) => return Ok(()),
        None => {
            let is_synced = Tag::read(tx, keys, id)?.is_some_and(|tag| !tag.is_deletion);
            let base = old.filter(|_| is_synced).map(<[u8]>::to_vec);
            let is_inherited = old.is_some() && !is_synced;
            let made_in = Mark::now(state).filter(|_| !is_inherited);
            let own = own.filter(|_| is_inherited);
            Mark { base, is_deleted, is_recreated: false, made_in, cause, moved_from, own }
        }
    };
    mark.write(tx, keys, id)
}

/// Follows the purge of a deletion, unless the server has yet to hear of that.
pub(crate) fn forget(tx: &mut kv::Transaction, keys: &StoreKeys, id: RecordId<'_>) -> Result<()> {
    let is_settled =
        Tag::read(tx, keys, id)?.is_some_and(|tag| tag.is_deletion && tag.loss.is_none());
    if is_settled && Mark::read(tx, keys, id)?.is_none() {
        Tag::remove(tx, keys, id)
    } else {
        Ok(())
    }
}
