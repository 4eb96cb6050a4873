//! Transactions over several stores.

use std::fmt;
use std::sync::Arc;

use super::database::Database;
use super::state::StoreState;
use super::upkeep::Upkeep;
use super::{Access, Reader, RecordStore, Writer};
use crate::error::{Error, Result};
use crate::format::ids;
use crate::kv;
use crate::kv::Durability;

/// Reads and writes in any stores of one database, which commit together or not at all.
///
/// ```
/// # use lodger::*;
/// # use lodger_notes::{Note, notes};
/// # let (db, store, note) = lodger_notes::setting()?;
/// let archive = RecordStore::open(&db, ["archive"], notes::schema())?;
/// db.transact(|tx| {
///     tx.store(&store)?.delete::<Note>(("work", "n1"))?;
///     tx.store(&archive)?.save(&note)
/// })?;
/// # Ok::<(), Error>(())
/// ```
pub struct Transaction<'t> {
    db: &'t Database,
    kv: &'t mut kv::Transaction,
    tx_state: TxState,
}

/// All stores of one database as they were at one moment.
pub struct Snapshot<'t> {
    db: &'t Database,
    kv: &'t kv::Transaction,
}

/// What a transaction's writers leave for its end.
pub(crate) struct TxState {
    /// Tells this attempt from all others, in sync tokens that cover its uncommitted changes.
    pub(crate) attempt: u64,
    /// A write that failed halfway. The transaction must not commit, even if the caller goes on.
    pub(crate) broken: Option<Error>,
    pub(crate) upkeep: Upkeep,
    /// Overrides whatever durability the caller chooses.
    pub(crate) must_sync: bool,
}

/// An error of the caller's own type, or one of the store's on its way there.
struct Failure<E>(E);

impl<E: From<Error>> From<kv::Error> for Failure<E> {
    fn from(error: kv::Error) -> Self {
        Self(Error::from(error).into())
    }
}

impl Database {
    /// Runs `work` in a transaction and commits it. After a conflict, `work` runs again.
    ///
    /// If `work` fails or panics, nothing is committed.
    pub fn transact<T>(&self, work: impl FnMut(&mut Transaction<'_>) -> Result<T>) -> Result<T> {
        self.try_transact(work)
    }

    /// Like [`transact`](Self::transact), for work with an error type of its own.
    pub fn try_transact<T, E: From<Error>>(
        &self,
        mut work: impl FnMut(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let outcome = self.0.kv.try_transact(|kv| {
            let tx_state = TxState {
                attempt: ids::random(),
                broken: None,
                upkeep: Upkeep::default(),
                must_sync: false,
            };
            let mut tx = Transaction { db: self, kv, tx_state };
            let value = work(&mut tx).map_err(Failure)?;
            if tx.tx_state.must_sync {
                tx.set_durability(Durability::Synced);
            }
            match tx.tx_state.broken {
                Some(error) => Err(Failure(error.into())),
                None => Ok((value, tx.tx_state.upkeep)),
            }
        });
        let (value, upkeep) = outcome.map_err(|Failure(error)| error)?;
        upkeep.run(self);
        Ok(value)
    }

    /// Runs `work` on a snapshot of every commit that has returned. It never conflicts or waits.
    pub fn read<T>(&self, work: impl FnOnce(&Snapshot<'_>) -> Result<T>) -> Result<T> {
        self.try_read(work)
    }

    /// Like [`read`](Self::read), for work with an error type of its own.
    pub fn try_read<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Snapshot<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let outcome = self.0.kv.try_read(|kv| work(&Snapshot { db: self, kv }).map_err(Failure));
        outcome.map_err(|Failure(error)| error)
    }

    fn check_owns(&self, store: &RecordStore) -> Result<()> {
        if store.is_routed() {
            return Err(Error::invalid(
                "a transaction in a cluster covers one tenant; use the store's own read or write",
            ));
        }
        if Arc::ptr_eq(&self.0, &store.database().0) {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the store {:?} was opened in another database",
            store.path().to_string()
        )))
    }
}

impl Transaction<'_> {
    /// Returns the reads and writes of `store` in this transaction.
    pub fn store<'s>(&'s mut self, store: &'s RecordStore) -> Result<Writer<'s>> {
        self.db.check_owns(store)?;
        let reader = Reader::new(Access::Exclusive(self.kv), store, self.tx_state.attempt)?;
        reader.state.role.check_writable()?;
        store.wait_out_fence(&reader.state, reader.kv())?;
        let mut writer = Writer::new(reader, &mut self.tx_state);
        writer.upgrade()?;
        Ok(writer)
    }

    /// Returns the writes of a store that isn't listed yet, unless it has changed.
    pub(crate) fn importing_store<'s>(
        &'s mut self,
        store: &'s RecordStore,
        state: &Arc<StoreState>,
    ) -> Result<Option<Writer<'s>>> {
        let reader = Reader {
            kv: Access::Exclusive(self.kv),
            store,
            state: Arc::clone(state),
            attempt: self.tx_state.attempt,
        };
        Ok(state.is_current(reader.kv())?.then(|| Writer::new(reader, &mut self.tx_state)))
    }

    /// Chooses the durability of this commit, in place of the database's.
    pub fn set_durability(&mut self, durability: Durability) {
        self.kv.set_durability(durability);
    }
}

impl Snapshot<'_> {
    /// Returns the reads of `store` in this snapshot.
    pub fn store<'s>(&'s self, store: &'s RecordStore) -> Result<Reader<'s>> {
        self.db.check_owns(store)?;
        Reader::new(Access::Shared(self.kv), store, 0)
    }
}

impl fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transaction").field(&self.kv.usage()).finish()
    }
}

impl fmt::Debug for Snapshot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Snapshot").field(&self.kv.usage()).finish()
    }
}
