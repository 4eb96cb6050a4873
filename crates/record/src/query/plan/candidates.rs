//! The ways in which a record type's tables could answer a filter.
//!
//! Every candidate gives at least the records that match. Its cost is a guess at the share of the
//! store that it reads, from the form of the conditions alone: with no statistics involved, a query
//! gets the same plan in every store and process, which is what lets any of them resume it.

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;

use lodger_schema::{Column, Scalar, Step, Term};

use super::usable::Usable;
use super::{Seek, Source};
use crate::query::Predicate;
use crate::record::predicate::ValueSet;
use crate::schema::table::Table;

/// The most ranges that several INs may multiply to. One IN is as long as it is.
const MOST_RANGES: usize = 4096;
/// The most ORs beside each other, and conditions on one list, that are tried.
const MOST_ALTERNATIVES: usize = 8;
const ONE_RECORD: f64 = 1e-6;

#[derive(Clone)]
pub(crate) struct Candidate<'m, 'p> {
    pub(crate) source: Source<'m>,
    /// The columns of its positions, and whether a type id stands before the primary key.
    pub(crate) order: (&'m [Column], bool),
    pub(crate) cost: f64,
    /// The predicates that hold for everything it gives.
    pub(crate) ensures: Vec<&'p Predicate>,
}

#[derive(Default)]
pub(crate) struct Candidates<'m, 'p> {
    pub(crate) whole: Vec<Candidate<'m, 'p>>,
    /// For each OR, the candidates for each of its parts.
    pub(crate) by_part: Vec<(&'p Predicate, Vec<Vec<Candidate<'m, 'p>>>)>,
}

/// A condition on one term that a record can't match without.
#[derive(Clone)]
struct Atom<'p> {
    predicate: &'p Predicate,
    term: &'p Term,
    set: &'p ValueSet,
    /// For each list on its paths, a number for the "some element" that it speaks of.
    elements: Vec<(&'p [Step], usize)>,
}

pub(crate) struct Search<'m> {
    /// The records come first.
    tables: &'m [Table],
    usable: Usable,
    /// The only index that may be used.
    only: Option<String>,
    next_element: Cell<usize>,
}

impl<'m> Search<'m> {
    pub(crate) fn new(tables: &'m [Table], usable: &Usable, only: Option<&str>) -> Self {
        Self {
            tables,
            usable: usable.clone(),
            only: only.map(str::to_owned),
            next_element: Cell::new(0),
        }
    }

    pub(crate) fn candidates<'p>(&self, filter: &'p Predicate) -> Candidates<'m, 'p> {
        self.within(filter, Vec::new())
    }

    /// `atoms` are those of the conditions around `filter`.
    fn within<'p>(&self, filter: &'p Predicate, mut atoms: Vec<Atom<'p>>) -> Candidates<'m, 'p> {
        self.collect_atoms(filter, &[], &mut atoms);
        let is_allowed = |name: Option<&str>| self.only.is_none() || self.only.as_deref() == name;
        let mut found = Candidates::default();
        let is_readable =
            |table: &&Table| table.index.as_ref().is_none_or(|index| self.usable.allows(index.id));
        for table in self.tables.iter().filter(is_readable).filter(|table| is_allowed(table.name()))
        {
            // Two conditions on one list each give a range of their own, which can then be intersected.
            let list = table.columns.iter().find(|column| column.term.fans_out());
            let seeds =
                atoms.iter().filter(|atom| list.is_some_and(|column| column.term == *atom.term));
            let seeds =
                seeds.take(MOST_ALTERNATIVES).map(Some).chain(list.is_none().then_some(None));
            found.whole.extend(seeds.flat_map(|seed| seeks(table, &atoms, seed)).flatten());
        }
        for predicate in filter.conjuncts() {
            match predicate {
                Predicate::Text(text) if is_allowed(Some(&text.index().def.name)) => {
                    found.whole.push(Candidate {
                        source: Source::Text(&self.tables[0], Arc::clone(text)),
                        order: (&self.tables[0].columns, false),
                        cost: 0.005,
                        ensures: vec![predicate],
                    })
                }
                Predicate::Any(parts)
                    if found.by_part.len() < MOST_ALTERNATIVES && parts.len() <= MOST_RANGES =>
                {
                    let relevant = &atoms[..atoms.len().min(64)];
                    let by_part: Vec<_> = parts
                        .iter()
                        .map(|part| self.within(part, relevant.to_vec()).whole)
                        .collect();
                    found.whole.extend(unions(predicate, parts, &by_part));
                    found.by_part.push((predicate, by_part));
                }
                _ => {}
            }
        }
        let intersections: Vec<_> = cheapest_of_each_order(&found.whole)
            .filter_map(|first| intersect(first, &found.whole))
            .collect();
        found.whole.extend(intersections);
        found
    }

    fn collect_atoms<'p>(
        &self,
        predicate: &'p Predicate,
        outer: &[(&'p [Step], usize)],
        atoms: &mut Vec<Atom<'p>>,
    ) {
        let bind = |paths: &mut dyn Iterator<Item = &'p [Step]>, depth: usize| {
            let element = self.next_element.replace(self.next_element.get() + 1);
            let inner =
                paths.flat_map(lists).filter(|list| list.len() > depth).map(|list| (list, element));
            outer.iter().copied().chain(inner).collect::<Vec<_>>()
        };
        match predicate {
            Predicate::All(parts) => {
                parts.iter().for_each(|part| self.collect_atoms(part, outer, atoms))
            }
            Predicate::In(operand, set) => {
                let elements =
                    bind(&mut operand.term.paths.iter().map(|path| path.steps()), operand.depth);
                atoms.push(Atom { predicate, term: &operand.term, set, elements });
            }
            Predicate::Exists(exists) => {
                self.collect_atoms(
                    &exists.inner,
                    &bind(&mut std::iter::once(&exists.steps[..]), exists.depth),
                    atoms,
                );
            }
            _ => {}
        }
    }
}

/// Returns the part of `steps` that leads to each list on the way.
fn lists(steps: &[Step]) -> impl Iterator<Item = &[Step]> {
    (1..=steps.len()).filter(|&len| steps[len - 1].repeated).map(|len| &steps[..len])
}

impl Atom<'_> {
    /// One entry holds one element of each list, so it can only serve conditions on the same one.
    fn can_share_an_entry_with(&self, other: &Self) -> bool {
        self.elements.iter().all(|(list, element)| {
            other.elements.iter().all(|(theirs, their)| list != theirs || element == their)
        })
    }
}

/// Returns the ways to read one table, unless it lacks records that could match.
fn seeks<'m, 'p>(
    table: &'m Table,
    atoms: &[Atom<'p>],
    seed: Option<&Atom<'p>>,
) -> Option<Vec<Candidate<'m, 'p>>> {
    let mut used: Vec<&Atom<'p>> = Vec::new();
    let mut cost = 1.0;
    let mut ranges = 1usize;
    for column in &table.columns[..table.seekable_columns()] {
        let fits = |atom: &&Atom<'p>| {
            *atom.term == column.term
                && used.iter().copied().chain(seed).all(|other| atom.can_share_an_entry_with(other))
        };
        let Some(best) = atoms.iter().filter(fits).min_by(|a, b| share(a).total_cmp(&share(b)))
        else {
            break;
        };
        let more = best.set.intervals().len();
        if ranges.min(more) > 1 && ranges * more > MOST_RANGES {
            break;
        }
        ranges *= more;
        // A column that the primary key repeats tells nothing new.
        if !used.iter().any(|earlier| ptr::eq(*earlier, best)) {
            cost *= share(best);
        }
        used.push(best);
        if !best.set.is_points() {
            break;
        }
    }

    // A record with an empty list has no entry, so the conditions must rule such records out.
    let is_bound = |list: &[Step]| {
        used.iter().any(|atom| atom.elements.iter().any(|(bound, _)| *bound == list))
    };
    if !table
        .columns
        .iter()
        .flat_map(|column| &column.term.paths)
        .flat_map(|path| lists(path.steps()))
        .all(is_bound)
    {
        return None;
    }
    let mut ensures: Vec<&Predicate> = used.iter().map(|atom| atom.predicate).collect();
    for (term, required) in &table.requires {
        let on_term = || {
            atoms.iter().filter(|atom| {
                atom.term == term
                    && (!term.fans_out() || used.iter().any(|used| ptr::eq(*used, *atom)))
            })
        };
        let always_holds = !term.is_nullable() && ValueSet::not_null().is_subset_of(required);
        if !always_holds && !on_term().any(|atom| atom.set.is_subset_of(required)) {
            return None;
        }
        ensures.extend(
            on_term().filter(|atom| required.is_subset_of(atom.set)).map(|atom| atom.predicate),
        );
        cost *= if always_holds { 1.0 } else { 0.4 };
    }

    let sets: Vec<ValueSet> = used.iter().map(|atom| atom.set.clone()).collect();
    let whole = Seek::new(table, sets, 0);
    if whole.is_lookup()
        && whole.sets.iter().all(|set| !set.intervals().iter().any(|interval| interval.is_null()))
    {
        cost = cost.min(ONE_RECORD * ranges as f64);
    }
    // The primary key stays in the position, which is what makes that unique.
    let most_fixed =
        whole.sets.iter().take_while(|set| set.is_points()).count().min(table.own_columns);
    let candidates =
        (0..=most_fixed).map(|fixed| Seek { fixed, ..whole.clone() }).filter_map(|seek| {
            let repeats = seek.repeats_records();
            (seek.fixed == 0 || !repeats).then(|| Candidate {
                order: (&table.columns[seek.fixed..], table.is_shared()),
                source: Source::Seek(seek),
                cost: cost * if repeats { 1.1 } else { 1.0 },
                ensures: ensures.clone(),
            })
        });
    Some(candidates.collect())
}

/// Guesses the share of the records that meet a condition.
fn share(atom: &Atom<'_>) -> f64 {
    let one_value = match atom.term.scalar {
        Scalar::Bool => 0.3,
        Scalar::Enum(_) => 0.1,
        _ => 0.01,
    };
    let mut points = 0.0;
    let mut ranges = 0.0;
    for interval in atom.set.intervals() {
        match (interval.low.is_open(), interval.high.is_open()) {
            _ if interval.is_point() => points += one_value,
            (true, true) => ranges += 1.0,
            (false, false) => ranges += 0.1,
            _ => ranges += 0.3,
        }
    }
    (f64::min(points, 0.3) + ranges).min(1.0)
}

impl<'m, 'p> Candidate<'m, 'p> {
    pub(crate) fn ensures(&self, predicate: &Predicate) -> bool {
        self.ensures.iter().any(|ensured| ptr::eq(*ensured, predicate))
    }

    /// Whether each record has one position, so that two sources would agree on it.
    pub(crate) fn can_merge(&self) -> bool {
        !self.source.seek().is_some_and(Seek::repeats_records)
    }
}

fn cheapest<'c, 'm, 'p>(
    candidates: &'c [Candidate<'m, 'p>],
    order: (&[Column], bool),
) -> Option<&'c Candidate<'m, 'p>> {
    candidates
        .iter()
        .filter(|candidate| candidate.order == order && candidate.can_merge())
        .min_by(|a, b| a.cost.total_cmp(&b.cost))
}

fn cheapest_of_each_order<'c, 'm, 'p>(
    candidates: &'c [Candidate<'m, 'p>],
) -> impl Iterator<Item = &'c Candidate<'m, 'p>> {
    // A position with a list's element in it would differ from one source to the next.
    let is_stable = |candidate: &&Candidate<'m, 'p>| {
        candidate.order.0.iter().all(|column| !column.term.fans_out())
    };
    candidates.iter().filter(is_stable).filter(|candidate| {
        cheapest(candidates, candidate.order).is_some_and(|best| ptr::eq(best, *candidate))
    })
}

/// Returns a merge of the parts of an OR, for each order that all of them can be read in.
fn unions<'m, 'p>(
    or: &'p Predicate,
    parts: &'p [Predicate],
    by_part: &[Vec<Candidate<'m, 'p>>],
) -> Vec<Candidate<'m, 'p>> {
    let union = |first: &Candidate<'m, 'p>| {
        let chosen: Vec<&Candidate<'m, 'p>> = by_part
            .iter()
            .map(|candidates| cheapest(candidates, first.order))
            .collect::<Option<_>>()?;
        let is_exact = parts
            .iter()
            .zip(&chosen)
            .all(|(part, chosen)| part.conjuncts().iter().all(|one| chosen.ensures(one)));
        let in_all = first
            .ensures
            .iter()
            .copied()
            .filter(|predicate| chosen.iter().all(|chosen| chosen.ensures(predicate)));
        Some(Candidate {
            source: Source::Union(chosen.iter().map(|chosen| chosen.source.clone()).collect()),
            order: first.order,
            cost: total_cost(chosen.iter().map(|chosen| chosen.cost)),
            ensures: in_all.chain(is_exact.then_some(or)).collect(),
        })
    };
    by_part
        .first()
        .into_iter()
        .flat_map(|first| cheapest_of_each_order(first))
        .filter_map(union)
        .collect()
}

/// However many narrow ranges an OR has, they are better than reading everything.
pub(crate) fn total_cost(costs: impl Iterator<Item = f64> + Clone) -> f64 {
    let narrow: f64 = costs.clone().filter(|&cost| cost < 0.35).sum();
    narrow.min(0.4) + costs.filter(|&cost| cost >= 0.35).sum::<f64>()
}

/// Adds to `first` each source in the same order that ensures something more.
fn intersect<'m, 'p>(
    first: &Candidate<'m, 'p>,
    all: &[Candidate<'m, 'p>],
) -> Option<Candidate<'m, 'p>> {
    let is_worthwhile = |other: &&Candidate<'m, 'p>| {
        other.order == first.order && other.can_merge() && other.cost < 0.35
    };
    let mut others: Vec<&Candidate<'m, 'p>> = all.iter().filter(is_worthwhile).collect();
    others.sort_by(|a, b| a.cost.total_cmp(&b.cost));
    let mut both = first.clone();
    let mut sources = vec![first.source.clone()];
    for other in others {
        let adds_something = other.ensures.iter().any(|predicate| !both.ensures(predicate));
        if adds_something && first.cost > ONE_RECORD * 10.0 && sources.len() < MOST_ALTERNATIVES {
            sources.push(other.source.clone());
            both.ensures.extend(&other.ensures);
            both.cost *= 0.45;
        }
    }
    (sources.len() > 1).then_some(Candidate { source: Source::Intersection(sources), ..both })
}
