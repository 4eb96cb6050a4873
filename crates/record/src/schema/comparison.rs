//! Which indexes of one version of a schema can serve those of another.

use lodger_schema::{Definition, Index};

/// The schema that a store holds, beside one that a program has.
pub(crate) struct Comparison<'a> {
    pub(crate) held: &'a Definition,
    pub(crate) wanted: &'a Definition,
    /// The place in `held` of each type of `wanted`.
    pub(crate) counterparts: &'a [Option<usize>],
    /// The types that only `wanted` has, and whose records the store has kept: their places and ids.
    pub(crate) revived: &'a [(usize, u32)],
}

/// How well one index must match another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Likeness {
    Contents,
    /// It may have other options.
    Answers,
}

/// What an index is wanted for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Reading,
    /// It must have no entries of other types, and no other taker.
    Keeping,
}

impl Comparison<'_> {
    /// Returns for each index of `wanted` the place of the one in `held` that serves it.
    pub(super) fn servers(&self, likeness: Likeness, purpose: Purpose) -> Vec<Option<usize>> {
        let names = self.wanted.index_names();
        let mut servers = vec![None; names.len()];
        // Of several that are alike, each gets the one with its own name first.
        for needs_same_name in [true, false] {
            for (place, name) in names.iter().enumerate() {
                let fits = |&(at, candidate): &(usize, &String)| {
                    (candidate == name) == needs_same_name
                        && (purpose == Purpose::Reading || !servers.contains(&Some(at)))
                        && self.serves(candidate, name, likeness, purpose)
                };
                let found =
                    || self.held.index_names().iter().enumerate().find(fits).map(|(at, _)| at);
                servers[place] = servers[place].or_else(found);
            }
        }
        servers
    }

    /// Returns the index at a place in `held`, as its first type declares it.
    pub(super) fn held_index(&self, place: usize) -> Option<&Index> {
        let name = self.held.index_names().get(place)?;
        members(self.held, name).first().map(|(_, index)| *index)
    }

    /// Returns whether the store may have records for the index of `wanted` with this name.
    pub(super) fn has_records_for(&self, name: &str) -> bool {
        members(self.wanted, name).iter().any(|&(place, _)| !self.is_new(place))
    }

    /// Whether just one type has the wanted index at this place.
    pub(super) fn has_one_member(&self, place: usize) -> bool {
        members(self.wanted, &self.wanted.index_names()[place]).len() == 1
    }

    fn is_new(&self, place: usize) -> bool {
        self.counterparts[place].is_none() && self.revived.iter().all(|&(at, _)| at != place)
    }

    fn serves(&self, candidate: &str, name: &str, likeness: Likeness, purpose: Purpose) -> bool {
        let theirs = members(self.held, candidate);
        let mut ours = members(self.wanted, name);
        if likeness == Likeness::Contents {
            // A type that is new has no records, so it can join a shared index as that is.
            ours.retain(|&(place, _)| !self.is_new(place));
        }
        let is_held = |&(place, index): &(usize, &Index)| {
            let is_alike = |like: &Index| match likeness {
                Likeness::Contents => like.stores_like(index),
                Likeness::Answers => like.answers_like(index),
            };
            theirs.iter().any(|&(at, like)| Some(at) == self.counterparts[place] && is_alike(like))
        };
        !ours.is_empty()
            && ours.iter().all(is_held)
            && (purpose == Purpose::Reading || theirs.len() == ours.len())
    }
}

/// Returns the place of each type that has the index, and how that declares it.
fn members<'d>(definition: &'d Definition, name: &str) -> Vec<(usize, &'d Index)> {
    let records = definition.records().iter().enumerate();
    records
        .filter_map(|(place, record)| {
            Some((place, record.indexes.iter().find(|index| index.name == name)?))
        })
        .collect()
}
