//! VALUE and UNIQUE indexes.
//!
//! An entry's *owner* is its record's primary key, after the type's id if the index is shared.
//!
//! | Kind | Key | Value |
//! |---|---|---|
//! | VALUE | columns, owner | the covered fields, as protobuf |
//! | UNIQUE | columns | the owner's length as a varint, the owner, the covered fields |
//!
//! So a unique check is one point read, which a Bloom filter usually answers. Nulls don't collide,
//! so a unique entry with a null in it is stored as a VALUE entry.

use prost::encoding::encode_varint;

use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::ids::TypeId;
use crate::indexing::kinds::{CompiledKind, TableLayout};
use crate::indexing::{Change, Entries, Entry, IndexKind, Update};
use crate::kv;
use crate::kv::tuple::{Packed, Unpacker, pack};
use crate::record::numbered::NumberedType;
use crate::record::wire::{self, Fields};

pub(crate) struct Ordered {
    pub(super) is_unique: bool,
    pub(super) omits_nulls: bool,
}

/// The record that has a unique value, in the error for another that wants it.
pub(crate) struct Holder {
    pub(crate) type_id: TypeId,
    pub(crate) key: Vec<u8>,
    pub(crate) index: String,
}

/// The value of an entry of a unique index.
pub(crate) struct UniqueValue<'a> {
    pub(crate) owner: &'a [u8],
    pub(crate) covered: &'a [u8],
}

impl CompiledKind for Ordered {
    fn table(&self) -> Option<TableLayout> {
        Some(TableLayout { area: None, is_unique: self.is_unique, omits_nulls: self.omits_nulls })
    }
}

impl IndexKind for Ordered {
    fn prepare<'a>(&self, change: &Change<'a>, update: &mut Update<'a>) -> Result<()> {
        let index = change.index;
        let Entries { removed, added, mut kept } = change.entries()?;
        let covered = |record: Option<&Fields<'_>>| {
            record.map_or(Ok(Vec::new()), |record| index.covering.apply(record))
        };
        let covering = covered(change.new)?;
        if !kept.is_empty() && covered(change.old)? == covering {
            kept.clear();
        }
        let shared_owner =
            index.def.shared.then(|| pack((change.record_type.id, change.primary_key())));
        let owner = shared_owner.as_deref().unwrap_or(change.key);
        let is_unique = |entry: &Entry| self.is_unique && entry.can_collide();

        for entry in &removed {
            update.clear((entry.columns(), Packed(if is_unique(entry) { &[] } else { owner })));
        }
        for entry in added.iter().chain(&kept) {
            if is_unique(entry) {
                let mut value = Vec::with_capacity(2 + owner.len() + covering.len());
                encode_varint(owner.len() as u64, &mut value);
                value.extend(owner.iter().chain(&covering));
                update.set(entry.columns(), value);
            } else {
                update.set((entry.columns(), Packed(owner)), &covering[..]);
            }
        }
        for entry in added.into_iter().filter(is_unique) {
            let change = *change;
            let columns = entry.columns().0.to_vec();
            update.check(entry.columns(), move |stored| {
                stored.map_or(Ok(()), |stored| Err(violation(&change, &columns, stored)?))
            });
        }
        Ok(())
    }
}

impl<'a> UniqueValue<'a> {
    pub(crate) fn decode(mut value: &'a [u8]) -> Result<Self> {
        const ENTRY: &str = "an entry of a unique index";
        let len = prost::decode_length_delimiter(&mut value).or_corrupt(ENTRY)?;
        let (owner, covered) = value.split_at_checked(len).or_corrupt(ENTRY)?;
        Ok(Self { owner, covered })
    }
}

/// `stored` is the entry that has the same `columns`.
pub(crate) fn violation(change: &Change<'_>, columns: &[u8], stored: &[u8]) -> Result<Error> {
    held_by(change, columns, UniqueValue::decode(stored)?.owner)
}

/// Refuses a change that gives a unique index which [holds duplicates](lodger_schema::Index) another one.
pub(crate) fn check_unique(tx: &kv::Transaction, change: &Change<'_>) -> Result<()> {
    for entry in change.entries()?.added.iter().filter(|entry| entry.can_collide()) {
        let holders = change.context.keys.index(change.index.id).child(entry.columns());
        if let Some((key, _)) = tx.range(&holders).limit(1).next().transpose()? {
            return Err(held_by(change, entry.columns().0, holders.strip(&key)?)?);
        }
    }
    Ok(())
}

fn held_by(change: &Change<'_>, columns: &[u8], owner: &[u8]) -> Result<Error> {
    let mut owner = Unpacker::new(owner);
    let owner_type = if change.index.def.shared {
        change.context.type_numbered(owner.read().or_corrupt("an entry of a shared index")?)?
    } else {
        change.record_type
    };
    Ok(duplicate(change, columns, owner_type, owner.rest()))
}

pub(crate) fn duplicate(
    change: &Change<'_>,
    columns: &[u8],
    owner_type: &NumberedType,
    owner: &[u8],
) -> Error {
    let message = format!(
        "{} is a duplicate: {} already has {} in the unique {}",
        change.record_type.describe(change.key),
        owner_type.describe(owner),
        wire::describe(&change.index.def.columns, columns),
        change.index,
    );
    Error::new(ErrorKind::UniqueViolation, message).attach(Holder {
        type_id: owner_type.id,
        key: owner.to_vec(),
        index: change.index.def.name.clone(),
    })
}
