//! Moving a record to another zone. The zone is part of its key, so that is a save and a deletion.

use std::collections::BTreeSet;
use std::sync::Arc;

use lodger_schema::OnDelete;

use super::outbox::Id;
use super::references::Move;
use super::{Expect, NewRecord, VersionSource, Writer};
use crate::error::{Error, OrCorrupt, Result};
use crate::record::wire::{Fields, amend};
use crate::typed::{Arg, Row, values_of};

impl Writer<'_> {
    /// Moves a record to another zone, with its assets and its time of creation. The records that would be
    /// deleted with it by `CASCADE` move with it.
    ///
    /// It fails with `NotFound` if there is no such record, and with `AlreadyExists` if one of the keys is taken
    /// there. Other references to and from it are treated as for a deletion and a save.
    pub fn move_to_zone<R: Row>(&mut self, key: impl Arg<R::Key>, zone: &str) -> Result<()> {
        let (record_type, key) = self.resolve_key::<R>(values_of(key))?;
        if !record_type.def().has_zone {
            return Err(Error::invalid(format!("{} has no zone", record_type.name())));
        }
        self.expect(record_type, &key, Expect::Present)?;
        if record_type.zone_of(&key)? == zone {
            return Ok(());
        }
        let family = self.with_dependents((record_type.id, key))?;
        self.as_one_write(|tx| family.iter().try_for_each(|record| tx.move_one(record, zone)))
    }

    fn with_dependents(&self, record: Id) -> Result<BTreeSet<Id>> {
        let relations = self.relations(&self.state.stored_schema)?;
        let mut family = BTreeSet::from([record.clone()]);
        let mut waiting = vec![record];
        while let Some((type_id, key)) = waiting.pop() {
            for relation in relations
                .iter()
                .filter(|it| it.target.id == type_id && it.on_delete == OnDelete::Cascade)
            {
                let referrers =
                    self.referrer_keys(relation, &[&key], usize::MAX)?.into_iter().flatten();
                waiting.extend(
                    referrers
                        .map(|key| (relation.source.id, key))
                        .filter(|it| family.insert(it.clone())),
                );
            }
        }
        Ok(family)
    }

    fn move_one(&mut self, (type_id, key): &Id, zone: &str) -> Result<()> {
        let state = Arc::clone(&self.state);
        let record_type = state.type_numbered(*type_id)?;
        let old = self.expect(record_type, key, Expect::Present)?.or_corrupt("a stored record")?;
        let created = old.envelope.or_corrupt("a stored record")?.created;
        let body = amend::with_text(
            &record_type.def().message,
            &old.body,
            &record_type.key_columns()[0].term,
            zone,
        )?;
        let fields = Fields::parse(&body)?;
        let new_key = record_type.key_of(&fields)?;
        self.expect(record_type, &new_key, Expect::Absent)?;

        // The old one goes first, since it holds the unique values.
        self.tx_state.unsettled.moving =
            Some(Move { from: key.clone(), to: (*type_id, new_key.clone()) });
        let new = NewRecord::new(&body, &fields);
        let moved =
            self.replace(*type_id, key, Some(old), None, VersionSource::Now).and_then(|_| {
                self.replace(
                    *type_id,
                    &new_key,
                    None,
                    Some(new),
                    VersionSource::Restored { created },
                )
            });
        self.tx_state.unsettled.moving = None;
        moved.map(drop)
    }
}
