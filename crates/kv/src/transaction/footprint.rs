//! A transaction's conflict ranges, in bounded memory.
//!
//! Past [`limits::CONFLICT_BYTES`], repeats are dropped and then neighbours are joined. That only
//! ever adds keys, so it can cause a needless conflict but never hide a real one.

use crate::conflict::{KeySet, Span};
use crate::limits;

#[derive(Debug, Default)]
pub(super) struct Footprint {
    spans: Vec<Span>,
    weight: usize,
    /// How often the spans have been rearranged.
    generation: u32,
}

/// Where a span was put, as long as nothing has been rearranged since.
#[derive(Clone, Copy)]
pub(super) struct Place {
    index: usize,
    generation: u32,
}

impl Footprint {
    pub(super) fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub(super) fn add(&mut self, span: Span) -> Place {
        if self.weight + span.weight() > limits::CONFLICT_BYTES {
            let keys = KeySet::new(std::mem::take(&mut self.spans));
            let keys = keys.coarsen(limits::CONFLICT_BYTES / 2);
            self.weight = keys.weight();
            self.spans = keys.into_spans();
            self.generation += 1;
        }
        self.weight += span.weight();
        self.spans.push(span);
        Place { index: self.spans.len() - 1, generation: self.generation }
    }

    /// Adds a span that covers the one at `place`.
    pub(super) fn widen(&mut self, place: Place, span: Span) -> Place {
        if place.generation != self.generation {
            return self.add(span);
        }
        self.weight += span.weight();
        self.weight -= std::mem::replace(&mut self.spans[place.index], span).weight();
        place
    }

    pub(super) fn spans(&self) -> &[Span] {
        &self.spans
    }

    pub(super) fn into_spans(self) -> Vec<Span> {
        self.spans
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn long_key(number: u32) -> Span {
        Span::key([&number.to_be_bytes()[..], &[0; 8000]].concat().into())
    }

    #[test]
    fn it_stays_within_the_limit_and_loses_no_key() {
        let mut footprint = Footprint::default();
        let early = footprint.add(long_key(20_000));
        for number in 0..20_000 {
            footprint.add(long_key(number));
        }
        footprint.widen(early, Span { end: long_key(20_001).end, ..long_key(20_000) });

        let keys = KeySet::new(footprint.into_spans());
        assert!(keys.weight() <= limits::CONFLICT_BYTES);
        assert!((0..=20_001).all(|number| keys.meets(&long_key(number))));
    }

    #[test]
    fn reading_the_same_keys_again_never_widens_it() {
        let mut footprint = Footprint::default();
        for number in 0..20_000 {
            footprint.add(long_key(number % 2 * 2));
        }
        assert!(!KeySet::new(footprint.into_spans()).meets(&long_key(1)));
    }
}
