//! An index in a subspace: a short log in front of immutable segments.
//!
//! A write appends one entry to the [`log`] under a versionstamp and depends on nothing, so writers
//! never conflict, whatever words they share. A search reads the [`manifest`], the log and the segments
//! together, so an entry counts from the moment when it is written. Upkeep only changes how the
//! same contents are stored: it [`fold`]s the log into a segment, and [`merge`]s segments.
//!
//! Invariants:
//! - A key is live in at most one segment, and any entry for it in the log overrides that.
//! - The log holds exactly the entries after the manifest's mark.
//! - Upkeep writes nothing in the log after the last entry that it has seen. A transaction that
//!   searches depends on that part of the log alone, so it conflicts with writers and never with
//!   upkeep. Steps of upkeep conflict with each other, on the manifest.

mod erase;
mod fold;
mod log;
mod manifest;
mod merge;
#[cfg(test)]
mod model;
mod policy;
mod search;
mod verify;
mod view;

use lodger_kv::{Reader, Subspace, Transaction};

pub use self::erase::Erasure;
use self::manifest::Manifest;
pub use self::search::{After, Hit, Hits, Order};

use crate::layout::Layout;
use crate::segment::{Segment, SegmentWriter, Summary};
use crate::{Cache, Config, Document, Result, limits};

/// A text index in a subspace of its own. The handle is cheap, and holds no state.
#[derive(Clone, Debug)]
pub struct Index<'a> {
    config: &'a Config,
    layout: Layout,
    epoch: u32,
    cache: Option<&'a Cache>,
}

impl<'a> Index<'a> {
    /// Makes a handle. An empty subspace is an empty index.
    ///
    /// `epoch` must never fall, and must rise when the subspace is copied to another database,
    /// whose versions may be lower.
    pub fn new(config: &'a Config, subspace: Subspace, epoch: u32) -> Self {
        Self { config, layout: Layout(subspace), epoch, cache: Some(&config.cache) }
    }

    /// Indexes `new` under `key`, and returns whether [upkeep](Self::upkeep) is due.
    ///
    /// `replaces` must say whether the index has a document under `key`. Transactions that write
    /// the same key must conflict by other means, as they do if they read the record first.
    pub fn put(
        &self,
        tx: &mut Transaction,
        key: &[u8],
        replaces: bool,
        new: &Document,
    ) -> Result<bool> {
        self.config.check_fingerprint(new.fingerprint())?;

        self.append(tx, key, replaces, Some(new))
    }

    /// Takes out the document under `key`, and returns whether [upkeep](Self::upkeep) is due.
    pub fn remove(&self, tx: &mut Transaction, key: &[u8]) -> Result<bool> {
        self.append(tx, key, true, None)
    }

    /// Does a bounded step of the work that keeps searches quick, and returns whether there is more.
    ///
    /// Give it a transaction of its own, which needn't be durable and can be dropped if it conflicts.
    /// It changes the result of no search, and makes no other transaction conflict.
    pub fn upkeep(&self, tx: &mut Transaction) -> Result<bool> {
        self.upkeep_with(tx, policy::Policy::DEFAULT)
    }

    fn upkeep_with(&self, tx: &mut Transaction, policy: policy::Policy) -> Result<bool> {
        let before = Manifest::read(self, tx.reader())?;
        let mut manifest = before.clone();
        let log_is_long = self.fold(tx, &mut manifest, policy)? >= policy.step_bytes;
        // Merges have a budget of their own, or a steady flood of writes would starve them.
        let mut budget = policy.step_bytes;
        manifest.start_merges();
        while budget > 0 && !manifest.merges.is_empty() {
            budget = budget.saturating_sub(self.uncached().merge(tx, &mut manifest, budget)?);
            manifest.start_merges();
        }
        if manifest != before {
            manifest.write(self, tx)?;
        }
        Ok(log_is_long || !manifest.merges.is_empty())
    }

    fn append(
        &self,
        tx: &mut Transaction,
        key: &[u8],
        replaces: bool,
        document: Option<&Document>,
    ) -> Result<bool> {
        limits::check("bytes in the key of a document", key.len(), limits::KEY_BYTES)?;
        Ok(policy::upkeep_is_due(log::append(self, tx, key, replaces, document)?))
    }

    /// For work that reads each row once, or must see what is really stored.
    fn uncached(&self) -> Self {
        Self { cache: None, ..self.clone() }
    }

    fn segment<'t>(&'t self, reader: Reader<'t>, summary: Summary) -> Segment<'t> {
        Segment::new(reader, &self.layout, self.cache, self.config.fields.len(), summary)
    }

    fn writer(&self, summary: Summary) -> SegmentWriter {
        SegmentWriter::new(self.config.fields.len(), summary)
    }
}
