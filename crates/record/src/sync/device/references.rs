//! The edits that depend on each other: through references, or as the halves of a move to another zone.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::push::Source;
use super::receive::Intake;
use crate::error::{OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::kv::tuple::Packed;
use crate::schema::compiled::CompiledType;
use crate::store::outbox::{Beside, Id, Mark, Tag};

/// The unsent edits that have a [cause](Mark::cause), by that.
pub(super) type Effects = HashMap<Id, Vec<Id>>;

impl Intake<'_, '_> {
    /// Returns a record after all the edits that the server needs for it, as far as they are `eligible`.
    pub(super) fn with_needs(
        &self,
        record: Id,
        source: Source,
        eligible: impl Fn(&Id) -> Result<bool>,
    ) -> Result<Vec<Id>> {
        let mut seen = HashSet::from([record.clone()]);
        let mut path = vec![(self.needs_of(&record, source)?, record)];
        let mut order = Vec::new();
        while let Some((needs, _)) = path.last_mut() {
            match needs.pop() {
                None => order.extend(path.pop().map(|(_, record)| record)),
                Some(need) if seen.insert(need.clone()) && eligible(&need)? => {
                    path.push((self.needs_of(&need, source)?, need))
                }
                Some(_) => {}
            }
        }
        Ok(order)
    }

    /// Returns the targets that the server lacks, and the cause that it has yet to hear of.
    fn needs_of(&self, record: &Id, source: Source) -> Result<Vec<Id>> {
        let (kv, keys) = (self.tx.kv(), &self.store.keys);
        let mut needs = Vec::new();
        for link in self.tx.links_of(record)? {
            let target = (link.target.0, &*link.target.1);
            let is_lacking = match source {
                Source::Outbox => Mark::read(kv, keys, target)?.is_some_and(|it| it.base.is_none()),
                Source::Lost => Tag::read(kv, keys, target)?.is_some_and(|it| it.loss.is_some()),
            };
            needs.extend(is_lacking.then_some(link.target));
        }
        if source == Source::Outbox
            && let Some(mark) = Mark::read(kv, keys, (record.0, &record.1))?
        {
            needs.extend(self.unsent_cause(&mark)?.map(|(cause, _)| cause));
        }
        Ok(needs)
    }

    /// Returns whether an edit can't go into a push that has those of `pushed`.
    pub(super) fn waits_for_cause(&self, mark: &Mark, pushed: &HashSet<Id>) -> Result<bool> {
        Ok(self.unsent_cause(mark)?.is_some_and(|(id, cause)| {
            // A user's deletion goes alone, or the server would blame a refusal on one of its effects.
            let is_users = cause.is_deleted && cause.cause.is_none();
            // The mark of a new record has all that is left of it.
            is_users || mark.base.is_none() || !pushed.contains(&id)
        }))
    }

    fn unsent_cause(&self, mark: &Mark) -> Result<Option<(Id, Mark)>> {
        let Some((type_id, key)) = mark.caused_by()? else { return Ok(None) };
        let cause = Mark::read(self.tx.kv(), &self.store.keys, (type_id, &key))?;
        Ok(cause.filter(Mark::has_effects).map(|cause| ((type_id, key), cause)))
    }

    /// Undoes what an edit has done to other records here, since it doesn't stand.
    pub(super) fn undo_effects(&mut self, record_type: &CompiledType, key: &[u8]) -> Result<()> {
        if !record_type.def().is_target && !record_type.def().has_zone {
            return Ok(());
        }
        let store = Arc::clone(&self.store);
        let mut effects = self.effects.take().map_or_else(|| self.find_effects(), Ok)?;
        let mut waiting = effects.remove(&(record_type.id, key.to_vec())).unwrap_or_default();
        while let Some(effect) = waiting.pop() {
            waiting.extend(effects.remove(&effect).unwrap_or_default());
            let id @ (type_id, key) = (effect.0, &*effect.1);
            let mark = Mark::read(self.tx.kv(), &store.keys, id)?;
            let (Some(mark), Ok(record_type)) = (mark, store.type_numbered(type_id)) else {
                continue;
            };
            if let Some(own) = &mark.own {
                self.put(record_type, key, Some(own), None)?;
                Mark { is_deleted: false, cause: None, own: None, ..mark }.write(
                    self.tx.kv_mut()?,
                    &store.keys,
                    id,
                )?;
            } else if let Some(base) = &mark.base {
                self.put(record_type, key, Some(base), None)?;
                Mark::remove(self.tx.kv_mut()?, &store.keys, id)?;
            }
        }
        self.effects = Some(effects);
        Ok(())
    }

    fn find_effects(&self) -> Result<Effects> {
        let outbox = self.store.keys.area(StoreArea::Outbox);
        let mut effects = Effects::new();
        for row in self.tx.kv().range(&outbox) {
            let (place, mark) = row?;
            if let Some(cause) = Mark::of(&mark)?.caused_by()? {
                let (type_id, Packed(key)) =
                    outbox.unpack(&place).or_corrupt("a key of the device")?;
                effects.entry(cause).or_default().push((type_id, key.to_vec()));
            }
        }
        Ok(effects)
    }
}
