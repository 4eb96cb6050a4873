//! Giving a store another version of its schema.
//!
//! No record is rewritten. One commit changes the header, which keeps the ids of the types and indexes
//! that go on, so that every transaction under way conflicts and starts again with the new schema.
//! What is dropped is left to the sweep, and what is new to a [build](super::build), unless the store
//! is small enough for those to be done at once. A removed type's records are only hidden, until a
//! purge finds that they have been so for as long as deletions are kept.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use lodger_schema::Duty;

use super::feed::head;
use super::role::Role;
use super::sweep::Garbage;
use super::{Reader, RecordStore, Writer};
use crate::error::{Error, ErrorKind, Result};
use crate::format::agenda::Chore;
use crate::format::areas::StoreArea;
use crate::format::ids::Timestamp;
use crate::format::secret::Secret;
use crate::record::wire::function;
use crate::schema::comparison::Comparison;
use crate::schema::compiled::{CompiledSchema, CompiledType, Newer};
use crate::schema::store_schema::RemovedType;
use crate::store::total;

impl RecordStore {
    /// Gives the store the schema that it was opened with, even if that is older than its own.
    ///
    /// The newer indexes are dropped, and the older ones built again. Records keep their newer fields,
    /// and those of a type that the newer schema has removed come back, for as long as deletions are kept.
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
        let state = &self.state;
        let is_untried =
            || state.role != Role::Copy && !self.store.0.has_tried_refresh.load(Relaxed);
        (state.is_behind || (state.is_outdated() && is_untried()))
            && state.header.successor.is_none()
    }
}

impl Writer<'_> {
    pub(crate) fn upgrade(&mut self) -> Result<()> {
        if self.state.is_behind {
            self.change_schema()?;
        }
        if self.state.is_outdated() { self.as_one_write(Self::refresh) } else { Ok(()) }
    }

    /// Does what a new version of the program asks for, beside its schema.
    fn refresh(&mut self) -> Result<()> {
        let stale = self.state.stale.clone();
        if self.state.header.secret.is_none() {
            let secret = Secret::random()?;
            self.change_header(|header| header.secret = Some(secret))?;
        }
        if !stale.is_empty() {
            let mut store_schema = self.state.header.schema.clone();
            store_schema.function_versions =
                function::versions(&self.state.stored_schema.definition);
            self.change_store_schema(store_schema)?;
        }
        stale.into_iter().try_for_each(|index| self.start_afresh(index))
    }

    fn change_schema(&mut self) -> Result<()> {
        let old = &Arc::clone(&self.state);
        let db = self.store.database();
        let ours = self.store.definition();
        let held = &old.stored_schema.definition;

        // Work out what goes on, what comes back, and what goes.
        let relation = db.0.catalog.relate(self.kv(), ours, held)?;
        let counterparts = &relation.counterparts;
        let revived = &self.revived_types(counterparts)?;
        let mut store_schema =
            old.header.schema.changed(&Comparison { held, wanted: ours, counterparts, revived });
        let removed = Vec::from_iter(
            old.stored_schema.types.iter().filter(|it| store_schema.is_retired(it.id.0)),
        );
        let newer = old.newer_than(db, self.kv(), ours)?;
        if let Some(newer) = newer.as_ref().filter(|_| !relation.is_current) {
            let reverted = db.0.catalog.compile(ours, &store_schema.binding(), None)?;
            self.check_revert(&removed, &reverted, newer)?;
        }
        store_schema.reverted_from = newer.map(|newer| newer.definition.hash().to_vec());

        self.as_one_write(|writer| {
            if relation.is_current {
                db.0.catalog.join(writer.kv_mut()?, ours)?;
            }
            for record_type in removed {
                store_schema.removed.extend(writer.hide(record_type)?);
            }
            if !revived.is_empty() {
                // Clients have read past their records.
                writer.void_tokens()?;
            }
            for index in old.kept_indexes().filter(|it| store_schema.is_retired(it.id.0)) {
                writer.discard(Garbage::Index(index.id))?;
            }
            let fresh = Vec::from_iter(
                store_schema.building().filter(|id| id.0 >= old.header.schema.next_id),
            );
            let mut of_assets = old.stored_schema.indexes_for(Duty::Assets);
            let drops_assets = of_assets.any(|(_, index)| store_schema.is_retired(index.id.0));
            writer.change_store_schema(store_schema)?;
            // After a revert, assets may have been kept for fields that only the newer schema had.
            if drops_assets || old.header.schema.reverted_from.is_some() {
                writer.ask_for_asset_survey()?;
            }
            writer.tx_state.has_changed_schema = true;
            fresh.into_iter().try_for_each(|index| writer.build_if_small(index))
        })
    }

    /// Returns the place in the program's schema, and the id, of each hidden type that it has.
    fn revived_types(&self, counterparts: &[Option<usize>]) -> Result<Vec<(usize, u32)>> {
        let catalog = &self.store.database().0.catalog;
        let mut revived = Vec::new();
        for hidden in self.state.hidden_types() {
            let relation =
                catalog.relate(self.kv(), self.store.definition(), hidden.definition())?;
            let place = relation.counterparts.iter().position(|it| *it == Some(hidden.place()));
            revived
                .extend(place.filter(|&it| counterparts[it].is_none()).map(|it| (it, hidden.id.0)));
        }
        Ok(revived)
    }

    /// Returns `None` if the store has nothing of the type.
    ///
    /// Its records leave the feed with no deletions, so whoever may hold some has to start again.
    fn hide(&mut self, record_type: &CompiledType) -> Result<Option<RemovedType>> {
        let keys = &self.state.keys;
        let traces =
            [keys.records(record_type.id), keys.area(StoreArea::Deleted).child(record_type.id)];
        let first_trace = traces.iter().find_map(|space| self.kv().range(space).limit(1).next());
        if first_trace.transpose()?.is_none() {
            return Ok(None);
        }
        // The end of the feed mustn't move back when the entries are swept.
        let end = head(self.kv(), &self.state)?;
        self.note_purge(end, |_| Some(end))?;
        self.void_tokens()?;
        let now = self.store.database().now();
        self.schedule(Chore::Purge, now);
        Ok(Some(RemovedType {
            id: record_type.id.0,
            schema: record_type.definition().hash().to_vec(),
            place: record_type.place() as u32,
            time: now.0,
        }))
    }

    /// Deletes the records of the types that were removed up to a time.
    pub(crate) fn drop_hidden_types(&mut self, until: Timestamp) -> Result<()> {
        let state = Arc::clone(&self.state);
        let mut store_schema = state.header.schema.clone();
        store_schema.removed.retain(|removed| removed.time > until.0);
        if store_schema == state.header.schema {
            return Ok(());
        }
        for record_type in state.hidden_types().filter(|it| !store_schema.is_hidden(it.id)) {
            self.kv_mut()?.clear(state.keys.usage(record_type.id))?;
            self.discard(Garbage::Type {
                id: record_type.id,
                has_zone: record_type.def().has_zone,
            })?;
        }
        self.schedule_now(Chore::Erase);
        self.change_store_schema(store_schema)
    }

    fn check_revert(
        &self,
        removed: &[&CompiledType],
        reverted: &CompiledSchema,
        newer: &Newer,
    ) -> Result<()> {
        let lacking = removed
            .iter()
            .map(|record_type| (*record_type, "which the older schema lacks".to_owned()));
        let narrower = reverted.types.iter().filter_map(|record_type| {
            let field = newer.relation.widened[record_type.place()].as_ref()?;
            Some((
                record_type,
                format!("where {field} may hold values that are too wide for the older schema"),
            ))
        });
        for (record_type, fault) in lacking.chain(narrower) {
            if let records @ 1.. = total(self.kv().reader(), &self.state, [record_type])?.records {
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
