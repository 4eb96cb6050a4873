use std::collections::BTreeMap;
use std::sync::Arc;

use super::database::Database;
use super::state::StoreState;
use crate::error::Result;
use crate::indexing::kinds::text::Due;
use crate::kv::Durability;

/// Folding and merging that a writer does after its own commit, which is searchable already.
#[derive(Default)]
pub(crate) struct Upkeep(
    /// By store id, with how often it fell due.
    BTreeMap<(u64, Due), (Arc<StoreState>, usize)>,
);

impl Upkeep {
    pub(crate) fn add(&mut self, state: &Arc<StoreState>, due: Due) {
        let times = self.0.get(&(state.id, due.clone())).map_or(0, |(_, times)| *times);
        self.0.insert((state.id, due), (Arc::clone(state), times + 1));
    }

    /// The caller's commit has happened, so nothing here is the caller's error. A writer takes steps
    /// in proportion to what it wrote, and work that it leaves undone falls due again.
    pub(crate) fn run(self, db: &Database) {
        for (place, (state, times)) in self.0 {
            if !db.0.busy.0.lock().insert(place.clone()) {
                continue;
            }
            let mut steps = (0..=times).map(|_| step(db, &state, &place.1));
            if let Some(Err(error)) = steps.find(|more| !matches!(more, Ok(true))) {
                tracing::debug!(%error, "the upkeep of a text index stopped");
            }
            db.0.busy.0.lock().remove(&place);
        }
    }
}

/// Returns whether there is more to do.
fn step(db: &Database, state: &StoreState, due: &Due) -> Result<bool> {
    let mut tx = db.0.kv.begin()?;
    tx.set_durability(Durability::Relaxed);
    let index = state.stored_schema.indexes().find(|(_, index)| index.id == due.index);
    let Some((_, index)) = index.filter(|_| state.is_current(&tx).unwrap_or(false)) else {
        return Ok(false);
    };
    let more = index.text()?.open(state.index_context(), due.index, &due.group).upkeep(&mut tx)?;
    tx.commit()?;
    Ok(more)
}
