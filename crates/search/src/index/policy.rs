//! When to fold the log, and which segments to merge.

use crate::segment::{SEGMENT_DOCS, Summary};

/// The mean weight of the log when it is folded.
const USUAL_LOG: usize = 64 << 10;

/// The fewest and the most segments in a merge by size.
const MERGE_WIDTH: std::ops::RangeInclusive<usize> = 3..=32;

/// No merge makes a larger segment. A step can't stop within a term, so this bounds the size of its
/// transaction even if the segment is all one word.
const SEGMENT_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy)]
pub(super) struct Policy {
    /// A log of less weight is left alone, so that a tiny index is only its log.
    pub(super) shortest_log: usize,
    /// Whether a shorter one is folded too, if it removes or replaces a document.
    pub(super) folds_any_replacement: bool,
    /// About how much a step of upkeep folds, and how much it merges.
    pub(super) step_bytes: usize,
}

impl Policy {
    pub(super) const DEFAULT: Self =
        Self { shortest_log: USUAL_LOG / 4, folds_any_replacement: false, step_bytes: 2 << 20 };
}

/// Decides by lot, because counting would cost every write a read and a key that all writers share.
/// A turn that is missed is made up for by the next.
pub(super) fn upkeep_is_due(entry_weight: usize) -> bool {
    fastrand::usize(..USUAL_LOG) < entry_weight
}

/// Picks segments to merge from those that are in no merge.
///
/// The smallest are merged if together they are at least twice the largest of them. A posting is
/// then rewritten only when its segment doubles, and the sizes that are left grow geometrically.
/// Failing that, a segment of which a third is dead is rewritten alone.
pub(super) fn next_merge(mut idle: Vec<Summary>) -> Option<Vec<Summary>> {
    let size = |it: &Summary| it.bytes / u64::from(it.docs.max(1)) * u64::from(it.live());
    idle.sort_by_key(size);
    let mut bytes = 0;
    let mut docs = 0;
    let mut width = None;
    for (count, segment) in (1..=*MERGE_WIDTH.end()).zip(&idle) {
        bytes += size(segment);
        docs += segment.live();
        if bytes > SEGMENT_BYTES || docs > SEGMENT_DOCS {
            break;
        }
        if MERGE_WIDTH.contains(&count) && bytes >= 2 * size(segment) {
            width = Some(count);
        }
    }
    match width {
        Some(width) => Some(idle[..width].to_vec()),
        None => idle.into_iter().find(|it| 3 * it.dead >= it.docs).map(|wasteful| vec![wasteful]),
    }
}
