//! Finding the work that stores have waiting, where the agenda can't be relied on.

use super::pass::Pass;
use crate::error::{ErrorKind, Result};
use crate::format::agenda::{self, Chore, Task};
use crate::format::ids::Timestamp;
use crate::format::layout::DatabaseArea;
use crate::format::tenants::{self, Listing, TenantPath};
use crate::format::version::Version;
use crate::kv::Durability;
use crate::steps::StepLimit;
use crate::store::sweep::has_trash;
use crate::store::{Reader, RecordStore, Writer};

impl Pass<'_> {
    /// The task's value is the first tenant that is left.
    pub(super) fn survey(&mut self, task: Task) -> Result<()> {
        let kv = &self.db.0.kv;
        let start = kv.read(|tx| tx.get(task.key()))?.unwrap_or_default();
        self.stepper.run(DatabaseArea::Tenants.space().range().intersect(start..), |range| {
            let step = kv.try_read(|tx| StepLimit::USUAL.first_of(tx, &range))?;
            for (key, listing) in &step.rows {
                self.stepper.check()?;
                let path = tenants::path_of(key)?;
                match self.survey_store(&path, listing) {
                    Err(error) if error.is_passing() => return Err(error),
                    Err(error) if error.kind() != ErrorKind::NotFound => {
                        self.fail(Some(&path), error)
                    }
                    _ => {}
                }
            }
            if let Some(next) = &step.next {
                self.write(|tx| Ok(tx.set(task.key(), next)?))?;
            }
            Ok(step.rest_of(&range))
        })?;
        self.sweep_store(None)
    }

    fn survey_store(&self, path: &TenantPath, listing: &[u8]) -> Result<()> {
        let Listing::Here(id) = tenants::decode(listing)? else { return Ok(()) };
        self.write(|tx| agenda::list_noted(tx, id))?;
        let needs = |tx: &Reader<'_>| Ok((tx.waiting()?, tx.state.header.clone()));
        let here = RecordStore::open_existing(self.db, path)?;
        let (waiting, header) = self.db.read(|snapshot| needs(&snapshot.store(&here)?))?;
        let has_purged = header.last_purged != Version::default();
        // One that is being moved is looked at when it arrives.
        if (waiting.is_empty() && !has_purged) || header.successor.is_some() {
            return Ok(());
        }
        self.open(path)?.write(|tx| {
            tx.set_durability(Durability::Relaxed);
            tx.schedule_now(Chore::Erase);
            tx.schedule_whatever_waits()
        })
    }
}

impl Reader<'_> {
    /// Works out from the store's contents which chores it has, and since when.
    pub(crate) fn waiting(&self) -> Result<Vec<(Chore, Timestamp)>> {
        let at_once = Timestamp::default();
        let finish = self.state.header.has_unfinished_work().then_some((Chore::Finish, at_once));
        let sweep = has_trash(self.kv(), self.state.id)?.then_some((Chore::Sweep, at_once));
        let purge = self.oldest_purgeable()?.map(|since| (Chore::Purge, since));
        Ok([finish, sweep, purge].into_iter().flatten().chain(self.waiting_duties()?).collect())
    }
}

impl Writer<'_> {
    pub(crate) fn schedule_whatever_waits(&mut self) -> Result<()> {
        self.waiting()?.into_iter().for_each(|(chore, since)| self.schedule(chore, since));
        Ok(())
    }
}
