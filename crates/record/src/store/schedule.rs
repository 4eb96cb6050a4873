//! Putting the work that a transaction leaves behind on the [agenda](crate::format::agenda).
//!
//! It is gathered until the commit, so a thousand deletions look at the agenda once, and an index
//! that is added and built in one transaction not at all.

use std::collections::BTreeMap;

use super::Writer;
use crate::error::Result;
use crate::format::agenda::{Chore, Task};
use crate::format::ids::{StoreId, Timestamp};
use crate::format::layout::StoreKeys;
use crate::format::tenants::TenantPath;
use crate::kv;

#[derive(Default)]
pub(crate) struct Schedule(BTreeMap<(StoreId, Chore), Cause>);

struct Cause {
    since: Timestamp,
    path: TenantPath,
    /// A store that is arriving is listed once it is whole.
    is_importing: bool,
}

impl Schedule {
    pub(super) fn write(self, tx: &mut kv::Transaction) -> Result<()> {
        tx.prefetch(self.0.keys().map(|&(store, chore)| chore.due_key(&StoreKeys::new(store))));
        for ((store, chore), Cause { since, path, is_importing }) in self.0 {
            let task = Task { chore, since, store };
            if task.note(tx, &path)? && !is_importing {
                task.add(tx)?;
            }
        }
        Ok(())
    }
}

impl Writer<'_> {
    pub(crate) fn schedule(&mut self, chore: Chore, since: Timestamp) {
        let state = &self.reader.state;
        let path = self.reader.store.path();
        let first = || Cause { since, path: path.clone(), is_importing: state.header.is_importing };
        let cause = self.tx_state.schedule.0.entry((state.id, chore)).or_insert_with(first);
        cause.since = cause.since.min(since);
    }

    pub(crate) fn schedule_now(&mut self, chore: Chore) {
        self.schedule(chore, self.store.database().now());
    }

    /// Follows each change of the header.
    pub(super) fn schedule_unfinished(&mut self) {
        if self.state.header.has_unfinished_work() {
            self.schedule_now(Chore::Finish);
        } else {
            self.tx_state.schedule.0.remove(&(self.reader.state.id, Chore::Finish));
        }
    }

    /// Lets the reads that scheduling takes travel with the next request.
    pub(crate) fn prefetch_due<const N: usize>(&self, chores: [Chore; N]) {
        self.kv().prefetch(chores.into_iter().map(|chore| chore.due_key(&self.state.keys)));
    }
}
