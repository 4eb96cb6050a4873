//! Finding a handle's [home](super::state) in a transaction.

use std::sync::Arc;
use std::time::Duration;

use super::RecordStore;
use super::state::{Header, StoreState};
use crate::error::{Error, ErrorKind, Result};
use crate::kv;

/// How long a writer waits for the last step of a move.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

impl RecordStore {
    pub(super) fn locate(&self, tx: &kv::Transaction) -> Result<Option<Arc<StoreState>>> {
        let remembered = self.0.state.lock().clone();
        if let Some(state) = remembered
            && state.is_current(tx)?
        {
            return Ok(Some(state));
        }
        let found = StoreState::find(&self.0.db, tx, &self.0.path)?;
        let state =
            found.map(|state| state.seen_with(&self.0.db, tx, self.definition())).transpose()?;
        self.0.state.lock().clone_from(&state);
        Ok(state)
    }

    pub(super) fn plan_state(&self) -> Result<Arc<StoreState>> {
        StoreState::plan(&self.0.db, self.definition(), Header::new(self.definition()))
    }

    /// Holds a writer up while the store is fenced.
    ///
    /// If it returns, the fence was lifted. `tx` has read the header that had it, so it conflicts,
    /// and its next attempt starts afresh.
    pub(super) fn wait_out_fence(&self, state: &StoreState, tx: &kv::Transaction) -> Result<()> {
        if state.header.successor.is_none() {
            return Ok(());
        }
        tx.watch_key(state.keys.header())?.wait(LONGEST_PAUSE)?;
        let now = self.0.db.0.kv.try_read(|now| self.locate(now))?;
        if now.is_some_and(|now| now.header.successor.is_some()) {
            let message = "the store is being moved and takes no writes; if the move was cut off, run it again";
            return Err(Error::new(ErrorKind::Moved, message));
        }
        Ok(())
    }
}
