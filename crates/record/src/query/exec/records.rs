//! Iterating over all that a query finds, a snapshot for each batch.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use super::resume::Resume;
use super::sort::SortKey;
use super::stream::Context;
use crate::error::Result;
use crate::query::plan::planner::{self, Need};
use crate::store::{Reader, RecordStore};
use crate::typed::page::{Budget, Meter};
use crate::typed::{Query, Request, Row};

const BATCH_ROWS: usize = 1000;

/// An iterator over all the records that a query finds. It ends after an error.
///
/// It reads them in batches, each from a new snapshot, so it may take any time. A record that isn't
/// written meanwhile comes exactly once.
#[must_use]
pub struct Records<R> {
    store: RecordStore,
    request: Request,
    /// How many more rows the query's limit allows.
    allowed: usize,
    phase: Phase,
    batch: VecDeque<R>,
}

enum Phase {
    Unplanned,
    Paging,
    /// Sorting again for each batch would take quadratic time, so the keys are kept.
    Sorted {
        keys: Vec<SortKey>,
        done: usize,
        /// Whether the limit has left others out. They take the place of records that have gone since.
        is_cut: bool,
    },
    Finished,
}

impl RecordStore {
    /// Returns every record that a query finds, up to its limit, in memory that doesn't grow with them.
    pub fn iter<R: Row>(&self, query: impl Into<Query<R>>) -> Records<R> {
        let request = query.into().request;
        Records {
            store: self.clone(),
            allowed: request.paging.rows(),
            request,
            phase: Phase::Unplanned,
            batch: VecDeque::new(),
        }
    }
}

impl<R: Row> Records<R> {
    fn read_batch(&mut self, reader: &Reader<'_>) -> Result<Phase> {
        let budget = Budget::new().bytes(8 << 20).time(Duration::from_secs(1));
        let rows = self.allowed.min(BATCH_ROWS);
        Ok(match std::mem::replace(&mut self.phase, Phase::Finished) {
            Phase::Unplanned => {
                reader.with_indexes(self.request.paging.budget, |tx| self.plan(tx, None))?
            }
            Phase::Paging => {
                self.request.paging.limit = Some(rows);
                self.request.paging.budget = budget;
                // A batch's budget is no reason to give up waiting for an index.
                let page = reader.with_indexes(Budget::new(), |tx| tx.page_here(&self.request))?;
                self.batch = page.items.into();
                self.request.paging.after = page.next;
                if self.request.paging.after.is_some() { Phase::Paging } else { Phase::Finished }
            }
            Phase::Sorted { keys, done, is_cut } if done < keys.len() => {
                let batch = &keys[done..keys.len().min(done + rows)];
                let loaded = reader.with_indexes(Budget::new(), |tx| {
                    let plan = planner::plan::<R>(tx, &self.request, Need::Records)?;
                    tx.visit_sorted(&plan, batch, &Meter::new(budget), &mut |wanted, _, record| {
                        wanted.present(record).map(|row| self.batch.push_back(row))
                    })
                })?;
                Phase::Sorted { keys, done: done + loaded, is_cut }
            }
            Phase::Sorted { keys, is_cut: true, .. } => {
                reader.with_indexes(self.request.paging.budget, |tx| self.plan(tx, keys.last()))?
            }
            Phase::Sorted { .. } | Phase::Finished => Phase::Finished,
        })
    }

    /// `last` is where an earlier sort has ended.
    fn plan(&self, reader: &Reader<'_>, last: Option<&SortKey>) -> Result<Phase> {
        let plan = planner::plan::<R>(reader, &self.request, Need::Records)?;
        let Resume { position: after, skip, .. } = match last {
            Some(last) => Resume::after(last.packed.clone()),
            None if plan.sort.is_none() => return Ok(Phase::Paging),
            None => reader.resume(&plan, &self.request)?,
        };
        let context = Context {
            tx: reader.kv(),
            state: &reader.state,
            meter: &Meter::new(self.request.paging.budget),
            reverse: plan.reverse,
        };
        let done = usize::try_from(skip).unwrap_or(usize::MAX);
        let most = self.allowed.saturating_add(done);
        let keys = reader.sort(&plan, context, after.as_deref(), most)?;
        Ok(Phase::Sorted { is_cut: keys.len() == most, keys, done })
    }
}

impl<R: Row> Iterator for Records<R> {
    type Item = Result<R>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.batch.is_empty() && self.allowed > 0 && !matches!(self.phase, Phase::Finished) {
            match self.store.clone().read(|reader| self.read_batch(reader)) {
                Ok(phase) => self.phase = phase,
                Err(error) => {
                    self.phase = Phase::Finished;
                    self.batch = VecDeque::new();
                    return Some(Err(error));
                }
            }
        }
        self.batch.pop_front().inspect(|_| self.allowed -= 1).map(Ok)
    }
}

impl<R> fmt::Debug for Records<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Records").field("store", &self.store).finish_non_exhaustive()
    }
}
