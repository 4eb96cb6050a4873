//! Calls that need an index which isn't built yet. They help to build it, within their budget.
//!
//! A call that meets such an index fails with an error that says so, in an [`Unready`]. What follows
//! depends on where it is:
//!
//! - **In a transaction**, the attempt is given up, the build is done, and the closure runs again.
//! - **In a snapshot** the closure can't run again, and the snapshot will never have the index. So the
//!   call does the build, and opens a [`Scratch`] transaction that has it. There it undoes whatever has
//!   been committed since the snapshot, and answers. That transaction is never committed.
//!
//! Where it can't write, as on a cluster's copy, or where a program with another analyzer keeps spoiling
//! the index, the call does the build in the scratch transaction too.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::progress;
use super::step::{Outcome, Review};
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::IndexId;
use crate::format::tenants::TenantPath;
use crate::indexing::CompiledIndex;
use crate::kv;
use crate::kv::tuple::Packed;
use crate::kv::unstable::{most_transactions, time_left};
use crate::record::stored::StoredRecord;
use crate::schema::IndexState;
use crate::steps::{StepLimit, Stepper};
use crate::store::feed::{FeedItem, FeedItems, head};
use crate::store::outbox::Id;
use crate::store::state::StoreState;
use crate::store::transaction::TxState;
use crate::store::{Access, Expect, NewRecord, Reader, RecordStore, VersionSource, Writer};
use crate::typed::Row;
use crate::typed::page::{Budget, Meter};

/// On a server, a snapshot that waits holds a connection. So many are left to other work.
const SPARE_TRANSACTIONS: usize = 2;

/// An index that a call needs, and can't read yet.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Unready {
    name: String,
    need: Need,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    /// Of the index that the program's schema has under the name.
    Build,
    /// The same, after emptying the one with this id, which another analyzer has written to.
    #[cfg_attr(not(feature = "search"), expect(dead_code, reason = "only text has an analyzer"))]
    Rebuild(IndexId),
    /// Of the index with this id, which checks writes. An older program may not know it.
    Checks(IndexId),
}

/// What a transaction has been given up for.
pub(crate) struct Wait {
    store: RecordStore,
    index: Unready,
    budget: Budget,
}

/// A store as a snapshot has it, with more indexes.
pub(crate) struct Scratch {
    pub(crate) tx: kv::Transaction,
    pub(crate) state: Arc<StoreState>,
}

/// The threads of this process that build indexes.
#[derive(Default)]
pub(crate) struct Builders {
    turns: [Mutex<()>; 16],
    hasher: RandomState,
    waiting_snapshots: AtomicUsize,
}

/// Counts a snapshot as waiting while it lives.
struct Waiting<'a>(&'a AtomicUsize);

/// Where a snapshot's call has the index built.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Site {
    Store,
    Scratch,
}

impl Unready {
    pub(super) fn unbuilt(index: &CompiledIndex) -> Error {
        Self::error(index, Need::Build)
    }

    pub(super) fn unchecked(index: &CompiledIndex) -> Error {
        Self::error(index, Need::Checks(index.id))
    }

    fn error(index: &CompiledIndex, need: Need) -> Error {
        let message = format!("the {index} is write-only until its build has finished");
        let unready = Self { name: index.def.name.clone(), need };
        Error::new(ErrorKind::IndexUnavailable, message).attach(unready)
    }

    /// Passes on the error of a search in `index`.
    #[cfg(feature = "search")]
    pub(crate) fn if_spoilt(index: &CompiledIndex, error: impl Into<Error>) -> Error {
        match error.into() {
            error if error.kind() == ErrorKind::AnalyzerChanged => {
                error.attach(Self { name: index.def.name.clone(), need: Need::Rebuild(index.id) })
            }
            error => error,
        }
    }

    /// Takes steps until the build has ended, or the budget.
    fn build(
        &self,
        meter: &Meter,
        mut step: impl FnMut(usize, &Review) -> Result<(Outcome, u64)>,
    ) -> Result<()> {
        let unavailable = |cause| Error::new(ErrorKind::IndexUnavailable, cause);
        let mut has_advanced = false;
        Stepper::TO_THE_END.run(Review::default(), |review| {
            if has_advanced && meter.exhausted().is_some() {
                return Err(unavailable(format!(
                    "the index {:?} is still being built, and the call has used up its budget; try again",
                    self.name
                )));
            }
            match step(meter.keys_to_fetch(StepLimit::SHORT.rows), &review)? {
                (Outcome::Advanced(records, review), bytes) => {
                    meter.spend(records, bytes as usize);
                    has_advanced |= records > 0;
                    Ok(Some(review))
                }
                // The next look finds out what has become of it.
                (Outcome::Stuck(error), _) if error.kind() == ErrorKind::IndexUnavailable => Ok(None),
                (Outcome::Stuck(error), _) => Err(unavailable(error.to_string())),
                (Outcome::Finished, _) => Ok(None),
            }
        })
    }
}

impl Wait {
    pub(crate) fn run(&self) -> Result<()> {
        self.store.help(&self.index, &Meter::new(self.budget))
    }
}

impl Builders {
    /// Two steps in one store would only conflict. After a long wait they may.
    pub(super) fn take_turn(&self, path: &TenantPath) -> Option<MutexGuard<'_, ()>> {
        let turn = &self.turns[self.hasher.hash_one(path) as usize % self.turns.len()];
        turn.try_lock_for(Duration::from_secs(1))
    }

    fn admit(&self, db: &kv::Database) -> Option<Waiting<'_>> {
        let others = self.waiting_snapshots.fetch_add(1, Relaxed);
        let waiting = Waiting(&self.waiting_snapshots);
        (others == 0 || others + SPARE_TRANSACTIONS < most_transactions(db)).then_some(waiting)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl RecordStore {
    fn help(&self, index: &Unready, meter: &Meter) -> Result<()> {
        let id = self.write(|tx| {
            match index.need {
                Need::Build => {}
                Need::Rebuild(spoilt) => tx.start_afresh(spoilt)?,
                Need::Checks(id) => return Ok(id),
            }
            Ok(tx.held_index(&index.name)?.id)
        })?;
        let built = index.build(meter, |most, review| {
            self.commit_step(id, most, review, |tx| Ok(tx.usage().bytes_read))
        });
        // Records that it refuses keep the index from being read, but not from checking writes.
        let is_enough = built.is_err()
            && index.need == Need::Checks(id)
            && self.read(|tx| progress::has_passed_all(tx.kv(), &tx.state, id))?;
        if is_enough { Ok(()) } else { built }
    }
}

impl Reader<'_> {
    /// Runs `call` where the indexes that it turns out to need can be read.
    pub(crate) fn with_indexes<T>(
        &self,
        budget: Budget,
        call: impl FnMut(&Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        self.until_ready(budget, call).map(|(value, _)| value)
    }

    /// The same for a call that needs just one, and can run only once.
    pub(crate) fn with_index<R: Row, T>(
        &self,
        name: &str,
        budget: Budget,
        call: impl FnOnce(&Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        match self.until_ready(budget, |tx| tx.resolve_index::<R>(name).map(drop))? {
            ((), Some(scratch)) => call(&self.in_scratch(&scratch)),
            ((), None) => call(self),
        }
    }

    /// Also returns the scratch transaction, if `call` has needed one.
    pub(crate) fn until_ready<T>(
        &self,
        budget: Budget,
        mut call: impl FnMut(&Reader<'_>) -> Result<T>,
    ) -> Result<(T, Option<Box<Scratch>>)> {
        match call(self) {
            Ok(value) => Ok((value, None)),
            Err(error) if self.notes.is_some() => Err(self.wait_outside(error, budget)),
            Err(error) => self.wait_here(error, budget, &mut call),
        }
    }

    /// Returns the records that a write-only index has refused. It waits until the build has seen all.
    pub(crate) fn refused_by(&self, index: &CompiledIndex) -> Result<Vec<Id>> {
        if !progress::has_passed_all(self.kv(), &self.state, index.id)? {
            return Err(self.wait_outside(Unready::unchecked(index), Budget::new()));
        }
        let space = progress::space(&self.state, index.id);
        let marks = self.kv().range(progress::marks(&self.state, index.id));
        let record = |mark: &[u8]| space.unpack(mark).map(|(id, Packed(key))| (id, key.to_vec()));
        marks.map(|row| record(&row?.0).or_corrupt("the progress of a build")).collect()
    }

    /// Has the transaction given up and run again, if `error` is one that a build would mend.
    pub(super) fn wait_outside(&self, error: Error, budget: Budget) -> Error {
        let Some((notes, index)) = self.notes.zip(self.unready_in(&error)) else { return error };
        match notes.wait_for(Wait { store: self.store.clone(), index, budget }) {
            Ok(()) => error,
            Err(failure) => instead_of(error, failure),
        }
    }

    fn wait_here<T>(
        &self,
        mut error: Error,
        budget: Budget,
        call: &mut dyn FnMut(&Reader<'_>) -> Result<T>,
    ) -> Result<(T, Option<Box<Scratch>>)> {
        let Some(mut index) = self.unready_in(&error) else { return Err(error) };
        let db = &self.store.database().0;
        let Some(_waiting) = db.builders.admit(&db.kv) else {
            return Err(error.followed_by("too many calls are waiting already; try again"));
        };
        // The snapshot has to outlast the wait.
        let meter = Meter::new(budget.within(time_left(self.kv()) / 4 * 3));
        let mut needed: Vec<(Unready, Site)> = Vec::new();
        loop {
            match needed.iter().position(|(known, _)| known.name == index.name) {
                Some(place) if needed[place].1 == Site::Scratch => return Err(error),
                Some(place) => needed[place] = (index, Site::Scratch),
                None => match self.help_if_allowed(&index, &meter) {
                    Ok(site) => needed.push((index, site)),
                    Err(failure) => return Err(instead_of(error, failure)),
                },
            }
            let scratch = self.open_scratch(&needed, &meter).map_err(|it| instead_of(error, it))?;
            let later = self.in_scratch(&scratch);
            error = match call(&later) {
                Ok(value) => return Ok((value, Some(Box::new(scratch)))),
                Err(error) => error,
            };
            index = later.unready_in(&error).ok_or_else(|| error.clone())?;
        }
    }

    fn unready_in(&self, error: &Error) -> Option<Unready> {
        if error.kind() != ErrorKind::IndexNeeded {
            return error.attachment().cloned();
        }
        let may_serve = |index: &&Arc<CompiledIndex>| {
            index.table_layout().is_some() && self.state_of(index) == IndexState::WriteOnly
        };
        let index = self.program_schema().indexes().map(|(_, index)| index).find(may_serve)?;
        Some(Unready { name: index.def.name.clone(), need: Need::Build })
    }

    /// Returns where the index will be found.
    fn help_if_allowed(&self, index: &Unready, meter: &Meter) -> Result<Site> {
        let is_read_only = self.store.database().0.options.is_read_only();
        if is_read_only
            || self.state.role.check_writable().is_err()
            || self.state.header.successor.is_some()
        {
            return Ok(Site::Scratch);
        }
        match self.store.help(index, meter) {
            Err(error) if error.is_about_storage() => Ok(Site::Scratch),
            helped => helped.map(|()| Site::Store),
        }
    }

    fn open_scratch(&self, needed: &[(Unready, Site)], meter: &Meter) -> Result<Scratch> {
        let mut tx = self.store.database().0.kv.begin()?;
        let mut tx_state = TxState::default();
        let reader = Reader::new(Access::Exclusive(&mut tx), self.store, None)?;
        let mut writer = Writer::new(reader, &mut tx_state);
        writer.upgrade()?;
        for (index, _) in needed.iter().filter(|(_, site)| *site == Site::Scratch) {
            if let Need::Rebuild(_) = index.need {
                let answering = writer.program_schema().index_named(&index.name)?.1.id;
                writer.start_afresh(answering)?;
            }
            writer.build_uncommitted(index, meter)?;
        }
        if writer.go_back_to(self)? {
            // An index that keeps history can't be taken back.
            for (index, _) in needed {
                let held = writer.held_index(&index.name)?;
                if held.keeps_history()? {
                    writer.start_afresh(held.id)?;
                    writer.build_uncommitted(index, meter)?;
                }
            }
        }
        let state = writer.reader.state;
        Ok(Scratch { tx, state })
    }

    fn in_scratch<'s>(&'s self, scratch: &'s Scratch) -> Reader<'s> {
        let state = Arc::clone(&scratch.state);
        Reader { kv: Access::Shared(&scratch.tx), store: self.store, state, notes: None }
    }
}

impl Writer<'_> {
    fn build_uncommitted(&mut self, index: &Unready, meter: &Meter) -> Result<()> {
        let id = self.held_index(&index.name)?.id;
        index.build(meter, |most, review| Ok((self.step(id, most, review)?, 0)))
    }

    /// Gives every record that has changed since an `earlier` snapshot its state from then, and
    /// returns whether there was any.
    fn go_back_to(&mut self, earlier: &Reader<'_>) -> Result<bool> {
        let then = head(earlier.kv(), &earlier.state)?;
        if self.state.id != earlier.state.id || self.state.header.last_purged > then {
            let message = "the store has changed too much while its index was built; try again";
            return Err(Error::new(ErrorKind::IndexUnavailable, message));
        }
        // As in an import, these records have passed every check before.
        let state = self.state.changed(|header| {
            header.is_importing = true;
            header.quota = None;
            header.closing_zones.clear();
            header.secret = earlier.state.header.secret;
        });
        self.reader.state = Arc::clone(&state);
        let areas = [(StoreArea::Saves, then), (StoreArea::Deletions, then)];
        let changes = FeedItems::after(self.kv(), &state, None, &areas, StepLimit::SHORT.rows);
        let changes: Vec<FeedItem<'_>> = changes.collect::<Result<_>>()?;

        // All go before any comes back, since they may have swapped unique keys.
        for FeedItem { record_type, key, .. } in changes.iter().filter(|change| change.is_save) {
            let present = self.expect(record_type, key, Expect::Present)?;
            self.replace(record_type.id, key, present, None, VersionSource::Unrecorded)?;
        }
        for FeedItem { record_type, key, .. } in &changes {
            let Some(stored) = earlier.kv().get(state.keys.record(record_type.id, key))? else {
                continue;
            };
            let record = StoredRecord::open(&stored)?;
            let author = record.author.name()?;
            let new = NewRecord { body: &record.body, fields: &record.fields()?, author };
            self.replace(
                record_type.id,
                key,
                None,
                Some(new),
                VersionSource::Given(record.envelope),
            )?;
        }
        Ok(!changes.is_empty())
    }
}

/// A query that lacks an index only hoped that the one which has failed would serve.
fn instead_of(error: Error, failure: Error) -> Error {
    if error.kind() == ErrorKind::IndexNeeded { error } else { failure }
}
