//! Choosing a plan.

use std::ptr;
use std::sync::Arc;

use lodger_schema::{Column, Path, Term};

use super::candidates::{Candidate, Search, total_cost};
use super::resolve::resolve;
use super::usable::Usable;
use super::{Branch, Plan, Seek, Source, Target, Wanted};
use crate::error::{Error, ErrorKind, Result};
use crate::indexing::kinds::value::Ordered;
use crate::query::Predicate;
use crate::record::expr::Name;
use crate::record::predicate::ValueSet;
use crate::record::wire::{self, Extractor, Projection};
use crate::schema::compiled::CompiledType;
use crate::store::Reader;
use crate::typed::{KeyScan, Request, Row};

/// How much more a row costs if its record must be loaded, and if it must be sorted.
const LOADING: f64 = 2.0;
const SORTING: f64 = 4.0;
/// The most parts of an OR that are read one after another. Each must test all those before it.
const MOST_BRANCHES: usize = 64;

/// What the caller will do with the rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Records,
    Keys,
}

/// A way to answer the query for one record type.
struct Choice<'m> {
    branches: Vec<Branch<'m>>,
    /// Whether it must be read in reverse to give the wanted order, or `None` if it can't give that.
    reverse: Option<bool>,
    cost: f64,
    reads_everything: bool,
}

pub(crate) fn plan<'m, R: Row>(
    reader: &'m Reader<'_>,
    request: &Request,
    need: Need,
) -> Result<Plan<'m>> {
    let usable = Usable::new(reader, request.paging.after.as_ref());
    let resolve = |record_type| {
        Wanted::new(record_type, request, need, R::NEEDS_ENVELOPE, reader).map(Arc::new)
    };
    let wanted: Vec<Arc<Wanted<'m>>> =
        record_types::<R>(reader, request)?.into_iter().map(resolve).collect::<Result<_>>()?;
    check_comparable(&wanted)?;
    for name in request.index.iter().chain(request.scan.iter().flat_map(|scan| &scan.index)) {
        wanted
            .iter()
            .try_for_each(|one| reader.check_readable(one.record_type.index_named(name)?))?;
    }
    let sort = |is_needed: bool| {
        wanted
            .first()
            .filter(|_| is_needed)
            .map(|first| suggest_index(first, wanted.len() > 1, &usable))
    };
    if let Some(scan) = &request.scan {
        let branches = Vec::from_iter(scan_branch(scan, &wanted)?);
        return Ok(Plan {
            branches,
            reverse: scan.reverse,
            sort: sort(!request.order.is_empty()),
            usable,
        });
    }

    let possible: Vec<&Arc<Wanted<'m>>> =
        wanted.iter().filter(|wanted| !wanted.filter.is_false()).collect();
    if possible.len() > 1
        && !request.order.is_empty()
        && let Some(plan) = through_shared_index(&possible, request, &usable)
    {
        return Ok(Plan { usable, ..plan });
    }
    let is_alone = possible.len() == 1;
    let choices: Vec<Choice<'m>> = possible
        .into_iter()
        .map(|wanted| choose(wanted, request, &usable, is_alone))
        .collect::<Result<_>>()?;
    Ok(Plan {
        reverse: choices.iter().any(|choice| choice.reverse == Some(true)),
        sort: sort(choices.iter().any(|choice| choice.reverse.is_none())),
        branches: choices.into_iter().flat_map(|choice| choice.branches).collect(),
        usable,
    })
}

pub(crate) fn record_types<'m, R: Row>(
    reader: &'m Reader<'_>,
    request: &Request,
) -> Result<Vec<&'m CompiledType>> {
    let schema = reader.program_schema();
    let mut types: Vec<&CompiledType> =
        match (R::TYPE, request.scan.as_ref().and_then(|scan| scan.index.as_ref())) {
            (Some(type_ref), _) => vec![schema.type_shaped(type_ref)?],
            (None, Some(name)) => {
                schema.index_named(name)?;
                schema
                    .indexes()
                    .filter(|(_, index)| index.def.name == *name)
                    .map(|(record_type, _)| record_type)
                    .collect()
            }
            (None, None) if request.types.is_empty() => schema.types.iter().collect(),
            (None, None) => {
                request.types.iter().map(|name| schema.type_named(name)).collect::<Result<_>>()?
            }
        };
    types.sort_by_key(|record_type| record_type.id);
    types.dedup_by_key(|record_type| record_type.id);
    Ok(types)
}

impl<'m> Wanted<'m> {
    fn new(
        record_type: &'m CompiledType,
        request: &Request,
        need: Need,
        needs_envelope: bool,
        reader: &Reader<'_>,
    ) -> Result<Self> {
        let message = &record_type.def().message;
        let mut order = Vec::new();
        for (name, descending) in &request.order {
            let term = Term::resolve(message, name).map_err(Error::invalid)?;
            if term.fans_out() {
                return Err(Error::invalid(format!(
                    "can't sort by \"{term}\", since a record has a list of those"
                )));
            }
            order.push(Column { term, descending: *descending });
        }
        let select = |names: &Vec<Name>| {
            let mut paths: Vec<Path> = names
                .iter()
                .map(|name| Path::resolve(message, name).map_err(Error::invalid))
                .collect::<Result<_>>()?;
            paths.extend(
                record_type.key_columns().iter().flat_map(|column| column.term.paths.clone()),
            );
            Ok::<Projection, Error>(paths.iter().map(Path::steps).collect())
        };
        let selected = request.select.as_ref().map(select).transpose()?;
        Ok(Self {
            record_type,
            filter: resolve(&request.filter.expr, record_type, reader)?,
            sort_key: Extractor::new(
                &order,
                &reader.store.database().0.options.extensions.functions,
            ),
            order,
            output: if need == Need::Keys { Some(Projection::default()) } else { selected },
            needs_envelope: needs_envelope && need == Need::Records,
        })
    }

    /// Returns the terms that the filter allows one value for.
    fn constants(&self) -> impl Iterator<Item = &Term> {
        self.filter.conjuncts().iter().filter_map(|predicate| match predicate {
            Predicate::In(operand, set) if set.is_one_point() => Some(&operand.term),
            _ => None,
        })
    }

    /// Returns whether positions with these columns give the wanted order in reverse, or `None` if
    /// they give it in neither direction.
    fn direction(&self, columns: &[Column]) -> Option<bool> {
        let mut settled: Vec<&Term> = self.constants().filter(|term| !term.fans_out()).collect();
        let mut columns = columns.iter();
        let mut reverse = None;
        for wanted in &self.order {
            if settled.contains(&&wanted.term) {
                continue;
            }
            // Past the primary key, no two rows are left to tell apart.
            let Some(column) = columns.find(|column| !settled.contains(&&column.term)) else {
                break;
            };
            let is_opposite = column.descending != wanted.descending;
            if column.term != wanted.term || *reverse.get_or_insert(is_opposite) != is_opposite {
                return None;
            }
            settled.push(&wanted.term);
        }
        Some(reverse.unwrap_or(false))
    }
}

impl<'m> Target<'m> {
    fn new(
        wanted: &Arc<Wanted<'m>>,
        source: &Source<'m>,
        residual: Predicate,
        is_sorted: bool,
    ) -> Self {
        let is_covered = wanted.output.clone().is_some_and(|mut needed| {
            let sort_paths =
                wanted.order.iter().filter(|_| is_sorted).flat_map(|column| &column.term.paths);
            sort_paths.for_each(|path| needed.add(path.steps()));
            let table = source.seek().map_or(&wanted.record_type.tables[0], |seek| seek.table);
            residual.add_inputs(&mut needed)
                && table.covers.includes(&needed)
                && !wanted.needs_envelope
                && !source.seek().is_some_and(Seek::repeats_records)
        });
        Self { wanted: Arc::clone(wanted), residual, is_covered }
    }
}

impl<'m> Branch<'m> {
    /// Reads `candidate`, and tests those of `conditions` that it doesn't ensure.
    fn of<'p>(
        wanted: &Arc<Wanted<'m>>,
        candidate: &Candidate<'m, '_>,
        conditions: impl Iterator<Item = &'p Predicate>,
        is_sorted: bool,
    ) -> (Self, f64) {
        let residual =
            Predicate::All(conditions.filter(|one| !candidate.ensures(one)).cloned().collect());
        let target = Target::new(wanted, &candidate.source, residual, is_sorted);
        let has_records = candidate.source.seek().is_some_and(|seek| seek.table.index.is_none());
        let cost = candidate.cost * if target.is_covered || has_records { 1.0 } else { LOADING };
        (Self { source: candidate.source.clone(), targets: vec![target] }, cost)
    }
}

/// `is_alone` is false if other types' rows will be sorted together with these.
fn choose<'m>(
    wanted: &Arc<Wanted<'m>>,
    request: &Request,
    usable: &Usable,
    is_alone: bool,
) -> Result<Choice<'m>> {
    let found = Search::new(&wanted.record_type.tables, usable, request.index.as_deref())
        .candidates(&wanted.filter);
    let conditions = wanted.filter.conjuncts();
    let in_any_order = wanted.order.is_empty().then_some(false);

    // One source can answer the whole filter.
    let whole = found.whole.iter().map(|candidate| {
        let reverse = if is_alone { wanted.direction(candidate.order.0) } else { in_any_order };
        let (branch, cost) = Branch::of(wanted, candidate, conditions.iter(), reverse.is_none());
        // Reading a whole index in the wanted order is fine, as long as every row is a result.
        let is_all_wanted =
            reverse.is_some() && !wanted.order.is_empty() && branch.targets[0].residual.is_true();
        Choice {
            branches: vec![branch],
            reverse,
            cost,
            reads_everything: candidate.cost >= 1.0 && !is_all_wanted,
        }
    });

    // Or the parts of an OR are read in turn, each without the matches of those before it.
    let by_part =
        found.by_part.iter().filter(|(_, by_part)| by_part.len() <= MOST_BRANCHES).filter_map(
            |(or, by_part)| {
                let Predicate::Any(parts) = or else { return None };
                let mut branches = Vec::new();
                let mut costs = Vec::new();
                for (place, (part, candidates)) in parts.iter().zip(by_part).enumerate() {
                    let best = candidates.iter().min_by(|a, b| a.cost.total_cmp(&b.cost))?;
                    let is_new = (place > 0)
                        .then(|| Predicate::Not(Box::new(Predicate::Any(parts[..place].to_vec()))));
                    let others = conditions.iter().filter(|other| !ptr::eq(*other, *or));
                    branches.push(
                        Branch::of(
                            wanted,
                            best,
                            others.chain(part.conjuncts()).chain(&is_new),
                            in_any_order.is_none(),
                        )
                        .0,
                    );
                    costs.push(best.cost);
                }
                let cost = total_cost(costs.iter().copied()) * LOADING * 1.1;
                Some(Choice {
                    branches,
                    reverse: in_any_order,
                    cost,
                    reads_everything: costs.iter().any(|&cost| cost >= 1.0),
                })
            },
        );

    // Take the cheapest.
    let allowed = whole
        .chain(by_part)
        .filter(|choice| !(choice.reads_everything && request.forbids_full_scan));
    let cost =
        |choice: &Choice<'m>| choice.cost * if choice.reverse.is_none() { SORTING } else { 1.0 };
    allowed.min_by(|a, b| cost(a).total_cmp(&cost(b))).ok_or_else(|| match &request.index {
        Some(name) if found.whole.is_empty() => Error::invalid(format!(
            "the index {name:?} can't answer this query: it is of another kind, or leaves out records that could match"
        )),
        _ => Error::new(ErrorKind::IndexNeeded, format!("the query would read every record; {}", suggest_index(wanted, false, usable))),
    })
}

/// Several types come in order without a sort only if one index holds them all.
fn through_shared_index<'m>(
    wanted: &[&Arc<Wanted<'m>>],
    request: &Request,
    usable: &Usable,
) -> Option<Plan<'m>> {
    let ordered = |wanted: &Wanted<'m>| -> Vec<(Seek<'m>, bool, f64)> {
        let found = Search::new(&wanted.record_type.tables, usable, request.index.as_deref())
            .candidates(&wanted.filter)
            .whole;
        let in_order =
            found.iter().filter(|candidate| candidate.can_merge()).filter_map(|candidate| {
                let seek = candidate.source.seek().filter(|seek| seek.table.is_shared())?;
                // Primary keys, and constants among them, say nothing about the order between types.
                let own = &seek.table.columns[seek.fixed..seek.table.own_columns];
                let reverse = own.first()?.descending != wanted.order.first()?.descending;
                let is_served = |(ours, theirs): (&Column, &Column)| {
                    ours.term == theirs.term && (ours.descending != theirs.descending) == reverse
                };
                let is_narrow =
                    candidate.cost < 1.0 || wanted.filter.is_true() || !request.forbids_full_scan;
                (own.len() >= wanted.order.len()
                    && own.iter().zip(&wanted.order).all(is_served)
                    && is_narrow)
                    .then(|| (seek.clone(), reverse, candidate.cost))
            });
        in_order.collect()
    };
    let by_type: Vec<_> = wanted.iter().map(|wanted| ordered(wanted)).collect();
    let plans = by_type.first()?.iter().filter_map(|(first, reverse, cost)| {
        let mut seeks: Vec<&Seek<'m>> = Vec::new();
        for ordered in &by_type {
            let (seek, ..) = ordered.iter().find(|(seek, theirs, _)| {
                (seek.table.number(), seek.fixed, theirs)
                    == (first.table.number(), first.fixed, reverse)
            })?;
            if seeks.iter().all(|known| known.sets != seek.sets) {
                seeks.push(seek);
            }
        }
        let source = Source::Union(seeks.into_iter().cloned().map(Source::Seek).collect());
        let target = |wanted: &&Arc<Wanted<'m>>| Target {
            wanted: Arc::clone(wanted),
            residual: wanted.filter.clone(),
            is_covered: false,
        };
        let branches = vec![Branch { source, targets: wanted.iter().map(target).collect() }];
        Some((Plan { branches, reverse: *reverse, ..Plan::default() }, cost))
    });
    plans.min_by(|a, b| a.1.total_cmp(b.1)).map(|(plan, _)| plan)
}

fn scan_branch<'m>(scan: &KeyScan, wanted: &[Arc<Wanted<'m>>]) -> Result<Option<Branch<'m>>> {
    let Some(record_type) = wanted.first().map(|first| first.record_type) else { return Ok(None) };
    let index = scan.index.as_deref().map(|name| record_type.index_named(name)).transpose()?;
    if let Some(index) = index.filter(|index| index.kind_as::<Ordered>("VALUE").is_err()) {
        return Err(index.wrong_kind("VALUE or UNIQUE"));
    }
    // An index whose conditions contradict each other has no table.
    let Some(table) = record_type.tables.iter().find(|table| table.name() == scan.index.as_deref())
    else {
        return Ok(None);
    };
    let columns = index.map_or(&table.columns, |index| &index.def.columns);
    let too_many = || {
        Error::invalid(format!(
            "the scan gives more values than the key's {} columns",
            columns.len()
        ))
    };

    let mut sets = Vec::new();
    for (place, value) in scan.equal.iter().enumerate() {
        sets.push(ValueSet::points([&wire::operand(
            &columns.get(place).ok_or_else(too_many)?.term,
            value.clone(),
        )?]));
    }
    if let Some(test) = &scan.next {
        let term = &columns.get(sets.len()).ok_or_else(too_many)?.term;
        sets.push(ValueSet::for_term(term, test, true)?);
    }
    let bound = |rest: &Vec<lodger_schema::Value>| {
        let values = [&scan.equal[..], rest].concat();
        wire::pack_columns("key", columns.get(..values.len()).ok_or_else(too_many)?, values)
    };
    let from = scan.from.as_ref().map(bound).transpose()?;
    let until = scan.until.as_ref().map(bound).transpose()?;
    let source = Source::Seek(Seek { from, until, ..Seek::new(table, sets, 0) });
    let target = |one: &Arc<Wanted<'m>>| {
        let target = Target::new(one, &source, one.filter.clone(), true);
        Target { is_covered: target.is_covered && wanted.len() == 1, ..target }
    };
    Ok(Some(Branch { targets: wanted.iter().map(target).collect(), source }))
}

fn check_comparable(wanted: &[Arc<Wanted<'_>>]) -> Result<()> {
    for [a, b] in wanted.array_windows() {
        if let Some((ours, theirs)) =
            a.order.iter().zip(&b.order).find(|(a, b)| !a.term.scalar.sorts_with(&b.term.scalar))
        {
            let a = a.record_type.name();
            let b = b.record_type.name();
            let term = &ours.term;
            let ours = &ours.term.scalar;
            let theirs = &theirs.term.scalar;
            return Err(Error::invalid(format!(
                "can't sort by \"{term}\": it is {ours} in {a}, but {theirs} in {b}"
            )));
        }
    }
    Ok(())
}

/// Says which index would serve: the fields with one value, then the order or else a range.
fn suggest_index(wanted: &Wanted<'_>, is_shared: bool, usable: &Usable) -> String {
    let mut key: Vec<String> = wanted.constants().map(Term::to_string).collect();
    let ranged = wanted.filter.conjuncts().iter().filter_map(|predicate| match predicate {
        Predicate::In(operand, set) if wanted.order.is_empty() && !set.is_one_point() => {
            Some(operand.term.to_string())
        }
        _ => None,
    });
    key.extend(ranged.take(1));
    let order =
        wanted.order.iter().filter(|column| wanted.constants().all(|term| *term != column.term));
    key.extend(order.map(Column::to_string));
    key.dedup();
    let advice = match is_shared {
        _ if key.is_empty() => "add a condition that an index can serve".to_owned(),
        true => format!("add to each type an index with key: {key:?} shared: true"),
        false => format!("add to {} an index with key: {key:?}", wanted.record_type.name()),
    };
    let unreadable = wanted.record_type.indexes.iter().filter(|index| !usable.allows(index.id));
    match Vec::from_iter(unreadable.map(|index| &index.def.name)) {
        names if names.is_empty() => advice,
        names => format!("{advice}, unless one of {names:?} will serve once it has been built"),
    }
}
