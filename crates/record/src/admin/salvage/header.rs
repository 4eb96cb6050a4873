//! Working out a store's schema from its records, when its header is lost or out of date.
//!
//! Keys hold only the ids of types. So each schema is tried on a few records of each id: they must
//! decode, and hold the primary keys that they are stored under.

use std::sync::Arc;

use lodger_schema::Definition;

use crate::error::Result;
use crate::format::areas::StoreArea;
use crate::format::groups::groups;
use crate::format::ids::TypeId;
use crate::format::layout::StoreKeys;
use crate::kv;
use crate::kv::Bytes;
use crate::kv::tuple::{pack, unpack};
use crate::record::stored::StoredRecord;
use crate::schema::compiled::CompiledType;
use crate::schema::store_schema::StoreSchema;
use crate::store::database::Database;

const RECORDS_TRIED: usize = 16;

/// The schema that fits a store best.
pub(super) struct Guess {
    pub(super) definition: Arc<Definition>,
    pub(super) store_schema: StoreSchema,
    /// Whether some records are of none of its types.
    pub(super) leaves_records_out: bool,
}

/// The first records under one id, with their primary keys.
struct Sample {
    id: u32,
    records: Vec<(Bytes, Bytes)>,
}

/// How well a schema fits. The first field counts most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    /// The samples that it has a type for.
    explained: usize,
    /// Those of them in which the type knows every field.
    exact: usize,
    /// Those whose type has the id that a new store would give it.
    in_place: usize,
}

/// What one schema makes of the samples.
struct Assignment {
    fit: Fit,
    /// The id of each of its types that has a sample.
    type_ids: Vec<Option<u32>>,
}

/// Returns the ids of the types and indexes that have keys.
pub(super) fn ids_in_use(tx: &kv::Transaction, keys: &StoreKeys) -> Result<Vec<u32>> {
    let spaces = groups(tx, keys.all().clone(), 1, Some(pack(StoreArea::Header as i32)));
    spaces.map(|space| Ok(unpack(&space?.packed)?)).collect()
}

/// Returns `None` if nothing speaks for any of the `candidates`. Of equals, the first is taken.
pub(super) fn guess(
    db: &Database,
    tx: &kv::Transaction,
    keys: &StoreKeys,
    candidates: &[Arc<Definition>],
) -> Result<Option<Guess>> {
    let in_use = ids_in_use(tx, keys)?;
    let samples = samples(tx, keys, &in_use)?;
    let mut best: Option<(&Arc<Definition>, Assignment)> = None;
    for candidate in candidates {
        let assignment = assign(&db.0.catalog.compile_new(candidate)?.types, &samples);
        if best.as_ref().is_none_or(|(_, best)| assignment.fit > best.fit) {
            best = Some((candidate, assignment));
        }
    }
    let Some((definition, Assignment { fit, mut type_ids })) = best else { return Ok(None) };
    let is_only_choice = candidates.iter().all(|other| other.family() == definition.family());
    if fit.explained == 0 && !(samples.is_empty() && is_only_choice) {
        return Ok(None);
    }

    // The feed can still name the records of a type that has lost them all.
    for (usual, id) in (0..).zip(&mut type_ids).filter(|(usual, _)| !in_use.contains(usual)) {
        id.get_or_insert(usual);
    }
    let next_id =
        in_use.last().map_or(0, |last| last + 1).max(StoreSchema::new(definition).next_id);
    Ok(Some(Guess {
        definition: Arc::clone(definition),
        store_schema: StoreSchema::unbuilt(definition, &type_ids, next_id),
        leaves_records_out: fit.explained < samples.len(),
    }))
}

fn samples(tx: &kv::Transaction, keys: &StoreKeys, ids: &[u32]) -> Result<Vec<Sample>> {
    let mut samples = Vec::new();
    for &id in ids {
        let space = keys.records(TypeId(id));
        let rows = tx.range(&space).limit(RECORDS_TRIED).rows()?.into_iter();
        let records = rows.filter(|(_, stored)| StoredRecord::open(stored).is_ok());
        let records = records.map(|(key, stored)| (key.tail(space.prefix().len()), stored));
        samples.push(Sample { id, records: records.collect() });
    }
    samples.retain(|sample| !sample.records.is_empty());
    Ok(samples)
}

/// Gives each sample the type that fits it best.
fn assign(types: &[CompiledType], samples: &[Sample]) -> Assignment {
    let mut pairs = Vec::new();
    for (place, record_type) in types.iter().enumerate() {
        let fits = samples.iter().filter_map(|sample| Some((fit(record_type, sample)?, sample.id)));
        pairs.extend(fits.map(|(fit, id)| (fit, place, id)));
    }
    pairs.sort_by_key(|&(fit, ..)| std::cmp::Reverse(fit));

    let mut total = Fit::default();
    let mut type_ids = vec![None; types.len()];
    for (fit, place, id) in pairs {
        if type_ids[place].is_none() && !type_ids.contains(&Some(id)) {
            type_ids[place] = Some(id);
            total.explained += fit.explained;
            total.exact += fit.exact;
            total.in_place += fit.in_place;
        }
    }
    Assignment { fit: total, type_ids }
}

fn fit(record_type: &CompiledType, sample: &Sample) -> Option<Fit> {
    let mut is_exact = true;
    for (key, stored) in &sample.records {
        let record = record_type.check_stored(key, stored).ok()?.message;
        is_exact &= record.unknown_fields().next().is_none();
    }
    Some(Fit {
        explained: 1,
        exact: is_exact.into(),
        in_place: (record_type.id.0 == sample.id).into(),
    })
}
