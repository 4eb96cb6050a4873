//! Mending one store: its header, then its records and feed, and then its indexes.

use std::sync::Arc;

use lodger_schema::Definition;

use super::{Loss, Mender, catalog, header, records};
use crate::admin::verify::Tokens;
use crate::error::{Error, ErrorKind, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::{IndexId, StoreId};
use crate::format::layout::StoreKeys;
use crate::format::tenants::{self, Listing, TenantPath};
use crate::indexing::CompiledIndex;
use crate::kv;
use crate::schema::IndexState;
use crate::schema::catalog::Catalog;
use crate::steps::Stepper;
use crate::store::failures::Failures;
use crate::store::header::Header;
use crate::store::state::StoreState;
use crate::store::sweep::Garbage;
use crate::store::{Build, RecordStore};

const SUPPLY_THE_SCHEMA: &str = "salvage again, and give it the schema";

/// A store that is being mended.
pub(super) struct DamagedStore {
    pub(super) id: StoreId,
    pub(super) keys: StoreKeys,
    pub(super) path: TenantPath,
    pub(super) losses: Vec<String>,
}

impl Mender<'_> {
    pub(super) fn mend(
        &mut self,
        damaged: &mut DamagedStore,
        stored: Option<Header>,
    ) -> Result<()> {
        let Some((header, definition)) = self.choose_header(damaged, stored)? else {
            return self.discard(damaged.id, Some(&damaged.path));
        };
        let state = self.install(damaged, &header, definition)?;
        let store = RecordStore::open_existing(self.db, &damaged.path)?;

        let findings = records::check(self.db, &state, &self.doubt)?;
        damaged.losses.extend(findings.losses);
        let touched =
            StoreArea::ALL.iter().filter(|&&area| self.doubt.touches(&state.keys.area(area)));
        for loss in touched.filter_map(|area| area.rules().loss) {
            if !damaged.losses.iter().any(|known| known == loss) {
                damaged.losses.push(loss.to_owned());
            }
        }
        if self.doubt.is_unattributed || self.doubt.touches(state.keys.all()) {
            store.mend_feed(&state, Tokens::Keep)?;
            self.renew_indexes(&store, &state, damaged)?;
        }
        self.build_and_repair(&store, damaged)?;

        store.write(|tx| {
            if self.expires_all || !damaged.losses.is_empty() {
                tx.expire_tokens()?;
                // No later change may get the tag of one that is lost.
                let latest = findings.incarnation.max(header.incarnation);
                tx.change_header(|header| header.incarnation = latest.next().unwrap_or(latest))?;
            }
            match header.successor {
                Some(successor) => tx.change_header(|header| header.successor = Some(successor)),
                None => Ok(()),
            }
        })?;
        self.count(&damaged.path)
    }

    /// Returns `None` if the store has to be left out.
    fn choose_header(
        &self,
        damaged: &mut DamagedStore,
        stored: Option<Header>,
    ) -> Result<Option<(Header, Arc<Definition>)>> {
        let keys = &damaged.keys;
        let catalog = &self.db.0.catalog;
        let candidates = match &stored {
            None => catalog::candidates(self.db)?,
            Some(header) if self.read(|tx| Catalog::has(tx, &header.schema.hash))? => {
                let held = self.read(|tx| catalog.definition(tx, &header.schema.hash))?;
                let in_use = self.read(|tx| header::ids_in_use(tx, keys))?;
                if in_use.iter().all(|&id| id < header.schema.next_id) {
                    if self.doubt.covers(&keys.header()) {
                        damaged.losses.push("its quota and settings may be out of date".to_owned());
                    }
                    return Ok(Some((header.clone(), held)));
                }
                // It is from before an upgrade.
                let mut versions = catalog::candidates(self.db)?;
                versions.retain(|version| version.family() == held.family());
                versions
            }
            Some(_) => self.supplied.to_vec(),
        };

        let Some(guess) = self.read(|tx| header::guess(self.db, tx, keys, &candidates))? else {
            damaged.losses.push(format!(
                "it is left out, since its records or their schema are lost; if it is the schema, \
                 {SUPPLY_THE_SCHEMA}"
            ));
            return Ok(None);
        };
        damaged.losses.push(format!(
            "its settings are lost, such as its quota and what its *_EVER indexes remembered; \
             it now has the schema {:?} that fits its records",
            guess.definition.family()
        ));
        if guess.leaves_records_out {
            damaged
                .losses
                .push(format!("records of an unknown type are left out; {SUPPLY_THE_SCHEMA}"));
        }
        let rest = stored.map_or_else(|| Header::new(&guess.definition), Ok)?;
        Ok(Some((Header { schema: guess.store_schema, ..rest }, guess.definition)))
    }

    /// Lists the store, as one that takes writes, and clears the ids that its header doesn't have.
    fn install(
        &self,
        damaged: &DamagedStore,
        header: &Header,
        definition: Arc<Definition>,
    ) -> Result<Arc<StoreState>> {
        let DamagedStore { id, keys, path, .. } = damaged;
        let mut header =
            Header { successor: None, is_importing: false, is_clustered: false, ..header.clone() };
        self.write(|tx| {
            if let Some(newer) = &header.schema.reverted_from
                && !Catalog::has(tx, newer)?
            {
                header.schema.reverted_from = None;
            }
            for removed in std::mem::take(&mut header.schema.removed) {
                header.schema.removed.extend(Catalog::has(tx, &removed.schema)?.then_some(removed));
            }
            // Its successor is built before anybody can ask.
            for index in Vec::from_iter(header.schema.building()) {
                header
                    .schema
                    .predecessor_of(index)
                    .into_iter()
                    .for_each(|it| header.schema.drop_predecessor(it));
            }
            self.db.0.catalog.adopt(tx, std::slice::from_ref(&definition))?;
            tenants::list(tx, path, Listing::Here(*id))?;
            Ok(tx.set(keys.header(), header.encode())?)
        })?;

        // An older header can have ids that are noted for the sweep, so that goes before any check.
        let mut failures = Failures::default();
        self.db.sweep(Some(*id), Stepper::TO_THE_END, &mut failures)?;
        failures.finish()?;
        let store = RecordStore::open_existing(self.db, path)?;
        for unused in self.read(|tx| header::ids_in_use(tx, keys))? {
            if header.schema.is_retired(unused) {
                store.write(|tx| tx.discard(Garbage::Index(IndexId(unused))))?;
            }
        }
        self.read(|tx| StoreState::load(self.db, tx, *id))
    }

    /// Empties the indexes that may be wrong, unless they remember what the records can't tell.
    fn renew_indexes(
        &self,
        store: &RecordStore,
        state: &StoreState,
        damaged: &mut DamagedStore,
    ) -> Result<()> {
        let is_lost = |space: kv::Subspace| self.doubt.touches(&space);
        let has_lost_records = |index: &CompiledIndex| {
            state
                .stored_schema
                .members(index.id)
                .any(|(member, _)| is_lost(state.keys.records(member.id)))
        };
        for index in state.stored_schema.distinct_indexes() {
            let index_state = state.index_state(index.id);
            let has_lost_entries = is_lost(state.keys.index(index.id));
            if index_state == IndexState::Readable && index.keeps_history().unwrap_or(false) {
                if has_lost_entries {
                    damaged.losses.push(format!("its {index} may have forgotten earlier records"));
                }
            } else if index_state == IndexState::WriteOnly
                || index_state == IndexState::Readable
                    && (self.doubt.is_unattributed || has_lost_entries || has_lost_records(index))
            {
                store.write(|tx| tx.renew(index.id, IndexState::WriteOnly))?;
            }
        }
        Ok(())
    }

    fn build_and_repair(&mut self, store: &RecordStore, damaged: &mut DamagedStore) -> Result<()> {
        let mut unfinished = Vec::new();
        match store.build(Build::pending()) {
            Err(error) if error.kind() == ErrorKind::Storage => return Err(error),
            built => unfinished.extend(built.err().as_ref().map(Error::to_string)),
        }
        let issuer = || store.read(|tx| Ok(tx.state.header.incarnation_id));
        let before = issuer()?;
        unfinished.extend(store.repair()?.remaining.iter().map(ToString::to_string));
        if issuer()? != before && damaged.losses.is_empty() {
            damaged.losses.push("its change feed was wrong, and has been mended".to_owned());
        }
        let unfinished = unfinished.into_iter().map(|message| Loss::of(&damaged.path, message));
        self.report.unfinished.extend(unfinished);
        Ok(())
    }
}
