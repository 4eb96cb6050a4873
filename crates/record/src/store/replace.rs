//! The one path by which a record changes, whether it is saved, deleted, moved or restored.
//!
//! A write has three phases. It *prepares*: every index says what it would change, and what it must
//! check first. It *checks*, with all those reads in one request. Only then does it *apply*. So a
//! write that is refused has left no trace, and the transaction can go on.
//!
//! Writers of one record conflict, because each reads it first. Writers of different records share
//! no key that either reads, apart from the header, which neither writes.
//!
//! # Example
//!
//! Store 7 has notes as type 0, with a value index on their stars as index 1. The note `"n1"` was
//! saved at version 40 with 3 stars, and is now saved with 4. The transaction has read the header and
//! the old note, and buffers these writes, in which `?` is a stamp that the commit fills in:
//!
//! ```text
//! clear  7, SAVES, "", 40                   the note's old place in the feed
//! set    7, 0, "n1"      = ?, times, note   the record
//! set    7, SAVES, "", ? = 0, "n1"          its new place, at the end of the feed
//! add    7, USAGE, 0     += bytes           atomic, so it reads nothing
//! clear  7, 1, 3, "n1"                      the index entries
//! set    7, 1, 4, "n1"
//! ```
//!
//! If another commit has written `7, 0, "n1"` or the header since the snapshot, the commit conflicts
//! and the caller's closure runs again. A save of `"n2"` at the same time writes the same counter
//! and the same end of the feed, but reads neither, so both commit.

use std::sync::Arc;

use lodger_schema::Kind;

use super::feed::{FeedEntry, Tombstone, set_value};
use super::outbox::LocalEdit;
use super::quota::size_change;
use super::state::StoreState;
use super::{Writer, build, outbox};
use crate::error::Result;
use crate::format::agenda::Chore;
use crate::format::envelope::Envelope;
use crate::format::ids::{Timestamp, TypeId};
use crate::format::version::Version;
use crate::indexing::kinds::value::check_unique;
use crate::indexing::{Change, Update};
use crate::kv;
use crate::kv::Atomic;
use crate::kv::unstable::set_ceiling;
use crate::record::stored::StoredRecord;
use crate::record::wire::Fields;
use crate::schema::IndexState;
use crate::schema::compiled::CompiledType;
use crate::typed::Loaded;

/// Where a change gets its version and times.
#[derive(Clone, Copy)]
pub(crate) enum VersionSource {
    Now,
    /// It happens now, to a record that was created earlier and has been out of the store, or in another zone.
    Restored {
        created: Timestamp,
    },
    /// A device takes it from the server. It gets no mark in the outbox, and nothing here refuses it.
    Pulled(Option<Times>),
    /// It happened elsewhere.
    Given(Envelope),
    /// Deletes without a feed entry. A move uses this to drop a stale record that holds a unique
    /// key; the newer version arrives later.
    Unrecorded,
}

#[derive(Clone, Copy)]
pub(crate) struct Times {
    pub(crate) created: Timestamp,
    pub(crate) modified: Timestamp,
}

/// A record that is to be saved.
#[derive(Clone, Copy)]
pub(crate) struct NewRecord<'a> {
    /// Its protobuf encoding.
    pub(crate) body: &'a [u8],
    pub(crate) fields: &'a Fields<'a>,
    /// Who has saved it elsewhere. Without one, it is the transaction's author.
    pub(crate) author: Option<&'a str>,
}

impl<'a> NewRecord<'a> {
    pub(crate) fn new(body: &'a [u8], fields: &'a Fields<'a>) -> Self {
        Self { body, fields, author: None }
    }
}

impl Writer<'_> {
    /// Saves `new`, or without one deletes the record. Returns the change's version.
    pub(crate) fn replace(
        &mut self,
        type_id: TypeId,
        key: &[u8],
        old: Option<Loaded<'_>>,
        new: Option<NewRecord<'_>>,
        source: VersionSource,
    ) -> Result<Version> {
        let state = self.state_or_planned()?;
        // The store's schema says which indexes there are, whichever version the program has.
        let record_type = state.type_numbered(type_id)?;
        let feed_entry = FeedEntry::new(&state.keys, record_type, key)?;
        let body = new.map(|new| new.body);
        let growth = size_change(old.as_ref().map(|old| &*old.body), body)?;

        // Prepare and check. Nothing has been written if any of this fails.
        if new.is_some() {
            feed_entry.check_zone_is_open(&state.header)?;
        }
        let is_pulled = matches!(source, VersionSource::Pulled(_));
        let is_edit_on_device =
            state.header.schema.is_device && !is_pulled && !state.header.is_importing;
        let ceiling = if is_pulled { None } else { self.check_quota(&state, &growth)? };
        let old_fields = old.as_ref().map(|old| Fields::parse(&old.body)).transpose()?;
        let new_fields = new.map(|new| new.fields);
        let mut update =
            prepare_indexes(self.kv(), &state, record_type, key, old_fields.as_ref(), new_fields)?;
        update.check_all(self.kv())?;
        if state.header.has_unfinished_work() || is_edit_on_device {
            for index in &record_type.indexes {
                let context = state.index_context();
                let change = Change {
                    context,
                    record_type,
                    index,
                    key,
                    old: old_fields.as_ref(),
                    new: new_fields,
                };
                self.guard_unique(&state, &change, &mut update)?;
                let is_readable = state.index_state(index.id) == IndexState::Readable;
                if is_edit_on_device && is_readable && index.def.kind == Kind::Unique {
                    check_unique(self.kv(), &change)?;
                }
            }
        }

        let duties = self.prepare_duties(
            &state,
            (record_type, key),
            [old_fields.as_ref(), new_fields],
            source,
        )?;

        // Apply.
        self.as_one_write(|writer| {
            writer.create_if_absent(&state)?;
            let previous = old.as_ref().and_then(|old| old.envelope);
            let envelope = writer.next_envelope(&state, previous, source)?;
            if is_edit_on_device {
                let edit = LocalEdit {
                    old: old.as_ref().map(|old| &*old.body),
                    is_deleted: body.is_none(),
                    moved_from: writer.tx_state.unsettled.moved_from(key),
                    cause: writer.tx_state.unsettled.cause(key),
                };
                outbox::mark(writer.kv_mut()?, &state, (type_id, key), edit)?;
            }
            let own_author = writer.tx_state.author.clone();
            let tx = writer.kv_mut()?;
            let record_key = state.keys.record(type_id, key);
            feed_entry.remove(tx, previous.map(|previous| previous.version))?;
            if let Some(NewRecord { body, author, .. }) = new {
                let sealed = StoredRecord::seal(envelope, author.or(own_author.as_deref()), body);
                set_value(tx, &record_key, envelope.version, &sealed)?;
                feed_entry.insert_save(tx, envelope.version)?;
            } else {
                tx.clear(record_key)?;
                if !matches!(source, VersionSource::Unrecorded) {
                    let tombstone =
                        Tombstone { version: envelope.version, time: envelope.modified };
                    feed_entry.insert_deletion(tx, tombstone)?;
                }
            }
            if !growth.is_zero() {
                tx.atomic(state.keys.usage(type_id), Atomic::AddCounters(growth))?;
            }
            if ceiling.is_some() {
                set_ceiling(tx, state.id.0, ceiling);
            }
            if body.is_none() {
                writer.schedule_deletion(envelope.modified, old.is_some());
            }
            writer.write_indexes(&state, update)?;
            duties.into_iter().try_for_each(|duties| writer.apply_duties(duties))?;
            Ok(envelope.version)
        })
    }

    pub(crate) fn write_indexes(
        &mut self,
        state: &Arc<StoreState>,
        update: Update<'_>,
    ) -> Result<()> {
        for due in update.apply(self.kv_mut()?)? {
            self.tx_state.upkeep.add(self.reader.store, state, due);
        }
        Ok(())
    }

    pub(super) fn schedule_deletion(&mut self, time: Timestamp, had_record: bool) {
        self.schedule(Chore::Purge, time);
        if had_record {
            self.schedule_now(Chore::Erase);
        }
    }

    fn next_envelope(
        &mut self,
        state: &StoreState,
        previous: Option<Envelope>,
        source: VersionSource,
    ) -> Result<Envelope> {
        if let VersionSource::Given(envelope) = source {
            return Ok(envelope);
        }
        let now = self.store.database().now();
        let Times { created, modified } = match source {
            VersionSource::Pulled(Some(times)) => times,
            VersionSource::Restored { created } => Times { created, modified: now },
            _ => {
                Times { created: previous.map_or(now, |previous| previous.created), modified: now }
            }
        };
        Ok(Envelope { version: state.next_version(self.kv_mut()?)?, created, modified })
    }
}

/// Asks each index that the writer has to keep what the change does to it.
fn prepare_indexes<'a>(
    tx: &kv::Transaction,
    state: &'a StoreState,
    record_type: &'a CompiledType,
    key: &'a [u8],
    old: Option<&'a Fields<'a>>,
    new: Option<&'a Fields<'a>>,
) -> Result<Update<'a>> {
    let context = state.index_context();
    let mut update = Update::default();
    for index in state.indexes_of(record_type) {
        if !build::writer_must_index(tx, state, index.id, record_type.id, key)? {
            continue;
        }
        // What an index remembers of earlier records is copied after them, as it is.
        if state.header.is_importing && index.keeps_history()? {
            continue;
        }
        Change { context, record_type, index, key, old, new }.prepare(&mut update)?;
    }
    Ok(update)
}
