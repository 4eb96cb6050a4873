//! Finding a handle's [home](super::state) in a transaction.

use std::sync::Arc;
use std::time::Duration;

use super::RecordStore;
use super::state::{Header, Home};
use crate::error::{Error, ErrorKind, Result};
use crate::kv;

/// How long a writer waits for the last step of a move.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

impl RecordStore {
    pub(super) fn locate(&self, tx: &kv::Transaction) -> Result<Option<Arc<Home>>> {
        let remembered = self.0.home.lock().clone();
        if let Some(home) = remembered
            && home.is_current(tx)?
        {
            return Ok(Some(home));
        }
        let found = Home::find(&self.0.db, tx, &self.0.path)?;
        let home =
            found.map(|home| home.seen_with(&self.0.db, tx, self.definition())).transpose()?;
        self.0.home.lock().clone_from(&home);
        Ok(home)
    }

    pub(super) fn plan_home(&self) -> Result<Arc<Home>> {
        Home::plan(&self.0.db, self.definition(), Header::new(self.definition()))
    }

    /// Holds a writer up while the store is fenced.
    ///
    /// If it returns, the fence was lifted. `tx` has read the header that had it, so it conflicts,
    /// and its next attempt starts afresh.
    pub(super) fn wait_out_fence(&self, home: &Home, tx: &kv::Transaction) -> Result<()> {
        if home.header.successor.is_none() {
            return Ok(());
        }
        tx.watch_key(home.keys.header())?.wait(LONGEST_PAUSE)?;
        let now = self.0.db.0.kv.try_read(|now| self.locate(now))?;
        if now.is_some_and(|now| now.header.successor.is_some()) {
            let message = "the store is being moved and takes no writes; if the move was cut off, run it again";
            return Err(Error::new(ErrorKind::Moved, message));
        }
        Ok(())
    }
}
