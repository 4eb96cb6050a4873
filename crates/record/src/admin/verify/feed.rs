//! Checking and mending the change feed.
//!
//! It holds each record once, under the version in the record's envelope. Deletions can't be
//! recomputed, but each has a marker that says the same of it. A damaged feed may have misled a
//! client, or lost a deletion for good, so a commit that mends anything also expires all tokens.

use crate::error::{OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::TypeId;
use crate::format::version::Version;
use crate::indexing::audit::compare::{Emit, compare, digest, stored_rows};
use crate::indexing::audit::records::for_each_record;
use crate::kv;
use crate::kv::tuple::{Packed, Unpacker, unpack};
use crate::record::stored::StoredRecord;
use crate::schema::compiled::CompiledType;
use crate::store::feed::{FeedEntry, Tombstone};
use crate::store::state::StoreState;
use crate::store::{RecordStore, Writer};

pub(super) fn check(tx: &kv::Transaction, state: &StoreState) -> Result<Vec<String>> {
    let expect = |emit: Emit<'_>, area, record_type: &CompiledType, key: &[u8], version| {
        let entry = FeedEntry::new(&state.keys, record_type, key)?;
        for place in entry.keys(area, version) {
            emit(place.as_bytes(), digest(&entry.value()), &|| record_type.describe(key));
        }
        Ok(())
    };
    let stored = |area, emit: Emit<'_>| {
        stored_rows(
            tx,
            &state.keys.area(area),
            |owner| (!is_retired(state, owner)).then(|| digest(owner)),
            emit,
        )
    };
    let saves = |emit: Emit<'_>| {
        state.all_types().try_for_each(|record_type| {
            for_each_record(tx, &state.keys, record_type.id, |record| {
                expect(emit, StoreArea::Saves, record_type, record.key, record.envelope.version)
            })
        })
    };
    let markers = state.keys.area(StoreArea::Deleted);
    let deletions = |emit: Emit<'_>| {
        for row in tx.range(&markers) {
            let (marker, _) = row?;
            let owner = markers.strip(&marker)?;
            if !is_retired(state, owner) {
                let found =
                    latest(tx, state, owner)?.filter(|found| found.area == StoreArea::Deletions);
                let Latest { area, record_type, key, version } =
                    found.or_corrupt("the marker of a deletion")?;
                expect(emit, area, record_type, key, version)?;
            }
        }
        Ok(())
    };
    let mut problems = compare("feed entry", saves, |emit| stored(StoreArea::Saves, emit))?;
    problems.extend(compare("deletion", deletions, |emit| stored(StoreArea::Deletions, emit))?);
    Ok(problems)
}

/// What a change to the feed does to sync tokens.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tokens {
    Expire,
    /// No client has read the feed while it was wrong.
    Keep,
}

impl RecordStore {
    pub(crate) fn mend_feed(&self, state: &StoreState, tokens: Tokens) -> Result<()> {
        let keys = &state.keys;
        for area in [StoreArea::Saves, StoreArea::Deletions] {
            self.mend_rows(state.id, &keys.area(area), |tx, state, place, owner| {
                let is_right = |found: &Latest<'_>| {
                    found.entry(state).is_ok_and(|entry| {
                        entry.keys(found.area, found.version).any(|key| key.as_bytes() == place)
                    })
                };
                let is_kept = is_retired(state, owner)
                    || latest(tx.kv(), state, owner)?.as_ref().is_some_and(is_right);
                if is_kept { Ok(()) } else { tx.amend_feed(place, None, tokens) }
            })?;
        }
        let markers = keys.area(StoreArea::Deleted);
        self.mend_rows(state.id, &markers, |tx, state, marker, _| {
            let owner = markers.strip(marker)?;
            match latest(tx.kv(), state, owner)?.filter(|found| found.area == StoreArea::Deletions)
            {
                Some(found) => tx.insert_again(state, &found, tokens),
                None if is_retired(state, owner) => Ok(()),
                None => tx.amend_feed(marker, None, tokens),
            }
        })?;
        state.all_types().try_for_each(|record_type| {
            self.mend_rows(state.id, &keys.records(record_type.id), |tx, state, key, _| {
                latest(tx.kv(), state, keys.all().strip(key)?)?
                    .map_or(Ok(()), |found| tx.insert_again(state, &found, tokens))
            })
        })
    }
}

impl Writer<'_> {
    fn insert_again(
        &mut self,
        state: &StoreState,
        found: &Latest<'_>,
        tokens: Tokens,
    ) -> Result<()> {
        let entry = found.entry(state)?;
        for place in entry.keys(found.area, found.version) {
            if self.kv().get(place.as_bytes())?.is_none() {
                self.amend_feed(place.as_bytes(), Some(&entry.value()), tokens)?;
            }
        }
        Ok(())
    }

    fn amend_feed(&mut self, key: &[u8], value: Option<&[u8]>, tokens: Tokens) -> Result<()> {
        match value {
            Some(value) => self.kv_mut()?.set(key, value)?,
            None => self.kv_mut()?.clear(key)?,
        }
        if tokens == Tokens::Expire { self.expire_tokens() } else { Ok(()) }
    }
}

/// The last change to a record, by its envelope or else its marker.
struct Latest<'a> {
    area: StoreArea,
    record_type: &'a CompiledType,
    key: &'a [u8],
    version: Version,
}

impl<'a> Latest<'a> {
    fn entry(&self, state: &'a StoreState) -> Result<FeedEntry<'a>> {
        FeedEntry::new(&state.keys, self.record_type, self.key)
    }
}

/// `owner` is a type's id and a primary key. Whatever is damaged counts as missing.
fn latest<'a>(
    tx: &kv::Transaction,
    state: &'a StoreState,
    owner: &'a [u8],
) -> Result<Option<Latest<'a>>> {
    let Ok((type_id, Packed(key))) = unpack(owner) else { return Ok(None) };
    let record_type = state.type_numbered(type_id).ok().filter(|it| it.unpack_key(key).is_ok());
    let Some(record_type) = record_type.filter(|_| key.len() <= crate::limits::PRIMARY_KEY_BYTES)
    else {
        return Ok(None);
    };
    let (area, version) = match tx.get(state.keys.record(type_id, key))? {
        Some(stored) => (StoreArea::Saves, StoredRecord::version_if_intact(&stored)?),
        None => {
            let marker = tx.get(state.keys.deleted(type_id, key))?;
            (
                StoreArea::Deletions,
                marker.and_then(|it| Tombstone::decode(&it).ok()).map(|it| it.version),
            )
        }
    };
    Ok(version.map(|version| Latest { area, record_type, key, version }))
}

fn is_retired(state: &StoreState, owner: &[u8]) -> bool {
    Unpacker::new(owner)
        .read()
        .is_ok_and(|type_id: TypeId| state.header.schema.is_retired(type_id.0))
}
