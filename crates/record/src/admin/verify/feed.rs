//! Checking and mending the change feed.
//!
//! It holds each record once, under the version in the record's envelope. Deletions can't be
//! recomputed, but each has a marker that says the same of it. A damaged feed may have misled a
//! client, or lost a deletion for good, so a commit that mends anything also expires all tokens.

use crate::error::{OrCorrupt, Result};
use crate::format::envelope::Envelope;
use crate::format::layout::StoreArea;
use crate::format::version::Version;
use crate::indexing::audit::compare::{Emit, compare, digest, stored_rows};
use crate::indexing::audit::records::for_each_record;
use crate::kv;
use crate::kv::tuple::{Packed, Unpacker, unpack};
use crate::schema::compiled::TypeModel;
use crate::store::feed::{FeedEntry, Tombstone};
use crate::store::state::Home;
use crate::store::{RecordStore, Writer};

pub(super) fn check(tx: &kv::Transaction, home: &Home) -> Result<Vec<String>> {
    let expect = |emit: Emit<'_>, area, record_type: &TypeModel, key: &[u8], version| {
        let entry = FeedEntry::new(&home.keys, record_type, key)?;
        for place in entry.keys(area, version) {
            emit(place.as_bytes(), digest(&entry.value()), &|| record_type.describe(key));
        }
        Ok(())
    };
    let stored = |area, emit: Emit<'_>| {
        stored_rows(
            tx,
            &home.keys.area(area),
            |owner| (!is_retired(home, owner)).then(|| digest(owner)),
            emit,
        )
    };
    let saves = |emit: Emit<'_>| {
        home.model.types.iter().try_for_each(|record_type| {
            for_each_record(tx, &home.keys, record_type.id, |record| {
                expect(emit, StoreArea::Saves, record_type, record.key, record.envelope.version)
            })
        })
    };
    let markers = home.keys.area(StoreArea::Deleted);
    let deletions = |emit: Emit<'_>| {
        for row in tx.range(&markers) {
            let (marker, _) = row?;
            let owner = markers.strip(&marker)?;
            if !is_retired(home, owner) {
                let found =
                    latest(tx, home, owner)?.filter(|found| found.area == StoreArea::Deletions);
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
    pub(crate) fn mend_feed(&self, home: &Home, tokens: Tokens) -> Result<()> {
        let keys = &home.keys;
        for area in [StoreArea::Saves, StoreArea::Deletions] {
            self.mend_rows(home.id, &keys.area(area), |tx, home, place, owner| {
                let is_right = |found: &Latest<'_>| {
                    found.entry(home).is_ok_and(|entry| {
                        entry.keys(found.area, found.version).any(|key| key.as_bytes() == place)
                    })
                };
                let is_kept = is_retired(home, owner)
                    || latest(tx.kv(), home, owner)?.as_ref().is_some_and(is_right);
                if is_kept { Ok(()) } else { tx.amend_feed(place, None, tokens) }
            })?;
        }
        let markers = keys.area(StoreArea::Deleted);
        self.mend_rows(home.id, &markers, |tx, home, marker, _| {
            let owner = markers.strip(marker)?;
            match latest(tx.kv(), home, owner)?.filter(|found| found.area == StoreArea::Deletions) {
                Some(found) => tx.announce_again(home, &found, tokens),
                None if is_retired(home, owner) => Ok(()),
                None => tx.amend_feed(marker, None, tokens),
            }
        })?;
        home.model.types.iter().try_for_each(|record_type| {
            self.mend_rows(home.id, &keys.numbered(record_type.id), |tx, home, key, _| {
                latest(tx.kv(), home, keys.all().strip(key)?)?
                    .map_or(Ok(()), |found| tx.announce_again(home, &found, tokens))
            })
        })
    }
}

impl Writer<'_> {
    fn announce_again(&mut self, home: &Home, found: &Latest<'_>, tokens: Tokens) -> Result<()> {
        let entry = found.entry(home)?;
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
    record_type: &'a TypeModel,
    key: &'a [u8],
    version: Version,
}

impl<'a> Latest<'a> {
    fn entry(&self, home: &'a Home) -> Result<FeedEntry<'a>> {
        FeedEntry::new(&home.keys, self.record_type, self.key)
    }
}

/// `owner` is a type's id and a primary key. Whatever is damaged counts as missing.
fn latest<'a>(tx: &kv::Transaction, home: &'a Home, owner: &'a [u8]) -> Result<Option<Latest<'a>>> {
    let Ok((type_id, Packed(key))) = unpack(owner) else { return Ok(None) };
    let record_type =
        home.model.type_numbered(type_id).ok().filter(|it| it.unpack_key(key).is_ok());
    let Some(record_type) = record_type.filter(|_| key.len() <= crate::limits::PRIMARY_KEY_BYTES)
    else {
        return Ok(None);
    };
    let (area, version) = match tx.get(home.keys.record(type_id, key))? {
        Some(stored) => (StoreArea::Saves, Envelope::open(&stored).ok().map(|(it, _)| it.version)),
        None => {
            let marker = tx.get(home.keys.deleted(type_id, key))?;
            (
                StoreArea::Deletions,
                marker.and_then(|it| Tombstone::decode(&it).ok()).map(|it| it.version),
            )
        }
    };
    Ok(version.map(|version| Latest { area, record_type, key, version }))
}

fn is_retired(home: &Home, owner: &[u8]) -> bool {
    Unpacker::new(owner).read().is_ok_and(|type_id| home.header.setup.is_retired(type_id))
}
