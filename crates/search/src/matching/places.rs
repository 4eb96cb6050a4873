//! Sorted lists of places, and what phrases and proximity do with them.

use crate::postings::{Doc, Posting};

/// A document, a field and a position, packed so that they sort in that order.
///
/// Positions stop short of their largest value by more than any query reaches, so a distance can be
/// added to a place without getting into another field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place(u64);

impl Place {
    pub(super) fn new(doc: Doc, field: u8, position: u32) -> Self {
        Self(u64::from(doc) << 40 | u64::from(field) << 32 | u64::from(position))
    }

    fn doc(self) -> Doc {
        (self.0 >> 40) as Doc
    }

    pub(crate) fn field(self) -> u8 {
        (self.0 >> 32) as u8
    }

    pub(crate) fn position(self) -> u32 {
        self.0 as u32
    }

    fn plus(self, words: u32) -> Self {
        Self(self.0 + u64::from(words))
    }
}

pub(super) fn docs(places: &[Place]) -> Vec<Doc> {
    let mut docs = vec![0; places.len()];
    let mut kept = 0;
    let mut last = None;
    for place in places {
        docs[kept] = place.doc();
        kept += usize::from(last.replace(place.doc()) != Some(place.doc()));
    }
    docs.truncate(kept);
    docs
}

pub(super) fn count(places: &[Place]) -> Vec<Posting> {
    let fields = places.chunk_by(|a, b| (a.doc(), a.field()) == (b.doc(), b.field()));
    fields
        .map(|it| Posting { doc: it[0].doc(), field: it[0].field(), count: it.len() as u32 })
        .collect()
}

pub(super) fn intersect(places: &[Place], mut others: Vec<Place>) -> Vec<Place> {
    let mut ours = 0;
    let mut theirs = 0;
    let mut kept = 0;
    while let (Some(&place), Some(&other)) = (places.get(ours), others.get(theirs)) {
        // No processor could predict which list moves on, so that takes no branch.
        others[kept] = other;
        kept += usize::from(place == other);
        ours += usize::from(place <= other);
        theirs += usize::from(other <= place);
    }
    others.truncate(kept);
    others
}

/// The starts of a phrase, and its length.
type Operand<'a> = (&'a mut Vec<Place>, u32);

/// Keeps the occurrences that belong to a group with one of each operand, in which no phrase ends
/// more than `distance` words before the last one starts. As in FTS5, they may overlap.
pub(super) fn keep_near(operands: &mut [Operand<'_>], distance: u32) {
    let mut lasts: Vec<Place> = operands.iter().flat_map(|it| it.0.iter().copied()).collect();
    lasts.sort();
    for (starts, length) in operands.iter() {
        let mut starts = starts.as_slice();
        lasts.retain(|&last| {
            let first_in_reach = seek(&mut starts, |start| start.plus(length + distance) < last);
            first_in_reach.is_some_and(|start| start <= last)
        });
    }
    for (starts, length) in operands {
        let mut lasts = lasts.as_slice();
        starts.retain(|&start| {
            let next = seek(&mut lasts, |last| last < start);
            next.is_some_and(|last| last <= start.plus(*length + distance))
        });
    }
}

/// Keeps, for each occurrence of the first operand, the earliest of the others that follow it in
/// order, if the last starts at most `distance` words after the first ends.
pub(super) fn keep_near_in_order(operands: &mut [Operand<'_>], distance: u32) {
    let mut kept = vec![Vec::new(); operands.len()];
    let mut rests: Vec<_> = operands.iter().map(|it| (it.0.as_slice(), it.1)).collect();
    let Some((&mut (firsts, first_length), rests)) = rests.split_first_mut() else { return };
    let mut chain = Vec::new();
    for &first in firsts {
        let mut end = first.plus(first_length);
        let limit = end.plus(distance);
        chain.clear();
        chain.push(first);
        chain.extend(rests.iter_mut().map_while(|(starts, length)| {
            let start = seek(starts, |start| start < end).filter(|&start| start <= limit)?;
            end = start.plus(*length);
            Some(start)
        }));
        if chain.len() == kept.len() {
            kept.iter_mut().zip(&chain).for_each(|(kept, &start)| kept.push(start));
        }
    }
    for ((starts, _), mut kept) in operands.iter_mut().zip(kept) {
        kept.dedup();
        **starts = kept;
    }
}

/// Drops the leading items that are `before` some goal, and returns the first that is left.
#[inline]
fn seek<T: Copy>(items: &mut &[T], before: impl Fn(T) -> bool) -> Option<T> {
    *items = &items[items.iter().take_while(|&&item| before(item)).count()..];
    items.first().copied()
}
