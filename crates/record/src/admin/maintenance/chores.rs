//! What each chore means for one store.

use std::sync::Arc;

use super::Maintenance;
use crate::error::{ErrorKind, Result};
use crate::format::agenda::{Chore, Due};
use crate::format::ids::IndexId;
use crate::kv::Durability;
use crate::schema::IndexState;
use crate::steps::Stepper;
use crate::store::state::StoreState;
use crate::store::{Build, RecordStore, Writer};

impl RecordStore {
    /// Does a chore, unless somebody else has done it. An erasure is done only once `trim_logs` is.
    pub(super) fn visit(
        &self,
        chore: Chore,
        stepper: Stepper<'_>,
        done: &mut Maintenance,
        trim_logs: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let (state, claim) = self.write_relaxed(|tx| {
            let state = Arc::clone(&tx.state);
            let claim = Due::claim(tx.kv_mut()?, &state.keys, chore)?;
            Ok((state, claim))
        })?;
        let Some(claim) = claim else { return Ok(()) };

        let now = self.database().now();
        let outcome = match chore {
            Chore::Expire => self.expire(now, stepper).map(|count| done.records_expired += count),
            Chore::Cascade => self.finish_cascades(stepper),
            Chore::Release => {
                self.release_assets(now, stepper).map(|count| done.assets_removed += count)
            }
            Chore::Finish => self.finish(&state, stepper, done),
            Chore::Purge => self.purge_old(stepper, done),
            Chore::Sweep => self.sweep(stepper),
            Chore::Erase => self.erase(stepper).and(trim_logs()),
            Chore::Survey | Chore::Rewrite => Ok(()),
        };
        stepper.check()?;

        let released = self.write_relaxed(|tx| {
            if tx.state.id != state.id {
                return Ok(());
            }
            Due::release(tx.kv_mut()?, &state.keys, chore, claim)?;
            let again = match chore {
                _ if outcome.is_err() => Some(claim.since),
                Chore::Purge => tx.oldest_purgeable()?,
                // What is due and still there is kept by a reference, and is looked at again.
                Chore::Expire => tx.next_expiry()?.map(|time| time.max(now)),
                Chore::Release => tx.next_release()?.map(|time| time.max(now)),
                _ => None,
            };
            again.into_iter().for_each(|since| tx.schedule(chore, since));
            Ok(())
        });
        outcome.and(released)
    }

    fn finish(
        &self,
        state: &StoreState,
        stepper: Stepper<'_>,
        done: &mut Maintenance,
    ) -> Result<()> {
        for zone in &state.header.closing_zones {
            self.finish_zone(zone, stepper)?;
            done.zones_finished += 1;
        }
        let build = Build::pending().on_progress(|status| {
            done.indexes_built += u64::from(status.state == IndexState::Readable);
            Ok(())
        });
        self.build_with(build, stepper)
    }

    fn purge_old(&self, stepper: Stepper<'_>, done: &mut Maintenance) -> Result<()> {
        let db = self.database();
        if let Some(before) = db.now().checked_sub(db.0.options.keep_deletions) {
            done.deletions_purged += self.purge(before, stepper)?;
        }
        Ok(())
    }

    /// Goes on past an index that fails.
    fn erase(&self, stepper: Stepper<'_>) -> Result<()> {
        let indexes: Vec<IndexId> =
            self.read(|tx| Ok(tx.state.kept_indexes().map(|index| index.id).collect()))?;
        let erased =
            indexes.into_iter().map(|id| self.erase_in(id, stepper)).fold(Ok(()), Result::and);
        erased.and(self.sweep(stepper))
    }

    fn erase_in(&self, id: IndexId, stepper: Stepper<'_>) -> Result<()> {
        let step = |place: Vec<u8>| self.write_relaxed(|tx| tx.erase_step(id, &place));
        match stepper.run(Vec::new(), step) {
            Err(error) if error.kind() == ErrorKind::AnalyzerChanged => {
                self.write(|tx| tx.start_afresh(id))
            }
            erased => erased,
        }
    }

    fn write_relaxed<T>(&self, mut work: impl FnMut(&mut Writer<'_>) -> Result<T>) -> Result<T> {
        self.write(|tx| {
            tx.set_durability(Durability::Relaxed);
            work(tx)
        })
    }
}

impl Writer<'_> {
    /// An application's own kind removes a record's entries with the record.
    fn erase_step(&mut self, id: IndexId, place: &[u8]) -> Result<Option<Vec<u8>>> {
        let state = Arc::clone(&self.state);
        let index = state.kept_indexes().find(|it| it.id == id && it.def.custom_kind.is_none());
        let Some(index) = index else { return Ok(None) };
        index.kind()?.erase(self.kv_mut()?, state.index_context(), index, place)
    }
}
