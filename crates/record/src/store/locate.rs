//! Finding a handle's [state](super::state) in a transaction.

use std::sync::Arc;
use std::time::Duration;

use super::RecordStore;
use super::state::StoreState;
use crate::error::{Error, ErrorKind, Result};
use crate::kv;
use crate::store::header::Header;

/// How long a writer waits for the last step of a move.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

impl RecordStore {
    pub(super) fn locate(&self, tx: &kv::Transaction) -> Result<Arc<StoreState>> {
        let db = self.database();
        let remembered = self.0.state.lock().clone();
        if let Some(state) = remembered
            && state.is_current(tx)?
        {
            return Ok(state);
        }
        let state = match StoreState::find(db, tx, &self.0.path)? {
            Some(found) => found.seen_with(db, tx, self.definition())?,
            None => StoreState::absent(db, &self.0.program_schema),
        };
        *self.0.state.lock() = Some(Arc::clone(&state));
        Ok(state)
    }

    pub(super) fn plan_state(&self) -> Result<Arc<StoreState>> {
        let definition = self.definition();
        StoreState::plan(&self.0.db, Header::new(definition)?, |_| Ok(Arc::clone(definition)))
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
        if now.header.successor.is_some() {
            let message = "the store is being moved and takes no writes; if the move was cut off, run it again";
            return Err(Error::new(ErrorKind::Moved, message));
        }
        Ok(())
    }
}
