//! Running a query for one page.

use super::direct::Direct;
use super::matches::{Matches, Place};
use super::resume::{Cut, Resume};
use super::sort::{self, SortKey};
use super::stream::{Context, Cursor};
use crate::error::{Error, ErrorKind, OrCorrupt, Result};
use crate::format::ids::TypeId;
use crate::kv::Bytes;
use crate::query::plan::planner::{self, Need};
use crate::query::plan::usable::Usable;
use crate::query::plan::{Plan, Wanted};
use crate::record::expr::Expr;
use crate::record::wire::Fields;
use crate::schema::compiled::CompiledType;
use crate::store::{Reader, Size};
use crate::typed::page::{Meter, Page, Stop};
use crate::typed::{Loaded, Query, Request, Row};

/// Takes a row: the query for its type, its primary key, and the record.
type Visit<'v, 'a> = &'v mut dyn FnMut(&Wanted<'a>, &[u8], Loaded<'_>) -> Result<()>;

impl Reader<'_> {
    /// Returns a page of the records that a [`Query`] or a [`Scan`](crate::Scan) finds.
    pub fn query<R: Row>(&self, query: impl Into<Query<R>>) -> Result<Page<R>> {
        self.page(&query.into().request)
    }

    /// Returns the first record that a query finds.
    pub fn first<R: Row>(&self, query: impl Into<Query<R>>) -> Result<Option<R>> {
        let request = query.into().limit(1).request;
        self.fold::<R, Option<R>>(&request, Need::Records, |first, wanted, _, record| {
            wanted.present(record).map(|row| *first = Some(row))
        })
    }

    /// Returns how many records a query finds, up to its limit. It loads none if an index can tell.
    pub fn count<R: Row>(&self, query: impl Into<Query<R>>) -> Result<u64> {
        let mut request = query.into().request;
        request.order.clear();
        let is_unconditional = matches!(&request.filter.expr, Expr::All(parts) if parts.is_empty())
            && request.scan.is_none()
            && request.index.is_none()
            && request.paging.after.is_none();
        if is_unconditional {
            let records = self.count_all(&planner::record_types::<R>(self, &request)?)?;
            return Ok(records.saturating_sub(request.skip).min(request.paging.rows() as u64));
        }
        self.fold::<R, u64>(&request, Need::Keys, |count, _, _, _| {
            *count += 1;
            Ok(())
        })
    }

    /// Describes how [`query`](Self::query) would run, for people to read.
    pub fn explain<R: Row>(&self, query: impl Into<Query<R>>) -> Result<String> {
        let request = query.into().request;
        self.with_indexes(request.paging.budget, |tx| {
            Ok(planner::plan::<R>(tx, &request, Need::Records)?.to_string())
        })
    }

    pub(crate) fn keys_matching<R: Row>(&self, query: &Query<R>) -> Result<Vec<(TypeId, Vec<u8>)>> {
        self.fold::<R, Vec<_>>(&query.request, Need::Keys, |keys, wanted, key, _| {
            keys.push((wanted.record_type.id, key.to_vec()));
            Ok(())
        })
    }

    /// Folds all rows into a value, for calls that have no page to cut short.
    fn fold<R: Row, T: Default>(
        &self,
        request: &Request,
        need: Need,
        add: impl Fn(&mut T, &Wanted<'_>, &[u8], Loaded<'_>) -> Result<()>,
    ) -> Result<T> {
        self.with_indexes(request.paging.budget, |tx| {
            let plan = planner::plan::<R>(tx, request, need)?;
            let mut value = T::default();
            let mut visit = |wanted: &Wanted<'_>, key: &[u8], record: Loaded<'_>| {
                add(&mut value, wanted, key, record)
            };
            match tx.run(&plan, request, false, &mut visit)? {
                None | Some(Cut { stop: Stop::Limit, .. }) => Ok(value),
                Some(_) => Err(Error::new(
                    ErrorKind::TooLarge,
                    "the query's budget ran out before it had an answer",
                )),
            }
        })
    }

    pub(crate) fn page<R: Row>(&self, request: &Request) -> Result<Page<R>> {
        self.with_indexes(request.paging.budget, |tx| tx.page_here(request))
    }

    pub(super) fn page_here<R: Row>(&self, request: &Request) -> Result<Page<R>> {
        let plan = planner::plan::<R>(self, request, Need::Records)?;
        let mut rows = Vec::new();
        let start = self.resume(&plan, request)?;
        let end = match Direct::of(&plan, request) {
            Some(direct) if start.is_plain() => {
                let resume = direct.page(self, start.position.as_deref(), &mut rows)?;
                resume.map(|resume| Cut { stop: Stop::Limit, resume })
            }
            _ => self.run(&plan, request, true, &mut |wanted, _, record| {
                wanted.present(record).map(|row| rows.push(row))
            })?,
        };
        Ok(match end {
            None => Page::last(rows),
            Some(Cut { stop, resume }) => {
                self.cut_page(rows, stop, (request, &plan), (&plan.usable, resume))?
            }
        })
    }

    /// Visits the rows of a page, and returns where to go on unless they were the last.
    ///
    /// With `peek`, a full page looks for one row more, so that the last page can say that it is.
    fn run<'t>(
        &self,
        plan: &Plan<'t>,
        request: &Request,
        peek: bool,
        visit: Visit<'_, 't>,
    ) -> Result<Option<Cut>> {
        let start = self.resume(plan, request)?;
        let state = &self.state;
        let meter = Meter::new(request.paging.budget);
        let context = Context { tx: self.kv(), state, meter: &meter, reverse: plan.reverse };
        let Resume { branch, position, is_past, mut skip } = start;

        // Without an index in the wanted order, all matches are sorted first.
        if plan.sort.is_some() {
            let skipped = usize::try_from(skip).unwrap_or(usize::MAX);
            let most = request.paging.rows().saturating_add(skipped).saturating_add(1);
            let keys = self.sort(plan, context, position.as_deref(), most)?;
            let rest = keys.get(skipped..).unwrap_or_default();
            let page = &rest[..rest.len().min(request.paging.rows())];
            let loaded = self.visit_sorted(plan, page, &meter, visit)?;
            let stop = meter.exhausted().filter(|_| loaded < page.len()).unwrap_or(Stop::Limit);
            let resume = match page[..loaded].last() {
                Some(last) => Resume::after(last.packed.clone()),
                None => Resume { branch: 0, position, is_past: true, skip },
            };
            return Ok((loaded < rest.len()).then_some(Cut { stop, resume }));
        }

        // Otherwise they come in order, and the page ends at its limit or with the budget.
        let mut place = Place {
            branch: branch as usize,
            cursor: Cursor { position: position.map(Bytes::from), is_past, reverse: plan.reverse },
        };
        let mut matches = Matches::new(self, plan, context, place.clone());
        let mut room = request.paging.rows();
        let stop = loop {
            if room == 0 && !peek {
                break Stop::Limit;
            }
            match matches
                .next(room.saturating_add(usize::from(peek)).saturating_add(skip as usize))?
            {
                Ok(found) if skip > 0 => (place, skip) = (found.place, skip - 1),
                Ok(_) if room == 0 => break Stop::Limit,
                Ok(found) => {
                    self.visit_match(plan, &found.key, found.record, visit)?;
                    place = found.place;
                    room -= 1;
                }
                Err(Stop::End) => return Ok(None),
                Err(stop) => {
                    place = matches.frontier;
                    break if room == 0 { Stop::Limit } else { stop };
                }
            }
        };
        let Cursor { position, is_past, .. } = place.cursor;
        let position = position.map(|position| position.to_vec());
        Ok(Some(Cut {
            stop,
            resume: Resume { branch: place.branch as u32, position, is_past, skip },
        }))
    }

    pub(crate) fn resume(&self, plan: &Plan<'_>, request: &Request) -> Result<Resume> {
        let place: Option<(Usable, Resume)> = self.last_place(&request.paging, (request, plan))?;
        Ok(place.map_or(Resume { skip: request.skip, ..Resume::default() }, |(_, resume)| resume))
    }

    pub(crate) fn sort<'t>(
        &self,
        plan: &Plan<'t>,
        context: Context<'_>,
        after: Option<&[u8]>,
        most: usize,
    ) -> Result<Vec<SortKey>> {
        let matches = Matches::new(
            self,
            plan,
            context,
            Place { branch: 0, cursor: Cursor::start(plan.reverse) },
        );
        sort::sorted(matches, after, most, plan.sort.as_deref().unwrap_or_default())
    }

    /// Loads and visits as many of `keys` as the budget allows, and returns how many that was.
    ///
    /// They may come from an earlier snapshot, so those that no longer match are passed over.
    pub(crate) fn visit_sorted<'t>(
        &self,
        plan: &Plan<'t>,
        keys: &[SortKey],
        meter: &Meter,
        visit: Visit<'_, 't>,
    ) -> Result<usize> {
        let mut done = 0;
        while done < keys.len() && (done == 0 || meter.exhausted().is_none()) {
            let batch =
                &keys[done..keys.len().min(done + meter.records_to_load(keys.len() - done))];
            let wanted: Vec<&Wanted<'t>> =
                batch.iter().map(|key| plan.wanted(key.type_id)).collect::<Result<_>>()?;
            let records = self.fetch(
                wanted
                    .iter()
                    .zip(batch)
                    .map(|(wanted, key)| (wanted.record_type, key.primary_key())),
            )?;
            for ((wanted, key), record) in wanted.into_iter().zip(batch).zip(records) {
                meter.spend(1, 0);
                let Some(record) = record else { continue };
                meter.loaded(record.body.len());
                if wanted.filter.holds(&Fields::parse(&record.body)?, record.version())? {
                    visit(wanted, key.primary_key(), record)?;
                }
            }
            done += batch.len();
        }
        Ok(done)
    }

    fn visit_match<'t>(
        &self,
        plan: &Plan<'t>,
        key: &[u8],
        record: Loaded<'_>,
        visit: Visit<'_, 't>,
    ) -> Result<()> {
        visit(plan.wanted(record.record_type.id)?, key, record)
    }

    fn count_all(&self, types: &[&CompiledType]) -> Result<u64> {
        let is_wanted =
            |size: &Size| types.iter().any(|record_type| record_type.name() == size.record_type);
        Ok(self.sizes()?.into_iter().filter(is_wanted).map(|size| size.records).sum())
    }
}

impl<'m> Plan<'m> {
    fn wanted(&self, type_id: TypeId) -> Result<&Wanted<'m>> {
        let mut all =
            self.branches.iter().flat_map(|branch| &branch.targets).map(|target| &*target.wanted);
        all.find(|wanted| wanted.record_type.id == type_id).or_corrupt("an index")
    }
}

impl Wanted<'_> {
    pub(crate) fn present<R: Row>(&self, mut record: Loaded<'_>) -> Result<R> {
        if let Some(output) = &self.output {
            record.body = output.apply(&Fields::parse(&record.body)?)?.into();
        }
        record.decode()
    }
}
