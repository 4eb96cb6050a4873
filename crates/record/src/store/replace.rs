//! The one path by which a record changes, whether it is saved, deleted, moved or restored.
//!
//! A write has three phases. It *prepares*: every index says what it would change, and what it must
//! check first. It *checks*, with all those reads in one request. Only then does it *apply*. So a
//! write that is refused has left no trace, and the transaction can go on.
//!
//! Writers of one record conflict, because each reads it first. Writers of different records share
//! no key that either reads, apart from the header, which neither writes.

use std::sync::Arc;

use super::feed::{FeedEntry, Tombstone, set_value};
use super::quota::size_change;
use super::state::StoreState;
use super::{Writer, build};
use crate::error::Result;
use crate::format::envelope::Envelope;
use crate::format::version::Version;
use crate::indexing::{Change, Update};
use crate::kv::Atomic;
use crate::record::wire::Fields;
use crate::typed::Loaded;

/// Where a change gets its version and times.
#[derive(Clone, Copy)]
pub(crate) enum VersionSource {
    Now,
    /// It happened elsewhere.
    Given(Envelope),
    /// It is no change in the store's history, only the removal of a copy that is out of date.
    Unrecorded,
}

impl Writer<'_> {
    /// Returns the change's version. `new` is the record's encoding and the fields in that.
    pub(crate) fn replace(
        &mut self,
        type_id: u32,
        key: &[u8],
        old: Option<Loaded<'_>>,
        new: Option<(&[u8], &Fields<'_>)>,
        version_source: VersionSource,
    ) -> Result<Version> {
        let state = self.state.clone().map_or_else(|| self.store.plan_state(), Ok)?;
        // The store's schema says which indexes there are, whichever version the program has.
        let record_type = state.stored_schema.type_numbered(type_id)?;
        let (body, fields) = new.unzip();
        let entry = FeedEntry::new(&state.keys, record_type, key)?;
        let growth = size_change(old.as_ref().map(|old| &*old.body), body)?;
        if new.is_some() {
            entry.check_zone_is_open(&state.header)?;
            self.check_quota(&state, &growth)?;
        }
        let old_fields = old.as_ref().map(|old| Fields::parse(&old.body)).transpose()?;
        let (context, mut update) = (state.index_context(), Update::default());
        for index in &record_type.indexes {
            // What an index remembers of earlier records is copied after them, as it is.
            if !build::writer_must_index(self.kv(), &state, index.id, type_id, key)?
                || (state.header.is_importing && index.keeps_history()?)
            {
                continue;
            }
            Change { context, record_type, index, key, old: old_fields.as_ref(), new: fields }
                .prepare(&mut update)?;
        }
        update.check_all(self.kv())?;

        self.as_one_write(|writer| {
            writer.ensure_created(Some(Arc::clone(&state)))?;
            let (previous, now) =
                (old.as_ref().and_then(|old| old.envelope), writer.store.database().now());
            let tx = writer.kv_mut()?;
            let envelope = match version_source {
                VersionSource::Given(envelope) => envelope,
                VersionSource::Now | VersionSource::Unrecorded => Envelope {
                    version: state.next_version(tx)?,
                    created: previous.map_or(now, |previous| previous.created),
                    modified: now,
                },
            };
            entry.remove(tx, previous.map(|previous| previous.version))?;
            let record_key = state.keys.record(record_type.id, key);
            match body {
                Some(body) => set_value(tx, &record_key, envelope.version, &envelope.seal(body))?,
                None => tx.clear(record_key)?,
            }
            match (body, version_source) {
                (Some(_), _) => entry.insert_save(tx, envelope.version)?,
                (None, VersionSource::Unrecorded) => {}
                (None, _) => entry.insert_deletion(
                    tx,
                    Tombstone { version: envelope.version, time: envelope.modified },
                )?,
            }
            if !growth.is_zero() {
                tx.atomic(state.keys.usage(record_type.id), Atomic::AddCounters(growth))?;
            }
            writer.apply(&state, update).map(|()| envelope.version)
        })
    }

    pub(crate) fn apply(&mut self, state: &Arc<StoreState>, update: Update<'_>) -> Result<()> {
        for due in update.apply(self.kv_mut()?)? {
            self.tx_state.upkeep.add(state, due);
        }
        Ok(())
    }
}
