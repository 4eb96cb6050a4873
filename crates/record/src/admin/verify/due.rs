//! Checking that maintenance knows of the work that a store has waiting.

use std::sync::Arc;

use crate::error::Result;
use crate::format::agenda::{Chore, Due, Task};
use crate::format::areas::StoreArea;
use crate::format::ids::Timestamp;
use crate::store::role::Role;
use crate::store::{Reader, RecordStore};

pub(super) fn check(store: &Reader<'_>) -> Result<Vec<String>> {
    let tx = store.kv();
    let state = &store.state;
    let mut problems = Vec::new();
    let mut noted = Vec::new();
    for chore in Chore::ALL {
        let Some(Due { since, .. }) = Due::read(tx, &state.keys, chore)? else { continue };
        noted.push((chore, since));
        if tx.get(Task { chore, since, store: state.id }.key())?.is_none() {
            problems.push(format!("the agenda of maintenance lacks the store's task {chore:?}"));
        }
    }

    let is_surveyed = tx.range(&Chore::Survey.tasks()).limit(1).next().transpose()?.is_none();
    if is_surveyed && state.role != Role::Copy {
        // What a damaged feed has waiting can't be told, and is for its own check to report. A copy
        // keeps its notes for the sweep after its home has swept, and may have become the home since.
        let now = store.store.database().now();
        let is_noted = |&(chore, time): &(Chore, Timestamp)| {
            let latest = if chore == Chore::Expire { time.max(now) } else { Timestamp::NEVER };
            chore == Chore::Sweep || noted.iter().any(|&(it, since)| it == chore && since <= latest)
        };
        for (chore, _) in store.waiting().unwrap_or_default().into_iter().filter(|it| !is_noted(it))
        {
            problems
                .push(format!("the store has no task {chore:?} for the work that it has waiting"));
        }
    }
    Ok(problems)
}

impl RecordStore {
    pub(super) fn mend_due(&self) -> Result<()> {
        self.write(|tx| {
            let state = Arc::clone(&tx.state);
            tx.kv_mut()?.clear_range(&state.keys.area(StoreArea::Due))?;
            // Nothing tells whether it has deleted anything lately.
            tx.schedule_now(Chore::Erase);
            tx.schedule_whatever_waits()
        })
    }
}
