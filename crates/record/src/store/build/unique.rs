//! Keeping a unique index's promise while it is being built.
//!
//! Until the build has passed every record, nobody knows which keys are taken. So a save that gives a
//! record a new key [waits](super::waiting) for that. Afterwards each key is in the index, or belongs
//! to a record that the index has refused. Those records have *claims* beside their marks, which
//! writers keep and check, so a store with duplicates can be used and mended without getting more.

use super::Unready;
use super::progress;
use crate::error::{ErrorKind, OrCorrupt, Result};
use crate::indexing::audit::records::for_each_record;
use crate::indexing::kinds::value::{duplicate, violation};
use crate::indexing::{Change, Entries, Entry, Update, Write};
use crate::kv;
use crate::kv::tuple::Packed;
use crate::record::wire::Fields;
use crate::schema::IndexState;
use crate::store::Writer;
use crate::store::state::StoreState;
use crate::typed::page::Budget;

impl Writer<'_> {
    /// Checks a change against a unique index that is being built, and adds the claims to `update`.
    pub(crate) fn guard_unique(
        &self,
        state: &StoreState,
        change: &Change<'_>,
        update: &mut Update<'_>,
    ) -> Result<()> {
        let index = change.index;
        let is_building = state.index_state(index.id) == IndexState::WriteOnly;
        if !index.is_strictly_unique() || !is_building || state.header.is_importing {
            return Ok(());
        }
        if change.old.zip(change.new).is_some_and(|(old, new)| index.sees_no_change(old, new)) {
            return Ok(());
        }
        // An old record whose key is too large has no claims, and can still be mended.
        let old = index.entries(change.old).or_else(|error| match error.kind() {
            ErrorKind::Unregistered => Err(error),
            _ => Ok(Vec::new()),
        });
        let keys = old.and_then(|old| Ok(Entries::between(old, index.entries(change.new)?)));
        let Entries { removed, added, .. } = keys.map_err(|error| error.within(index))?;
        let added = Vec::from_iter(added.into_iter().filter(Entry::can_collide));
        let is_builders = !progress::writer_must_index(
            self.kv(),
            state,
            index.id,
            change.record_type.id,
            change.key,
        )?;
        if is_builders {
            update
                .writes
                .extend(removed.iter().map(|it| (claim_key(state, change, it), Write::Clear)));
        }
        // A predecessor has the same keys, and all of them.
        if added.is_empty() || state.header.schema.predecessor_of(index.id).is_some() {
            return Ok(());
        }

        if !progress::has_passed_all(self.kv(), state, index.id)? {
            if self.tx_state.has_changed_schema {
                self.search_for_duplicate(state, change, &added)?;
            }
            return Err(self.wait_outside(Unready::unchecked(index), Budget::new()));
        }
        for entry in &added {
            self.check_unclaimed(state, change, entry)?;
            if is_builders {
                if let Some(stored) =
                    self.kv().get(state.keys.index(index.id).pack(entry.columns()))?
                {
                    return Err(violation(change, entry.columns().0, &stored)?);
                }
                update.writes.push((claim_key(state, change, entry), Write::Set(Vec::new())));
            }
        }
        Ok(())
    }

    fn check_unclaimed(
        &self,
        state: &StoreState,
        change: &Change<'_>,
        entry: &Entry,
    ) -> Result<()> {
        let claims = progress::claims(state, change.index.id).child(entry.columns());
        let Some((claim, _)) = self.kv().range(&claims).limit(1).next().transpose()? else {
            return Ok(());
        };
        let (type_id, Packed(owner)) =
            claims.unpack(&claim).or_corrupt("the progress of a build")?;
        Err(duplicate(change, entry.columns().0, state.type_numbered(type_id)?, owner))
    }

    /// To wait would commit the upgrade that this transaction has made, even if its save is then refused.
    fn search_for_duplicate(
        &self,
        state: &StoreState,
        change: &Change<'_>,
        added: &[Entry],
    ) -> Result<()> {
        let searched =
            state.stored_schema.members(change.index.id).try_for_each(|(member, index)| {
                for_each_record(self.kv(), &state.keys, member.id, |record| {
                    let entries =
                        index.entries(Some(&Fields::parse(record.body)?)).unwrap_or_default();
                    match entries.iter().find(|entry| added.binary_search(entry).is_ok()) {
                        Some(entry) => {
                            Err(duplicate(change, entry.columns().0, member, record.key))
                        }
                        None => Ok(()),
                    }
                })
            });
        searched.or_else(|error| if error.is_passing() { Ok(()) } else { Err(error) })
    }
}

/// Stores the claims of a record that the build has refused.
pub(super) fn claim(
    tx: &mut kv::Transaction,
    state: &StoreState,
    change: &Change<'_>,
) -> Result<()> {
    Ok(claim_keys(state, change).try_for_each(|key| tx.set(key, []))?)
}

/// Has `update` clear those of a record that it takes after all.
pub(super) fn release(state: &StoreState, change: &Change<'_>, update: &mut Update<'_>) {
    update.writes.extend(claim_keys(state, change).map(|key| (key, Write::Clear)));
}

fn claim_keys(state: &StoreState, change: &Change<'_>) -> impl Iterator<Item = Vec<u8>> {
    let record = change.new.filter(|_| change.index.is_strictly_unique());
    let entries = change.index.entries(record).unwrap_or_default().into_iter();
    entries.filter(Entry::can_collide).map(move |entry| claim_key(state, change, &entry))
}

fn claim_key(state: &StoreState, change: &Change<'_>, entry: &Entry) -> Vec<u8> {
    let owner = (change.record_type.id, change.primary_key());
    progress::claims(state, change.index.id).pack((entry.columns(), owner))
}
