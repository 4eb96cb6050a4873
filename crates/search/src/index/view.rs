//! The contents of an index at one moment: the segments, with the log laid over them.

use std::cmp::Reverse;

use lodger_kv::{Reader, Transaction};

use super::Index;
use super::log::{Change, Extent, Log};
use super::manifest::Manifest;
use crate::Result;
use crate::segment::{Dead, Keys, Lengths, Segment};

pub(super) struct View<'t> {
    pub(super) segments: Vec<Overlaid<'t>>,
    /// The documents in the log, in key order.
    pub(super) logged: Vec<Change>,
}

/// A segment whose summary and dead documents allow for the log.
pub(super) struct Overlaid<'t> {
    pub(super) segment: Segment<'t>,
    pub(super) dead: Dead,
}

impl<'t> View<'t> {
    /// Reads the whole index, and makes the transaction conflict with any change to its contents.
    pub(super) fn read(index: &Index<'_>, tx: &'t Transaction) -> Result<Self> {
        let manifest = Manifest::read(index, tx.snapshot())?;
        let log = Log::read(index, tx.snapshot(), manifest.folded, Extent::Whole)?;
        tx.add_read_conflict(index.layout.log_after(log.end));
        Self::new(index, tx.snapshot(), &manifest, log)
    }

    pub(super) fn new(
        index: &Index<'_>,
        reader: Reader<'t>,
        manifest: &Manifest,
        log: Log,
    ) -> Result<Self> {
        // The largest segment is the likeliest to have a key, so it is asked first.
        let mut summaries = manifest.segments.clone();
        summaries.sort_by_key(|summary| Reverse(summary.live()));
        let mut replaced: Vec<_> = log.changes.iter().filter(|change| change.replaces).collect();
        let segments = summaries.into_iter().map(|summary| {
            let segment = index.segment(reader, summary);
            let mut overlaid = Overlaid { dead: Dead::read(&segment)?, segment };
            replaced = overlaid.bury(&replaced)?;
            Ok(overlaid)
        });
        let segments = segments.collect::<Result<_>>()?;
        let mut logged = log.changes;
        logged.retain(|change| !change.is_removal());
        Ok(Self { segments, logged })
    }
}

impl Overlaid<'_> {
    /// Marks the documents that `changes` replace as dead, and returns the changes that found none.
    fn bury<'c>(&mut self, changes: &[&'c Change]) -> Result<Vec<&'c Change>> {
        let (mut keys, mut lengths) = (Keys::default(), Lengths::new(&self.segment));
        let mut elsewhere = Vec::new();
        for &change in changes {
            match keys.find(&self.segment, change.key())? {
                Ok(doc) if !self.dead.contains(doc) => {
                    let words = lengths.get(&self.segment, doc)?;
                    self.segment.summary.bury(words)?;
                    self.dead.insert(doc);
                }
                _ => elsewhere.push(change),
            }
        }
        Ok(elsewhere)
    }
}
