//! Following up deletions: `CASCADE`, `CLEAR`, and then `RESTRICT` on what is left.
//!
//! A transaction that has done enough notes the deletions that it hasn't followed up, and maintenance
//! goes on from those. The records that it will reach are *doomed*. So that it is never stopped halfway:
//!
//! - the first transaction looks ahead for a `RESTRICT`, and fails if it finds one;
//! - no record may begin to refer to a doomed one, and none may get out of the way;
//! - a record with such a note can't be made again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lodger_schema::OnDelete;

use super::relation::Keys;
use super::{Deletion, Relation, Violation};
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::agenda::Chore;
use crate::format::areas::StoreArea;
use crate::kv;
use crate::kv::tuple::Packed;
use crate::record::wire::{Fields, amend};
use crate::schema::compiled::CompiledType;
use crate::steps::{StepLimit, Stepper};
use crate::store::outbox::Id;
use crate::store::{Expect, NewRecord, Reader, RecordStore, VersionSource, Writer};

/// So many records share a round trip to a server.
pub(super) const WAVE: usize = 100;

/// How many referrers of one record are read at a time.
const REFERRERS: usize = 1000;

/// What a transaction may still do.
struct Allowance {
    records: usize,
}

impl Allowance {
    fn is_spent(&self, tx: &Reader<'_>) -> bool {
        self.records == 0 || tx.is_large()
    }
}

impl Writer<'_> {
    /// Deletes or changes up to `most` records.
    pub(super) fn follow_deletions(&mut self, most: usize) -> Result<Vec<Violation>> {
        let state = Arc::clone(&self.state);
        let relations = self.relations(&state.stored_schema)?;
        let mut allowance = Allowance { records: most };
        let mut followed = Vec::new();
        let mut postponed = Vec::new();
        while !self.pending().deletions.is_empty() {
            let deletions = &mut self.pending().deletions;
            let wave = Vec::from_iter(deletions.drain(..WAVE.min(deletions.len())));
            let is_back = self.has_records(wave.iter().map(|deletion| &deletion.record))?;
            let wave =
                Vec::from_iter(wave.into_iter().zip(is_back).filter(|it| !it.1).map(|it| it.0));

            let mut unfinished = BTreeSet::new();
            for relation in relations.iter().filter(|it| it.on_delete != OnDelete::Restrict) {
                let most = if allowance.is_spent(self) { 1 } else { REFERRERS };
                for (deletion, referrers) in self.referrers_in(relation, &wave, most)? {
                    if !self.follow(relation, deletion, &referrers, &mut allowance)?
                        || referrers.len() >= most
                    {
                        unfinished.insert(deletion.record.clone());
                    }
                }
            }
            for deletion in wave {
                match unfinished.contains(&deletion.record) {
                    false => followed.push(deletion),
                    true if allowance.is_spent(self) => postponed.push(deletion),
                    true => self.pending().deletions.push_back(deletion),
                }
            }
        }

        for Deletion { record: (type_id, key), .. } in &postponed {
            self.kv_mut()?.set(state.keys.beside(StoreArea::Cascades, *type_id, key), [])?;
            self.schedule_now(Chore::Cascade);
        }
        let mut violations = self.restrictions_ahead(&relations, &postponed)?;
        followed.extend(postponed);
        followed.retain(|deletion| deletion.root.is_some());
        violations.extend(self.restrictions(&relations, &followed)?);
        Ok(violations)
    }

    /// Returns whether the allowance was enough for all.
    fn follow(
        &mut self,
        relation: &Relation<'_>,
        deletion: &Deletion,
        referrers: &[Vec<u8>],
        allowance: &mut Allowance,
    ) -> Result<bool> {
        for (place, key) in referrers.iter().enumerate() {
            if allowance.is_spent(self) {
                return Ok(false);
            }
            allowance.records -= 1;
            if place % WAVE == 0 {
                referrers[place..]
                    .iter()
                    .take(WAVE)
                    .for_each(|key| self.prefetch(relation.source, key));
            }
            self.tx_state.unsettled.following = Some(deletion.clone());
            let done = match relation.on_delete {
                OnDelete::Cascade => self.remove(relation.source.id, key).map(drop),
                _ => self.clear_reference(relation, key, &deletion.record.1),
            };
            self.tx_state.unsettled.following = None;
            match (done, &deletion.root) {
                // A field that is cleared can take a unique value.
                (Err(error), Some(root)) if error.kind() == ErrorKind::UniqueViolation => {
                    return Err(self.blame_deletion(root, error)?);
                }
                (done, _) => done?,
            }
        }
        Ok(true)
    }

    fn clear_reference(
        &mut self,
        relation: &Relation<'_>,
        key: &[u8],
        target: &[u8],
    ) -> Result<()> {
        let Some(old) = self.expect(relation.source, key, Expect::Anything)? else { return Ok(()) };
        let message = &relation.source.def().message;
        let body =
            amend::without(message, &old.body, relation.field()?, relation.value_for(target)?)?;
        let fields = Fields::parse(&body)?;
        let new = NewRecord::new(&body, &fields);
        self.replace(relation.source.id, key, Some(old), Some(new), VersionSource::Now).map(drop)
    }

    /// Returns whether there was anything left to do.
    fn resume_cascades(&mut self) -> Result<bool> {
        let space = self.state.keys.area(StoreArea::Cascades);
        let notes = self.cascades().limit(WAVE).rows()?;
        for (note, _) in &notes {
            let (type_id, Packed(key)) = space.unpack(note).or_corrupt("an unfinished deletion")?;
            self.pending()
                .deletions
                .push_back(Deletion { record: (type_id, key.to_vec()), root: None });
            self.kv_mut()?.clear(note)?;
        }
        self.follow_deletions(StepLimit::USUAL.rows).map(|_| !notes.is_empty())
    }
}

impl RecordStore {
    pub(crate) fn finish_cascades(&self, stepper: Stepper<'_>) -> Result<()> {
        stepper.run((), |()| Ok(self.write(|tx| tx.resume_cascades())?.then_some(())))
    }
}

impl Reader<'_> {
    /// Returns those of `deletions` that are of the relation's target, each with its referrers.
    fn referrers_in<'d>(
        &self,
        relation: &Relation<'_>,
        deletions: &'d [Deletion],
        most: usize,
    ) -> Result<Vec<(&'d Deletion, Keys)>> {
        let targets =
            Vec::from_iter(deletions.iter().filter(|it| it.record.0 == relation.target.id));
        let keys = Vec::from_iter(targets.iter().map(|deletion| &deletion.record.1[..]));
        Ok(targets.into_iter().zip(self.referrer_keys(relation, &keys, most)?).collect())
    }

    /// Finds what would stop the rest of these cascades. It starts from the records that a `RESTRICT` guards,
    /// since there is no bound to those that will go.
    fn restrictions_ahead(
        &self,
        relations: &[Relation<'_>],
        postponed: &[Deletion],
    ) -> Result<Vec<Violation>> {
        let roots = BTreeMap::from_iter(
            postponed.iter().filter_map(|it| Some((&it.record, it.root.as_ref()?))),
        );
        let zone_of = |(type_id, key): &&Id| self.state.type_numbered(*type_id)?.zone_of(key);
        let zones: BTreeSet<String> = roots.keys().map(zone_of).collect::<Result<_>>()?;
        let mut violations = BTreeMap::new();
        let guards = relations.iter().filter(|it| it.on_delete == OnDelete::Restrict);
        for (relation, zone) in guards.flat_map(|it| zones.iter().map(move |zone| (it, zone))) {
            let index = self.state.keys.index(relation.index.id);
            let in_zone =
                if relation.target.def().has_zone { index.child(zone) } else { index.clone() };
            let mut rest = in_zone.range();
            while let Some((entry, _)) =
                self.kv().range(rest.clone()).limit(1).next().transpose()?
            {
                let link = relation.link_at(index.strip(&entry)?)?;
                let doom = self.doom_of(&link.target)?;
                let root =
                    doom.and_then(|it| roots.get(&it)).filter(|it| !violations.contains_key(*it));
                let Some(&root) = root else {
                    rest = rest.intersect(index.child(Packed(&link.target.1)).range().end()..);
                    continue;
                };
                rest = rest.after(&entry);
                if relation.can_refer_to(&link.target.1) && !self.is_doomed(&link.source)? {
                    violations
                        .insert(root, Violation { culprit: root.clone(), is_deletion: true, link });
                }
            }
        }
        Ok(violations.into_values().collect())
    }

    fn restrictions(
        &self,
        relations: &[Relation<'_>],
        deletions: &[Deletion],
    ) -> Result<Vec<Violation>> {
        // Then a referrer may be one that is about to go.
        let has_doomed = !deletions.is_empty() && self.has_cascades()?;
        let most = if has_doomed { usize::MAX } else { 1 };
        let mut violations = Vec::new();
        for relation in relations.iter().filter(|it| it.on_delete == OnDelete::Restrict) {
            for wave in deletions.chunks(WAVE) {
                for (Deletion { record, root }, referrers) in
                    self.referrers_in(relation, wave, most)?
                {
                    for link in referrers.iter().map(|key| relation.link(key, &record.1)) {
                        if !has_doomed || !self.is_doomed(&link.source)? {
                            violations.extend(root.clone().map(|culprit| Violation {
                                culprit,
                                is_deletion: true,
                                link,
                            }));
                            break;
                        }
                    }
                }
            }
        }
        Ok(violations)
    }

    /// Returns whether an unfinished cascade will reach a record.
    pub(super) fn is_doomed(&self, record: &Id) -> Result<bool> {
        Ok(self.doom_of(record)?.is_some())
    }

    /// Returns the deletion that it will reach it from.
    fn doom_of(&self, record: &Id) -> Result<Option<Id>> {
        let mut seen = BTreeSet::new();
        let mut waiting = vec![record.clone()];
        while let Some(record) = waiting.pop() {
            for link in
                self.links_of(&record)?.into_iter().filter(|it| it.on_delete == OnDelete::Cascade)
            {
                if self.has_cascade_from(&link.target)? {
                    return Ok(Some(link.target));
                }
                waiting.extend(seen.insert(link.target.clone()).then_some(link.target));
            }
        }
        Ok(None)
    }

    pub(in crate::store) fn check_not_doomed(
        &self,
        record_type: &CompiledType,
        key: &[u8],
    ) -> Result<()> {
        if !self.has_cascades()? || !self.is_doomed(&(record_type.id, key.to_vec()))? {
            return Ok(());
        }
        let message = format!(
            "{} is about to be deleted by a cascade; save it again afterwards",
            record_type.describe(key)
        );
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    pub(in crate::store) fn check_no_cascade_from(
        &self,
        record_type: &CompiledType,
        key: &[u8],
    ) -> Result<()> {
        if !record_type.def().is_target
            || !self.has_cascade_from(&(record_type.id, key.to_vec()))?
        {
            return Ok(());
        }
        let message = format!(
            "the records that referred to {} are still being deleted or cleared; save it again afterwards",
            record_type.describe(key)
        );
        Err(Error::new(ErrorKind::Unavailable, message))
    }

    pub(super) fn has_cascade_from(&self, (type_id, key): &Id) -> Result<bool> {
        Ok(self.kv().get(self.state.keys.beside(StoreArea::Cascades, *type_id, key))?.is_some())
    }

    pub(in crate::store) fn has_cascades(&self) -> Result<bool> {
        Ok(self.cascades().limit(1).next().transpose()?.is_some())
    }

    pub(super) fn cascades(&self) -> kv::Scan<'_> {
        self.kv().range(&self.state.keys.area(StoreArea::Cascades))
    }
}
