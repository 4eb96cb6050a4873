//! Transactions over several stores.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::Arc;

use super::build::Wait;
use super::database::Database;
use super::references::Unsettled;
use super::schedule::Schedule;
use super::state::StoreState;
use super::upkeep::Upkeep;
use super::{Access, Reader, RecordStore, Writer};
use crate::error::{Error, ErrorKind, Result};
use crate::format::ids;
use crate::kv;
use crate::kv::Durability;

/// How often one transaction waits for a build, which others can keep starting afresh.
const MOST_WAITS: usize = 32;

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
    notes: &'t TxNotes,
}

/// All stores of one database as they were at one moment.
pub struct Snapshot<'t> {
    db: &'t Database,
    kv: &'t kv::Transaction,
}

/// What a transaction's writers leave for its end.
#[derive(Default)]
pub(crate) struct TxState {
    /// A write that failed halfway. The transaction must not commit, even if the caller goes on.
    pub(crate) broken: Option<Error>,
    pub(crate) upkeep: Upkeep,
    pub(super) schedule: Schedule,
    pub(crate) unsettled: Unsettled,
    pub(super) author: Option<Arc<str>>,
    /// Overrides whatever durability the caller chooses.
    pub(crate) must_sync: bool,
    pub(crate) has_changed_schema: bool,
}

/// What a transaction's reads leave for its end. They can't change the transaction themselves.
pub(crate) struct TxNotes {
    /// Tells this attempt from all others, in sync tokens that cover its uncommitted changes.
    pub(crate) attempt: u64,
    deferred: RefCell<Vec<(RecordStore, Deferred)>>,
    /// The build that the attempt is given up for, whatever its closure returns.
    wait: Cell<Option<Wait>>,
    /// Why an earlier attempt has waited in vain. This one then doesn't.
    failed_wait: Option<Error>,
}

type Deferred = fn(&mut Writer<'_>) -> Result<()>;

impl TxNotes {
    fn new(failed_wait: Option<Error>) -> Self {
        let (deferred, wait) = Default::default();
        Self { attempt: ids::random(), deferred, wait, failed_wait }
    }

    pub(crate) fn wait_for(&self, wait: Wait) -> Result<()> {
        match &self.failed_wait {
            Some(error) => return Err(error.clone()),
            None => self.wait.set(self.wait.take().or(Some(wait))),
        }
        Ok(())
    }

    fn check_not_waiting<E>(&self) -> Result<(), Interruption<E>> {
        self.wait.take().map_or(Ok(()), |wait| Err(Interruption::Waiting(wait)))
    }

    /// Has `write` run on `store` just before the commit.
    pub(crate) fn defer(&self, store: &RecordStore, write: Deferred) {
        self.deferred.borrow_mut().push((store.clone(), write));
    }
}

/// An error of the caller's own type, or one of the store's on its way there.
struct Failure<E>(E);

/// Why a transaction hasn't committed.
enum Interruption<E> {
    Failed(E),
    Waiting(Wait),
}

impl<E: From<Error>> From<kv::Error> for Interruption<E> {
    fn from(error: kv::Error) -> Self {
        Self::Failed(Error::from(error).into())
    }
}

impl<E: From<Error>> From<kv::Error> for Failure<E> {
    fn from(error: kv::Error) -> Self {
        Self(Error::from(error).into())
    }
}

impl Database {
    /// Runs `work` in a transaction and commits it. After a conflict, or a wait for the build of an
    /// index, `work` runs again.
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
        let mut waits = 0;
        let mut failed_wait = None;
        loop {
            let outcome = self.0.kv.try_transact(|kv| {
                let notes = TxNotes::new(failed_wait.clone());
                let mut tx =
                    Transaction { db: self, kv, tx_state: TxState::default(), notes: &notes };
                let outcome = work(&mut tx);
                notes.check_not_waiting()?;
                let value = outcome.map_err(Interruption::Failed)?;
                let finished = tx.finish();
                notes.check_not_waiting()?;
                Ok((value, finished.map_err(|error| Interruption::Failed(error.into()))?))
            });
            match outcome {
                Ok((value, upkeep)) => {
                    upkeep.run(self);
                    return Ok(value);
                }
                Err(Interruption::Failed(error)) => return Err(error),
                Err(Interruption::Waiting(_)) if waits == MOST_WAITS => {
                    let message = "the build of an index keeps starting afresh; try again";
                    failed_wait = Some(Error::new(ErrorKind::IndexUnavailable, message));
                }
                Err(Interruption::Waiting(wait)) => failed_wait = wait.run().err(),
            }
            waits += 1;
        }
    }

    /// Runs `work` on a snapshot of every commit that has returned. It never conflicts, and waits only
    /// for the build of an index that it needs.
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
        let reader = Reader::new(Access::Exclusive(self.kv), store, Some(self.notes))?;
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
            notes: Some(self.notes),
        };
        Ok(state.is_current(reader.kv())?.then(|| Writer::new(reader, &mut self.tx_state)))
    }

    /// Makes the last writes, and returns what is to be done after the commit.
    fn finish(mut self) -> Result<Upkeep> {
        if let Some(error) = self.tx_state.broken.take() {
            return Err(error);
        }
        for store in self.tx_state.unsettled.stores() {
            self.store(&store)?.settle_references()?;
        }
        for (store, write) in self.notes.deferred.take() {
            write(&mut self.store(&store)?)?;
        }
        if self.tx_state.must_sync {
            self.set_durability(Durability::Synced);
        }
        self.tx_state.schedule.write(self.kv)?;
        Ok(self.tx_state.upkeep)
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
        Reader::new(Access::Shared(self.kv), store, None)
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
