//! Building an index while its store is in use.
//!
//! Adding a record twice would spoil a count, a rank or a posting list, so each record must get into
//! the index exactly once. The [progress] of a build divides the records between two parties. Those
//! that it has passed belong to the writers, who index their changes as usual. The others belong to
//! the builder, and writers leave the index alone for them.
//!
//! A [step] reads some records, indexes them and moves the boundary, in one transaction. A writer of
//! one of those records and the step never both commit:
//!
//! - If the writer is first, the step has read a record that has changed.
//! - If the step is first, it has claimed the *marks* of its records with a write conflict, and a
//!   writer that leaves the index alone takes a read conflict on its record's mark.
//!
//! Writers read the progress itself without a conflict, so a step disturbs no other writer. Two
//! builders conflict on it, and so take turns. A crash loses whole steps.
//!
//! A record that the index refuses, such as a duplicate, has its mark stored. It stays the builder's,
//! who tries it again at the end, and the index isn't readable until no mark is left.
//!
//! Meanwhile a call that needs the index is [waiting] for it, and so is a save that could break a [unique] one.
//!
//! # Example
//!
//! A COUNT index is added to a store with the records `a` to `f`. The first step only notes the range
//! `..=f` as unbuilt. A step then takes two records:
//!
//! ```text
//!                      unbuilt   count
//! step: a, b           b..=f     2
//! save g               b..=f     3      past the range, so the writer counts it
//! delete a             b..=f     2      before the range, so the writer takes it out
//! delete e             b..=f     2      the builder's: the writer only reads the mark of e
//! step: c, d           d..=f     4      a save of d that began before this conflicts on its mark
//! step: f              none      5
//! step                                  makes the index readable
//! ```

mod progress;
mod status;
mod step;
mod unique;
mod waiting;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lodger_schema::Duty;

pub(crate) use self::progress::{fault_key, writer_must_index};
pub use self::status::IndexStatus;
use self::step::{Outcome, Review};
pub(crate) use self::waiting::{Builders, Scratch, Unready, Wait};
use super::failures::Failures;
use super::sweep::Garbage;
use super::{RecordStore, Writer};
use crate::error::Result;
use crate::format::ids::IndexId;
use crate::indexing::CompiledIndex;
use crate::kv::Durability;
use crate::limits;
use crate::schema::IndexState;
use crate::steps::{StepLimit, Stepper};
use crate::store::total;

type Observer<'a> = Box<dyn FnMut(&IndexStatus) -> Result<()> + 'a>;

/// Which indexes [`RecordStore::build`] is to build, and how.
#[must_use]
pub struct Build<'a> {
    index: Option<String>,
    afresh: bool,
    records_per_second: Option<u32>,
    observer: Option<Observer<'a>>,
}

impl<'a> Build<'a> {
    /// Builds every index that is write-only.
    pub fn pending() -> Self {
        Self { index: None, afresh: false, records_per_second: None, observer: None }
    }

    /// Builds one index unless it is readable. One that is disabled is enabled.
    pub fn index(name: impl Into<String>) -> Self {
        Self { index: Some(name.into()), ..Self::pending() }
    }

    /// Discards what one index holds, and builds it again. Calls that need it wait meanwhile.
    ///
    /// `MIN_EVER` and `MAX_EVER` forget the records that are gone.
    pub fn afresh(name: impl Into<String>) -> Self {
        Self { afresh: true, ..Self::index(name) }
    }

    /// Pauses between steps so as to index no more records than this, at least one.
    pub fn records_per_second(self, rate: u32) -> Self {
        Self { records_per_second: Some(rate.max(1)), ..self }
    }

    /// Calls `observer` after each step. Its error stops the build, which a later one takes up.
    pub fn on_progress(self, observer: impl FnMut(&IndexStatus) -> Result<()> + 'a) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }
}

impl RecordStore {
    /// Builds indexes until they are readable, and then sweeps those that the store has dropped.
    ///
    /// It works in short transactions beside other work, and beside other builds of the same index.
    /// If it is cut off, the next call goes on. If an index refuses some records, as a unique one
    /// does duplicates, it stays write-only, and the error names them once all other indexes are built.
    pub fn build(&self, build: Build<'_>) -> Result<()> {
        self.build_with(build, Stepper::TO_THE_END)
    }

    pub(crate) fn build_with(&self, mut build: Build<'_>, stepper: Stepper<'_>) -> Result<()> {
        let ids: Vec<IndexId> = match &build.index {
            None => self.read(|tx| Ok(tx.state.header.schema.building().collect()))?,
            Some(name) => {
                self.write(|tx| Ok(Vec::from_iter(tx.start_build(name, build.afresh)?)))?
            }
        };
        let mut refusal = Ok(());
        for id in ids {
            refusal = refusal.and(self.build_one(id, &mut build, stepper)?);
        }
        self.sweep(stepper).and(refusal)
    }

    /// Frees the space of the indexes and types that the store has dropped.
    pub(crate) fn sweep(&self, stepper: Stepper<'_>) -> Result<()> {
        self.at_home(|store| {
            let id = store.read(|tx| Ok(tx.state.id))?;
            let mut failures = Failures::default();
            store.database().sweep(Some(id), stepper, &mut failures)?;
            failures.finish()
        })
    }

    /// The inner error is the index's own, and no reason to leave other indexes unbuilt.
    fn build_one(
        &self,
        id: IndexId,
        build: &mut Build<'_>,
        stepper: Stepper<'_>,
    ) -> Result<Result<()>> {
        let rate = build.records_per_second;
        let longest = StepLimit::USUAL.rows;
        let longest = rate.map_or(longest, |rate| (rate as usize / 10).clamp(1, longest));
        let mut most = StepLimit::SHORT.rows.min(longest);
        let mut refusal = Ok(());
        stepper.run(Review::default(), |review| {
            let began = Instant::now();
            let is_observed = build.observer.is_some();
            let status = |tx: &Writer<'_>| if is_observed { tx.status_by_id(id) } else { Ok(None) };
            let (outcome, status) = self.commit_step(id, most, &review, status)?;
            if let Some((observer, status)) = build.observer.as_mut().zip(status) {
                observer(&status)?;
            }
            match outcome {
                Outcome::Advanced(records, review) => {
                    // Steps grow for as long as writers let them.
                    if records > 0 {
                        most = (records as usize + records as usize / 8 + 1).min(longest);
                    }
                    let due =
                        rate.map_or(Duration::ZERO, |rate| Duration::from_secs(records) / rate);
                    std::thread::sleep(due.saturating_sub(began.elapsed()));
                    return Ok(Some(review));
                }
                Outcome::Finished => {}
                Outcome::Stuck(error) => refusal = Err(error),
            }
            Ok(None)
        })?;
        Ok(refusal)
    }

    /// Takes a step in a transaction of its own, and shows that to `look`.
    fn commit_step<T>(
        &self,
        id: IndexId,
        most: usize,
        review: &Review,
        look: impl Fn(&Writer<'_>) -> Result<T>,
    ) -> Result<(Outcome, T)> {
        let _turn = self.database().0.builders.take_turn(self.path());
        let mut most = most * 2;
        self.write(|tx| {
            // A step that has lost to a writer tries a shorter one.
            most = most.div_ceil(2);
            let outcome = tx.step(id, most, review)?;
            if matches!(outcome, Outcome::Advanced(..)) {
                tx.set_durability(Durability::Relaxed);
            }
            Ok((outcome, look(tx)?))
        })
    }
}

impl Writer<'_> {
    /// Discards what an index holds and computes it again, all in this transaction. For a store that
    /// is too large for that, see [`Build::afresh`].
    pub fn rebuild_index(&mut self, name: &str) -> Result<()> {
        self.as_one_write(|tx| {
            tx.start_build(name, true)?.map_or(Ok(()), |id| tx.build_here(id, u64::MAX)?)
        })
    }

    /// Stops keeping an index, and discards what it holds. A unique index then refuses no duplicates.
    ///
    /// It stays so through upgrades, until it is [built](Build::index).
    pub fn disable_index(&mut self, name: &str) -> Result<()> {
        match self.held_index(name)? {
            index if self.state_of(&index) == IndexState::Disabled => Ok(()),
            index => self.as_one_write(|tx| {
                tx.drop_predecessor_of(index.id)?;
                tx.renew(index.id, IndexState::Disabled).map(drop)
            }),
        }
    }

    /// Builds a new index in the transaction that adds it, if that is quick.
    pub(crate) fn build_if_small(&mut self, id: IndexId) -> Result<()> {
        let state = self.ensure_created()?;
        let types = state.stored_schema.members(id).map(|(record_type, _)| record_type);
        let amount = total(self.kv().snapshot(), &state, types)?;
        if amount.records <= limits::RECORDS_INDEXED_AT_ONCE && amount.bytes <= 2 << 20 {
            // A refusal leaves the index write-only, for a later build to report.
            drop(self.build_here(id, 16 << 20)?);
        }
        Ok(())
    }

    /// Takes steps until the build ends, or the transaction has written `bytes`.
    fn build_here(&mut self, id: IndexId, bytes: u64) -> Result<Result<()>> {
        let mut review = Review::default();
        while self.usage().bytes_written < bytes {
            review = match self.step(id, StepLimit::SHORT.rows, &review)? {
                Outcome::Advanced(_, review) => review,
                Outcome::Finished => break,
                Outcome::Stuck(error) => return Ok(Err(error)),
            };
        }
        Ok(Ok(()))
    }

    /// Returns the id of the index if it is now write-only.
    fn start_build(&mut self, name: &str, afresh: bool) -> Result<Option<IndexId>> {
        let index = self.held_index(name)?;
        match self.state_of(&index) {
            IndexState::Readable if !afresh || !self.exists() => Ok(None),
            IndexState::WriteOnly if !afresh => Ok(Some(index.id)),
            _ => index
                .check_registered()
                .and_then(|()| self.renew(index.id, IndexState::WriteOnly))
                .map(Some),
        }
    }

    /// Empties an index whose contents are of no more use, unless it has gone, and begins its build.
    pub(crate) fn start_afresh(&mut self, id: IndexId) -> Result<()> {
        if self.state.header.schema.is_retired(id.0) {
            return Ok(());
        }
        if let Some(successor) = self.state.header.schema.successor_of(id) {
            return self.drop_predecessor_of(successor);
        }
        let renewed = self.renew(id, IndexState::WriteOnly)?;
        self.build_if_small(renewed)
    }

    fn drop_predecessor_of(&mut self, id: IndexId) -> Result<()> {
        let Some(predecessor) = self.state.header.schema.predecessor_of(id) else { return Ok(()) };
        let mut store_schema = self.state.header.schema.clone();
        store_schema.drop_predecessor(predecessor);
        self.change_store_schema(store_schema)?;
        self.discard(Garbage::Index(predecessor))
    }

    /// Gives an index a new id, which it returns, and leaves what it held to the sweep.
    pub(crate) fn renew(&mut self, id: IndexId, index_state: IndexState) -> Result<IndexId> {
        self.as_one_write(|tx| {
            let state = tx.ensure_created()?;
            let mut store_schema = state.header.schema.clone();
            let renewed = store_schema.renew(&state.stored_schema.definition, id, index_state);
            tx.change_store_schema(store_schema)?;
            tx.discard(Garbage::Index(id))?;
            if state.stored_schema.indexes_for(Duty::Assets).any(|(_, index)| index.id == id) {
                tx.ask_for_asset_survey()?;
            }
            Ok(renewed)
        })
    }

    /// Returns the index that the store's schema declares, whichever answers for it.
    fn held_index(&self, name: &str) -> Result<Arc<CompiledIndex>> {
        let (_, index) = self.program_schema().index_named(name)?;
        let successor = self.state.header.schema.successor_of(index.id);
        let index =
            successor.and_then(|id| self.state.stored_schema.index_numbered(id)).unwrap_or(index);
        if self.state_of(index) == IndexState::Absent {
            self.check_readable(index)?;
        }
        Ok(Arc::clone(index))
    }
}

impl fmt::Debug for Build<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Build").field("index", &self.index).finish_non_exhaustive()
    }
}
