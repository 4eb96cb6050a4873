//! Checking a store's indexes, feed and counters against its records.

mod audit;
mod compare;

use std::fmt;

pub use audit::Audit;
use compare::{Emit, compare};
use prost_reflect::DynamicMessage;

use crate::error::OrCorrupt;
use crate::index::Write;
use crate::kv::Atomic;
use crate::kv::tuple::Packed;
use crate::layout::StoreArea;
use crate::schema::TypeModel;
use crate::store::{Access, Envelope, Home, size_change};
use crate::sync::{FeedEntry, Tombstone};
use crate::wire::Fields;
use crate::{Error, ErrorKind, Reader, RecordStore, Result, kv};

/// The most problems that are listed for one index.
const MOST_PROBLEMS: usize = 100;

/// A disagreement that [`RecordStore::verify`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The index at fault, or `None` for the records, their feed and their counters.
    pub index: Option<String>,
    /// What is wrong, and where.
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.index {
            Some(index) => write!(f, "index {index:?}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl RecordStore {
    /// Recomputes every index and the change feed from the records, and returns what differs: up to
    /// 100 problems for each.
    ///
    /// It reads one snapshot for as long as it takes. Writers aren't held up, but what they write
    /// meanwhile stays in memory until it ends.
    pub fn verify(&self) -> Result<Vec<Problem>> {
        self.database().0.kv.try_read_for(crate::limits::LONG_READ, |tx| {
            let Some(home) = Reader::new(Access::Shared(tx), self, 0)?.home else {
                return Ok(Vec::new());
            };
            let mut problems = Vec::new();
            let mut add = |index: Option<&str>, messages: Result<Vec<String>>| {
                let messages = match messages {
                    Err(error) if is_finding(&error) => vec![error.to_string()],
                    messages => messages?,
                };
                let listed = messages.into_iter().take(MOST_PROBLEMS);
                problems.extend(
                    listed.map(|message| Problem { index: index.map(str::to_owned), message }),
                );
                Ok::<_, Error>(())
            };
            add(None, check_records(tx, &home))?;
            add(None, check_feed(tx, &home))?;
            add(None, check_usage(tx, &home))?;
            let mut indexes: Vec<_> = home.model.indexes().map(|(_, index)| index).collect();
            indexes.sort_by_key(|index| index.id);
            indexes.dedup_by_key(|index| index.id);
            for index in indexes {
                add(Some(&index.def.name), Audit::run(tx, &home, index))?;
            }
            Ok(problems)
        })
    }
}

/// Whether an error says something about the store, and not about our reading it.
fn is_finding(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::Corrupt | ErrorKind::AnalyzerChanged | ErrorKind::Unregistered
    )
}

/// One record that is readable, as a check sees it.
struct Visit<'a> {
    key: &'a [u8],
    envelope: Envelope,
    body: &'a [u8],
    fields: &'a Fields<'a>,
}

/// Visits the records of one type. Those that are damaged are left to [`check_records`].
fn for_each_record(
    tx: &kv::Transaction,
    home: &Home,
    record_type: &TypeModel,
    mut visit: impl FnMut(Visit<'_>) -> Result<()>,
) -> Result<()> {
    let records = home.keys.numbered(record_type.id);
    for row in tx.range(&records) {
        let (key, stored) = row?;
        if let Ok((envelope, body)) = Envelope::open(&stored)
            && let Ok(fields) = Fields::parse(&body)
        {
            visit(Visit { key: records.strip(&key)?, envelope, body: &body, fields: &fields })?;
        }
    }
    Ok(())
}

fn check_records(tx: &kv::Transaction, home: &Home) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    for record_type in &home.model.types {
        let records = home.keys.numbered(record_type.id);
        for row in tx.range(&records) {
            let (key, stored) = row?;
            let key = records.strip(&key)?;
            let key_inside = Envelope::open(&stored).and_then(|(_, body)| {
                DynamicMessage::decode(record_type.def().message.clone(), &*body)
                    .or_corrupt("a stored record")?;
                record_type.key_of(&Fields::parse(&body)?)
            });
            let fault = match key_inside {
                Ok(inside) if inside == key => continue,
                Ok(_) => "holds another primary key",
                Err(_) => "can't be decoded",
            };
            problems.push(format!("{} {fault}", record_type.describe(key)));
            if problems.len() == MOST_PROBLEMS {
                return Ok(problems);
            }
        }
    }
    Ok(problems)
}

/// The feed holds each record once. Deletions can't be recomputed, but must agree with their markers.
fn check_feed(tx: &kv::Transaction, home: &Home) -> Result<Vec<String>> {
    let expect = |emit: Emit<'_>, area, record_type: &TypeModel, key: &[u8], version| {
        let entry = FeedEntry::new(&home.keys, record_type, key)?;
        let owner = || record_type.describe(key);
        entry
            .keys(area, version)
            .try_for_each(|key| emit(key.as_bytes().to_vec(), Write::Set(entry.value()), &owner))
    };
    let mut problems = compare(tx, &home.keys.area(StoreArea::Saves), "feed entry", |emit| {
        home.model.types.iter().try_for_each(|record_type| {
            for_each_record(tx, home, record_type, |record| {
                expect(emit, StoreArea::Saves, record_type, record.key, record.envelope.version)
            })
        })
    })?;
    let markers = home.keys.area(StoreArea::Deleted);
    problems.extend(compare(tx, &home.keys.area(StoreArea::Deletions), "deletion", |emit| {
        for row in tx.range(&markers) {
            let (marker, tombstone) = row?;
            let (type_id, Packed(key)) = markers.unpack(&marker).or_corrupt("a deletion")?;
            // The deletion of a record that exists then shows as one that nothing accounts for.
            if tx.get(home.keys.record(type_id, key))?.is_none() {
                let version = Tombstone::decode(&tombstone)?.version;
                expect(
                    emit,
                    StoreArea::Deletions,
                    home.model.type_numbered(type_id)?,
                    key,
                    version,
                )?;
            }
        }
        Ok(())
    })?);
    Ok(problems)
}

fn check_usage(tx: &kv::Transaction, home: &Home) -> Result<Vec<String>> {
    compare(tx, &home.keys.area(StoreArea::Usage), "count of records and bytes", |emit| {
        home.model.types.iter().try_for_each(|record_type| {
            for_each_record(tx, home, record_type, |record| {
                let growth =
                    Write::Atomic(Atomic::AddCounters(size_change(None, Some(record.body))?));
                emit(home.keys.usage(record_type.id), growth, &|| record_type.name().to_owned())
            })
        })
    })
}
