//! How much a store holds, and may hold.
//!
//! The counters are atomic, so they cause no conflicts. A save checks the quota on its snapshot, and
//! its commit checks it again on the latest counters. If others have taken the room meanwhile, the
//! closure runs again, and then the save is refused.

use std::sync::Arc;

use super::state::StoreState;
use super::{Reader, Writer};
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::indexing::audit::records::for_each_record;
use crate::kv;
use crate::kv::Counters;
use crate::kv::unstable::{Ceiling, set_ceiling};
use crate::schema::compiled::CompiledType;

/// The slots of a type's counters, and of those of the assets.
pub(super) const RECORDS: u16 = 0;
pub(super) const BYTES: u16 = 1;

/// How much a store holds of one record type.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Size {
    /// The type's full name.
    pub record_type: String,
    /// How many records there are.
    pub records: u64,
    /// The bytes of their protobuf encodings. Indexes and the feed don't count.
    pub bytes: u64,
}

impl Reader<'_> {
    /// Returns how much the store holds of each record type, in the order of their names.
    pub fn sizes(&self) -> Result<Vec<Size>> {
        let types = &self.program_schema().types;
        let amounts = counts(self.kv().reader(), &self.state, types)?;
        let size = |(record_type, Amount { records, bytes }): (&CompiledType, Amount)| Size {
            record_type: record_type.name().to_owned(),
            records,
            bytes,
        };
        Ok(types.iter().zip(amounts).map(size).collect())
    }

    /// Returns the bytes of all records, and makes no commit conflict.
    pub(crate) fn stored_bytes(&self) -> Result<u64> {
        let amounts = counts(self.kv().snapshot(), &self.state, &self.state.stored_schema.types)?;
        Ok(amounts.iter().map(|amount| amount.bytes).sum())
    }

    /// Returns how many assets it holds, as the type `lodger.Asset`. The bytes include those that are still arriving.
    pub fn size_of_assets(&self) -> Result<Size> {
        let Amount { records, bytes } = asset_amount(self.kv().reader(), &self.state)?;
        Ok(Size { record_type: lodger_schema::ASSET.to_owned(), records, bytes })
    }

    /// Returns the most bytes that the store's records and assets may take, if there is a limit.
    pub fn quota(&self) -> Option<u64> {
        self.state.header.quota
    }
}

impl Writer<'_> {
    /// Limits the [bytes](Size::bytes) of the store's records and assets, or lifts the limit. It creates the store.
    ///
    /// A save that would grow the store past it fails with `QuotaExceeded`. Deletes and saves that
    /// shrink a record always work.
    pub fn set_quota(&mut self, bytes: Option<u64>) -> Result<()> {
        self.change_header(|header| header.quota = bytes)?;
        // The saves so far have met the old quota, as long as no other commit has added to the store.
        let state = Arc::clone(&self.state);
        let tx = self.kv_mut()?;
        if set_ceiling(tx, state.id.0, None).is_some() {
            tx.add_read_conflict(&state.keys.area(StoreArea::Usage));
        }
        Ok(())
    }

    /// Returns what the commit has to check, if the change needs room.
    pub(super) fn check_quota(
        &self,
        state: &StoreState,
        growth: &Counters,
    ) -> Result<Option<Ceiling>> {
        let (Some(quota), Ok(growth @ 1..)) =
            (state.header.quota, u64::try_from(growth.get(BYTES)))
        else {
            return Ok(None);
        };
        let types = &state.stored_schema.types;
        let of_types = types.iter().map(|record_type| state.keys.usage(record_type.id));
        let keys = Vec::from_iter(of_types.chain([state.keys.asset_usage()]));
        let amounts = amounts_at(self.kv().snapshot(), &keys)?;
        let used = amounts.iter().fold(0, |sum: u64, amount| sum.saturating_add(amount.bytes));
        if used.saturating_add(growth) <= quota {
            let keys = keys.into_iter().map(Into::into).collect();
            return Ok(Some(Ceiling { keys, slot: BYTES, most: quota }));
        }
        let message = format!(
            "the store holds {used} bytes of its quota of {quota}, and the save needs {growth} more"
        );
        Err(Error::new(ErrorKind::QuotaExceeded, message))
    }
}

/// What the counters say of one type, or of several.
#[derive(Clone, Copy, Default)]
pub(crate) struct Amount {
    pub(crate) records: u64,
    pub(crate) bytes: u64,
}

pub(crate) fn total<'m>(
    reader: kv::Reader<'_>,
    state: &StoreState,
    types: impl IntoIterator<Item = &'m CompiledType>,
) -> Result<Amount> {
    let add = |sum: Amount, more: Amount| Amount {
        records: sum.records.saturating_add(more.records),
        bytes: sum.bytes.saturating_add(more.bytes),
    };
    Ok(counts(reader, state, types)?.into_iter().fold(Amount::default(), add))
}

fn counts<'m>(
    reader: kv::Reader<'_>,
    state: &StoreState,
    types: impl IntoIterator<Item = &'m CompiledType>,
) -> Result<Vec<Amount>> {
    let keys = types.into_iter().map(|record_type| state.keys.usage(record_type.id));
    amounts_at(reader, &Vec::from_iter(keys))
}

pub(crate) fn asset_amount(reader: kv::Reader<'_>, state: &StoreState) -> Result<Amount> {
    Ok(amounts_at(reader, &[state.keys.asset_usage()])?.pop().unwrap_or_default())
}

fn amounts_at(reader: kv::Reader<'_>, keys: &[Vec<u8>]) -> Result<Vec<Amount>> {
    const USAGE: &str = "the count of records and bytes";
    let read = |stored: Option<kv::Bytes>| {
        let counters = Counters::decode(stored.as_deref()).or_corrupt(USAGE)?;
        let [records, bytes] =
            [RECORDS, BYTES].map(|slot| u64::try_from(counters.get(slot)).or_corrupt(USAGE));
        Ok(Amount { records: records?, bytes: bytes? })
    };
    reader.get_many(keys)?.into_iter().map(read).collect()
}

/// Works out a type's counters from its records.
pub(crate) fn recount(
    tx: &kv::Transaction,
    state: &StoreState,
    record_type: &CompiledType,
) -> Result<Counters> {
    let mut total = Counters::default();
    for_each_record(tx, &state.keys, record_type.id, |record| {
        let size = size_change(None, Some(record.body))?;
        Ok(size.iter().try_for_each(|(slot, count)| total.add(slot, count))?)
    })?;
    Ok(total)
}

/// Returns what replacing one encoded record with another adds to their type's counters.
pub(crate) fn size_change(old: Option<&[u8]>, new: Option<&[u8]>) -> Result<Counters> {
    let bytes = |record: Option<&[u8]>| record.map_or(0, <[u8]>::len) as i128;
    let mut growth = Counters::one(RECORDS, i128::from(new.is_some()) - i128::from(old.is_some()));
    growth.add(BYTES, bytes(new) - bytes(old))?;
    Ok(growth)
}
