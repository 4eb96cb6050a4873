//! The contents of an index at one moment: the segments, with the log laid over them.

use std::cmp::Reverse;
use std::sync::Arc;

use lodger_kv::{Reader, Transaction};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Index;
use super::log::{Change, Extent, Log};
use super::manifest::Manifest;
use crate::Result;
use crate::cache::{self, Item};
use crate::segment::{Dead, Keys, Lengths, Segment, Summary};

pub(super) struct View<'t> {
    /// The largest first.
    pub(super) segments: Vec<Overlaid<'t>>,
    /// The documents in the log, in key order.
    pub(super) logged: Vec<Change>,
}

/// A segment whose summary and dead documents allow for the log.
pub(super) struct Overlaid<'t> {
    pub(super) segment: Segment<'t>,
    pub(super) dead: Arc<Dead>,
}

type Overlays = Vec<(Summary, Arc<Dead>)>;

impl<'t> View<'t> {
    /// Reads the whole index, and makes the transaction conflict with any change to its contents.
    pub(super) fn read(index: &'t Index<'_>, tx: &'t Transaction) -> Result<Self> {
        let reader = tx.snapshot();
        let manifest = Manifest::read(index, reader)?;
        let log = Log::read(index, reader, manifest.folded, Extent::Whole)?;
        tx.add_read_conflict(index.layout.log_after(log.end));
        // An index that is only its log has nothing to cache.
        let place = index.cache.filter(|_| !manifest.segments.is_empty()).map(|cache| {
            let contents = hash_of_overlays(&manifest, &log);
            (cache, cache.key(&index.layout.0, contents, Item::Overlays))
        });
        let overlays = cache::derived(place, || {
            let overlays = overlay(index, reader, &manifest, &log)?;
            let bytes = overlays.iter().map(|it| size_of_val(it) + it.1.as_bytes().len()).sum();
            Ok((overlays, bytes))
        })?;
        Ok(Self::of(index, reader, &overlays, log))
    }

    pub(super) fn new(
        index: &'t Index<'_>,
        reader: Reader<'t>,
        manifest: &Manifest,
        log: Log,
    ) -> Result<Self> {
        Ok(Self::of(index, reader, &overlay(index, reader, manifest, &log)?, log))
    }

    fn of(index: &'t Index<'_>, reader: Reader<'t>, overlays: &Overlays, log: Log) -> Self {
        let segments = overlays.iter().map(|(summary, dead)| Overlaid {
            segment: index.segment(reader, *summary),
            dead: Arc::clone(dead),
        });
        let mut logged = log.changes;
        logged.retain(|change| !change.is_removal());
        Self { segments: segments.collect(), logged }
    }
}

/// Hashes all that [`overlay`] depends on.
fn hash_of_overlays(manifest: &Manifest, log: &Log) -> u64 {
    let mut hash = 0;
    for Summary { id, contents, deaths, .. } in &manifest.segments {
        hash = xxh3_64_with_seed(
            [id, contents, deaths].map(|it| it.to_le_bytes()).as_flattened(),
            hash,
        );
    }
    let replaced = log.changes.iter().filter(|change| change.replaces);
    replaced.fold(hash, |hash, change| xxh3_64_with_seed(change.key(), hash))
}

fn overlay(
    index: &Index<'_>,
    reader: Reader<'_>,
    manifest: &Manifest,
    log: &Log,
) -> Result<Overlays> {
    // The largest segment is the likeliest to have a key, so it is asked first.
    let mut summaries = manifest.segments.clone();
    summaries.sort_by_key(|summary| Reverse(summary.live()));
    let mut replaced: Vec<_> = log.changes.iter().filter(|change| change.replaces).collect();
    let overlays = summaries.into_iter().map(|summary| {
        let mut segment = index.segment(reader, summary);
        let mut dead = Dead::read(&segment)?;
        if !replaced.is_empty() {
            replaced = bury(&mut segment, &mut dead, &replaced)?;
        }
        Ok((segment.summary, Arc::new(dead)))
    });
    overlays.collect()
}

/// Marks the documents that `changes` replace as dead, and returns the changes that found none.
fn bury<'c>(
    segment: &mut Segment<'_>,
    dead: &mut Dead,
    changes: &[&'c Change],
) -> Result<Vec<&'c Change>> {
    let keys: Vec<_> = changes.iter().map(|change| change.key()).collect();
    let mut docs = Vec::new();
    let mut elsewhere = Vec::new();
    for (&change, found) in changes.iter().zip(Keys::find(segment, &keys)?) {
        match found {
            Ok(doc) if !dead.contains(doc) => docs.push(doc),
            _ => elsewhere.push(change),
        }
    }
    let lengths = Lengths::read(segment, docs.iter().copied())?;
    for doc in docs {
        segment.summary.bury(doc, lengths.get(doc)?)?;
        dead.insert(doc);
    }
    Ok(elsewhere)
}
