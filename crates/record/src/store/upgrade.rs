//! Giving a store another version of its schema.
//!
//! No record is rewritten. One commit changes the header, which keeps the ids of the types and indexes
//! that go on, so that every transaction under way conflicts and starts again with the new schema.
//! What is dropped is left to the sweep, and what is new to a [build](super::build), unless the store
//! is small enough for those to be done at once.

use std::sync::Arc;

use super::feed::head;
use super::state::StoreState;
use super::sweep::{self, Garbage};
use super::{Reader, RecordStore, Writer};
use crate::error::{Error, ErrorKind, Result};
use crate::format::areas::StoreArea;
use crate::schema::compiled::{CompiledType, Newer};
use crate::store::total;

impl RecordStore {
    /// Gives the store the schema that it was opened with, even if that is older than its own.
    ///
    /// The newer indexes are dropped, and the older ones built again. Records keep their newer fields.
    /// It is refused while the store has records of a type that the older schema lacks, or has
    /// narrower integers for. A program with the newer schema would upgrade the store again.
    pub fn revert(&self) -> Result<()> {
        self.write(|tx| {
            let is_ours = tx.state.stored_schema.definition.hash() == self.definition().hash();
            if is_ours { Ok(()) } else { tx.change_schema() }
        })
    }
}

impl Reader<'_> {
    /// A store that is fenced for a move is upgraded at its destination.
    pub(crate) fn needs_upgrade(&self) -> bool {
        self.state.is_behind && self.state.header.successor.is_none()
    }
}

impl Writer<'_> {
    pub(crate) fn upgrade(&mut self) -> Result<()> {
        if self.state.is_behind { self.change_schema() } else { Ok(()) }
    }

    fn change_schema(&mut self) -> Result<()> {
        let old = &Arc::clone(&self.state);
        let db = self.store.database();
        let ours = self.store.definition();
        let held = &old.stored_schema.definition;
        let relation = db.0.catalog.relate(self.kv(), ours, held)?;
        let mut store_schema = old.header.schema.changed(held, ours, &relation.counterparts);
        let removed = Vec::from_iter(
            old.stored_schema.types.iter().filter(|it| store_schema.is_retired(it.id.0)),
        );
        let newer = old.newer_than(db, self.kv(), ours)?;
        if let Some(newer) = newer.as_ref().filter(|_| !relation.is_current) {
            self.check_revert(old, &removed, newer)?;
        }
        store_schema.reverted_from = newer.map(|newer| newer.definition.hash().to_vec());

        self.as_one_write(|writer| {
            if relation.is_current {
                db.0.catalog.join(writer.kv_mut()?, ours)?;
            }
            removed.iter().try_for_each(|record_type| writer.drop_type(old, record_type))?;
            for index in old
                .stored_schema
                .distinct_indexes()
                .iter()
                .filter(|it| store_schema.is_retired(it.id.0))
            {
                sweep::discard_part(writer.kv_mut()?, old.id, Garbage::Index(index.id))?;
            }
            let fresh = Vec::from_iter(
                store_schema.building().filter(|id| id.0 >= old.header.schema.next_id),
            );
            writer.change_store_schema(store_schema)?;
            fresh.into_iter().try_for_each(|index| writer.build_if_small(index))
        })
    }

    /// Its records leave the feed with no deletions, so whoever may hold some has to start again.
    fn drop_type(&mut self, state: &StoreState, record_type: &CompiledType) -> Result<()> {
        let traces = [
            state.keys.records(record_type.id),
            state.keys.area(StoreArea::Deleted).child(record_type.id),
        ];
        if traces
            .iter()
            .find_map(|space| self.kv().range(space).limit(1).next())
            .transpose()?
            .is_none()
        {
            return Ok(());
        }
        // The end of the feed mustn't move back as the entries are swept.
        let end = head(self.kv(), state)?;
        self.change_header(|header| header.last_purged = end)?;
        self.expire_tokens()?;
        let tx = self.kv_mut()?;
        let has_zone = record_type.def().has_zone;
        tx.clear(state.keys.usage(record_type.id))?;
        sweep::discard_part(tx, state.id, Garbage::Type { id: record_type.id, has_zone })
    }

    fn check_revert(
        &self,
        state: &StoreState,
        removed: &[&CompiledType],
        newer: &Newer,
    ) -> Result<()> {
        let lacking = removed
            .iter()
            .map(|record_type| (*record_type, "which the older schema lacks".to_owned()));
        let narrower = state.program_schema.types.iter().filter_map(|record_type| {
            let field = newer.relation.widened[record_type.place()].as_ref()?;
            Some((
                record_type,
                format!("where {field} may hold values that are too wide for the older schema"),
            ))
        });
        for (record_type, fault) in lacking.chain(narrower) {
            if let records @ 1.. = total(self.kv().reader(), state, [record_type])?.records {
                let message = format!(
                    "can't revert the store: it has {records} records of {}, {fault}; delete them, or write a new version of the schema",
                    record_type.name()
                );
                return Err(Error::new(ErrorKind::IncompatibleSchema, message));
            }
        }
        Ok(())
    }
}
