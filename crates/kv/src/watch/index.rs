//! Finds the ranges that a commit wrote into, without looking at the others.
//!
//! Every key of a range starts with the bytes that its two ends share: its *stem*. Ranges are filed
//! by stem. One that meets a written span has a stem that either lies in the span or is a prefix of
//! the span's first key, and both kinds take a few searches to find. The stem of a range inside one
//! tenant holds that tenant's prefix, so the commits of other tenants never come across it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included, Unbounded};

use crate::conflict::{KeySet, Span};
use crate::{Bytes, KeyRange};

pub(super) struct RangeIndex<T> {
    /// No stem is without a range.
    stems: BTreeMap<Bytes, BTreeMap<u64, (Span, T)>>,
    next_id: u64,
}

/// Where a range was filed.
pub(super) struct Slot {
    stem: Bytes,
    id: u64,
}

impl<T> Default for RangeIndex<T> {
    fn default() -> Self {
        Self { stems: BTreeMap::new(), next_id: 0 }
    }
}

impl<T> RangeIndex<T> {
    pub(super) fn insert(&mut self, range: KeyRange, value: T) -> Slot {
        let slot = Slot { stem: shared(&range.start, &range.end).into(), id: self.next_id };
        self.next_id += 1;
        self.stems.entry(slot.stem.clone()).or_default().insert(slot.id, (range.into(), value));
        slot
    }

    pub(super) fn remove(&mut self, slot: &Slot) -> Option<T> {
        let ranges = self.stems.get_mut(&slot.stem)?;
        let (_, value) = ranges.remove(&slot.id)?;
        if ranges.is_empty() {
            self.stems.remove(&slot.stem);
        }
        Some(value)
    }

    /// Removes the ranges that hold any of `keys`, and returns their values.
    pub(super) fn take_meeting(&mut self, keys: &KeySet) -> Vec<T> {
        let mut met = Vec::new();
        for stem in self.stems_near(keys) {
            let ranges = self.stems[stem].iter().filter(|(_, (span, _))| keys.meets(span));
            met.extend(ranges.map(|(&id, _)| Slot { stem: stem.clone(), id }));
        }
        met.iter().filter_map(|slot| self.remove(slot)).collect()
    }

    pub(super) fn take_all(&mut self) -> impl Iterator<Item = T> + use<T> {
        std::mem::take(&mut self.stems).into_values().flatten().map(|(_, (_, value))| value)
    }

    fn stems_near(&self, keys: &KeySet) -> BTreeSet<&Bytes> {
        let mut near = BTreeSet::new();
        if self.stems.is_empty() {
            return near;
        }
        for span in keys.spans() {
            let inside = self.stems.range::<Bytes, _>(&span.start..=&span.end);
            near.extend(inside.map(|(stem, _)| stem));

            // No prefix of the key lies between a stem before it and the bytes that the two share.
            let mut below = Excluded(&*span.start);
            while let Some((stem, _)) = self.stems.range::<[u8], _>((Unbounded, below)).next_back()
            {
                let prefix = shared(&span.start, stem);
                below = if prefix.len() == stem.len() {
                    near.insert(stem);
                    Excluded(prefix)
                } else {
                    Included(prefix)
                };
            }
        }
        near
    }
}

fn shared<'a>(a: &'a [u8], b: &[u8]) -> &'a [u8] {
    &a[..a.iter().zip(b).take_while(|(a, b)| a == b).count()]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Subspace;

    fn random_range(rng: &mut fastrand::Rng) -> KeyRange {
        let mut key = || (0..rng.usize(..5)).map(|_| rng.u8(..3)).collect::<Vec<u8>>();
        (key()..key()).into()
    }

    #[test]
    fn it_finds_what_a_search_of_every_range_finds() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let ranges: Vec<KeyRange> = (0..12).map(|_| random_range(&mut rng)).collect();
            let key = random_range(&mut rng).start;
            let cleared = random_range(&mut rng);
            let mut index = RangeIndex::default();
            for (number, range) in ranges.iter().enumerate() {
                index.insert(range.clone(), number);
            }

            let written = KeySet::new(vec![Span::key(key.clone()), cleared.clone().into()]);
            let mut found = index.take_meeting(&written);
            found.sort_unstable();
            let hit = |range: &KeyRange| {
                range.contains(&key) || !range.clone().intersect(cleared.clone()).is_empty()
            };
            let expected: Vec<usize> = (0..12).filter(|&number| hit(&ranges[number])).collect();
            assert_eq!(found, expected, "{key:?} and {cleared:?} in {ranges:?}");
            assert_eq!(index.take_all().count(), 12 - found.len());
        }
    }

    #[test]
    fn a_commit_looks_only_at_the_ranges_of_its_own_tenant() {
        let mut index = RangeIndex::default();
        for tenant in 0..10_000 {
            index.insert(Subspace::new((tenant, "feed")).range(), ());
        }
        let key = Subspace::new((5000, "feed")).pack(1);
        assert_eq!(index.stems_near(&KeySet::new(vec![Span::key(key.into())])).len(), 1);
    }
}
