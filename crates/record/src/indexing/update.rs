//! What a write will do to indexes, gathered first so that a refusal leaves no trace.

use std::fmt;

use crate::error::Result;
use crate::format::ids::IndexId;
use crate::kv::tuple::Pack;
use crate::kv::{Atomic, Subspace};
use crate::{kv, limits};

/// What a save or delete will do to indexes, gathered before anything is written.
///
/// Keys are tuples, and lie inside the index that is being prepared.
#[derive(Default)]
pub struct Update<'a> {
    pub(crate) space: Subspace,
    pub(crate) writes: Vec<(Vec<u8>, Write)>,
    checked_keys: Vec<Vec<u8>>,
    checks: Vec<Check<'a>>,
    steps: Vec<Step<'a>>,
}

pub(crate) enum Write {
    Set(Vec<u8>),
    Clear,
    Atomic(Atomic),
}

/// A group of an index that asks for [upkeep](super::kinds::CompiledKind::upkeep) after the commit.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct UpkeepDue {
    pub(crate) index: IndexId,
    pub(crate) group: Vec<u8>,
}

type Check<'a> = Box<dyn FnOnce(Option<&[u8]>) -> Result<()> + 'a>;
type Step<'a> = Box<dyn FnOnce(&mut kv::Transaction) -> Result<Option<UpkeepDue>> + 'a>;

impl<'a> Update<'a> {
    /// Stores `value` under `key`.
    pub fn set(&mut self, key: impl Pack, value: impl Into<Vec<u8>>) {
        self.writes.push((self.space.pack(key), Write::Set(value.into())));
    }

    /// Removes `key`.
    pub fn clear(&mut self, key: impl Pack) {
        self.writes.push((self.space.pack(key), Write::Clear));
    }

    /// Changes the value of `key` without reading it, so that writers don't conflict.
    pub fn atomic(&mut self, key: impl Pack, operation: Atomic) {
        self.writes.push((self.space.pack(key), Write::Atomic(operation)));
    }

    /// Shows `test` what `key` holds before the update. Its error refuses the save or delete.
    ///
    /// The keys of all indexes are read in one request.
    pub fn check(&mut self, key: impl Pack, test: impl FnOnce(Option<&[u8]>) -> Result<()> + 'a) {
        self.checked_keys.push(self.space.pack(key));
        self.checks.push(Box::new(test));
    }

    /// Runs `step` after the writes, for a structure that must be read while it is changed.
    ///
    /// It must stay inside the subspace that it is given. Its error fails the whole transaction.
    pub fn then(&mut self, step: impl FnOnce(&mut kv::Transaction, &Subspace) -> Result<()> + 'a) {
        self.then_maybe_due(|tx, space| step(tx, space).map(|()| None));
    }

    pub(crate) fn then_maybe_due(
        &mut self,
        step: impl FnOnce(&mut kv::Transaction, &Subspace) -> Result<Option<UpkeepDue>> + 'a,
    ) {
        let space = self.space.clone();
        self.steps.push(Box::new(move |tx| step(tx, &space)));
    }

    pub(crate) fn check_all(&mut self, tx: &kv::Transaction) -> Result<()> {
        for (key, _) in &self.writes {
            limits::check_bytes("key of an index", key.len(), kv::limits::KEY_BYTES)?;
        }
        if self.checks.is_empty() {
            return Ok(());
        }
        let stored = tx.get_many(&self.checked_keys)?;
        self.checks.drain(..).zip(stored).try_for_each(|(test, stored)| test(stored.as_deref()))
    }

    /// Returns the upkeep that has become due.
    pub(crate) fn apply(self, tx: &mut kv::Transaction) -> Result<Vec<UpkeepDue>> {
        for (key, write) in self.writes {
            match write {
                Write::Set(value) => tx.set(key, value)?,
                Write::Clear => tx.clear(key)?,
                Write::Atomic(operation) => tx.atomic(key, operation)?,
            }
        }
        self.steps.into_iter().filter_map(|step| step(tx).transpose()).collect()
    }
}

impl fmt::Debug for Update<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Update").field("writes", &self.writes.len()).finish_non_exhaustive()
    }
}
