//! Deleting a record that can't be read.
//!
//! An ordinary delete works out from the record what it had added to the feed, the counters and
//! the indexes. Here the feed is searched, the records are counted again, and the indexes start afresh.

use std::sync::Arc;

use super::feed::{FeedEntry, Tombstone};
use super::outbox::{self, LocalEdit};
use super::{Writer, recount};
use crate::error::{Error, ErrorKind, Result};
use crate::format::ids::TypeId;
use crate::kv::Atomic;
use crate::schema::IndexState;

impl Writer<'_> {
    /// Deletes the record if damage to it is why a delete has failed with `error`.
    pub(super) fn remove_if_unreadable(
        &mut self,
        type_id: TypeId,
        key: &[u8],
        error: Error,
    ) -> Result<()> {
        let may_be_damage = matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::InvalidRecord);
        if !may_be_damage || self.tx_state.broken.is_some() {
            return Err(error);
        }
        let state = Arc::clone(&self.state);
        let record_type = state.type_numbered(type_id)?;
        let record_key = state.keys.record(type_id, key);
        if self.kv().get(&record_key)?.is_none_or(|it| record_type.check_stored(key, &it).is_ok()) {
            return Err(error);
        }
        let mut derived = Vec::new();
        for index in state.indexes_of(record_type) {
            let is_kept =
                matches!(state.index_state(index.id), IndexState::Readable | IndexState::WriteOnly);
            if is_kept && !index.keeps_history()? {
                derived.push(index.id);
            }
        }

        self.as_one_write(|writer| {
            let time = writer.store.database().now();
            let tx = writer.kv_mut()?;
            let entry = FeedEntry::new(&state.keys, record_type, key)?;
            entry.remove(tx, entry.find_save(tx)?)?;
            let version = state.next_version(tx)?;
            entry.insert_deletion(tx, Tombstone { version, time })?;
            tx.clear(&record_key)?;
            if state.header.schema.is_device {
                let edit = LocalEdit { old: Some(&[]), is_deleted: true, ..LocalEdit::default() };
                outbox::mark(tx, &state, (type_id, key), edit)?;
            }

            let counters = recount(tx, &state, record_type)?;
            tx.clear(state.keys.usage(type_id))?;
            tx.atomic(state.keys.usage(type_id), Atomic::AddCounters(counters))?;
            writer.schedule_deletion(time, true);
            writer.note_deletion(record_type, key);
            writer.change_header(|header| header.recounts = header.recounts.wrapping_add(1))?;

            derived.iter().try_for_each(|&index| writer.start_afresh(index))
        })
    }
}
