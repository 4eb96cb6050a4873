//! Deleting a zone whose share has been revoked. Its unsent edits become conflicts.

use std::sync::Arc;

use super::conflicts::ConflictReason;
use super::receive::Intake;
use crate::error::{Error, ErrorKind, Result};
use crate::format::areas::StoreArea;
use crate::kv::Subspace;
use crate::schema::compiled::CompiledType;
use crate::steps::StepLimit;
use crate::store::outbox::{Beside, Mark, Tag};

const REVOKED: &str = "the zone is no longer shared with this user";

pub(super) fn error() -> Error {
    Error::new(ErrorKind::PermissionDenied, format!("{REVOKED}, and has left this device"))
}

impl Intake<'_, '_> {
    pub(super) fn note_sharing(&mut self, zone: Option<&String>, is_shared: bool) {
        if let Some(zone) = zone.filter(|zone| self.state.shared.contains(zone) != is_shared) {
            self.state.shared.retain(|shared| shared != zone);
            self.state.shared.extend(is_shared.then(|| zone.clone()));
        }
    }

    /// Takes the zones that the server has refused.
    pub(super) fn note_revoke(&mut self, is_refused: impl Fn(&String) -> bool) -> Result<()> {
        let zones =
            Vec::from_iter(self.state.shared.iter().filter(|zone| is_refused(zone)).cloned());
        if zones.is_empty() {
            let message = format!(
                "the server says: this user has no access to the store {:?}",
                self.state.tenant
            );
            return Err(Error::new(ErrorKind::PermissionDenied, message));
        }
        zones.iter().for_each(|zone| self.state.feed(&Some(zone.clone())).restart());
        self.state.leaving = zones;
        Ok(())
    }

    /// Deletes some of a zone that is leaving.
    pub(super) fn leave_zone(&mut self) -> Result<()> {
        let Some(zone) = self.state.leaving.last().cloned() else { return Ok(()) };
        let store = Arc::clone(&self.store);
        for record_type in store.all_types().filter(|it| it.def().has_zone || zone.is_empty()) {
            let beside = [StoreArea::Outbox, StoreArea::Tags]
                .map(|area| store.keys.area(area).child(record_type.id));
            for space in beside.into_iter().chain([store.keys.records(record_type.id)]) {
                if self.drop_some(record_type, &space, &zone)? {
                    return Ok(());
                }
            }
        }
        self.state.leaving.pop();
        Ok(())
    }

    /// `space` has rows by primary key. Returns whether it had any in the zone.
    fn drop_some(
        &mut self,
        record_type: &CompiledType,
        space: &Subspace,
        zone: &str,
    ) -> Result<bool> {
        let store = Arc::clone(&self.store);
        let in_zone = if record_type.def().has_zone { space.child(zone) } else { space.clone() };
        let rows = StepLimit::USUAL.first_of(self.tx.kv(), &in_zone.range())?.rows;
        for (row, _) in &rows {
            if self.tx.is_large() {
                break;
            }
            let id @ (_, key) = (record_type.id, space.strip(row)?);
            let held = self.body(record_type, key)?;
            if Mark::read(self.tx.kv(), &store.keys, id)?
                .is_some_and(|mark| held.is_some() || mark.base.is_some())
            {
                self.list_conflict(id, None, held.as_deref(), ConflictReason::Denied, REVOKED)?;
            }
            if held.is_some() {
                self.totals.pulled += 1;
                self.put(record_type, key, None, None)?;
            }
            Mark::remove(self.tx.kv_mut()?, &store.keys, id)?;
            Tag::remove(self.tx.kv_mut()?, &store.keys, id)?;
            self.schedule_erasure();
        }
        Ok(!rows.is_empty())
    }
}
