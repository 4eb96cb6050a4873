//! Going through all tenants, to make the jobs that they need.

use lodger::kv::KeyRange;
use lodger::{Database, Result, TenantPath};
use prost::Message;

use super::reconcile;
use crate::coordinator::Coordinator;
use crate::directory::{self, tenants};
use crate::entry::TenantEntry;
use crate::queue::{Goal, Survey, enqueue};

const TENANTS_AT_ONCE: usize = 256;

/// Takes a step of the survey that has been asked for, and returns whether there was one.
pub(super) fn survey_some(coordinator: &Coordinator, part: &Database) -> Result<bool> {
    let area = tenants("survey");
    let places = tenants("place");
    coordinator.directory.write(part, |tx| {
        let Some(mut survey) = directory::read::<Survey>(tx, area.prefix())? else {
            return Ok(false);
        };
        let rest = KeyRange::from(..).after(&survey.reached);
        let entries: Vec<(TenantPath, TenantEntry)> =
            directory::list(tx.snapshot(), &places, rest, TENANTS_AT_ONCE, TenantEntry::decode)?;
        for (path, entry) in &entries {
            let goals =
                [Goal::Repair].into_iter().chain(survey.rebalances.then_some(Goal::Rebalance));
            for goal in goals.filter(|goal| reconcile::is_needed(coordinator, path, entry, goal)) {
                enqueue(tx, path, &goal)?;
            }
        }
        match entries.get(TENANTS_AT_ONCE - 1) {
            None => tx.clear(area.prefix())?,
            Some((last, _)) => {
                survey.reached = places.pack(last.segments());
                tx.set(area.prefix(), survey.encode_to_vec())?;
            }
        }
        Ok(true)
    })
}
