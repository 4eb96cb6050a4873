//! From a plan's entries to the records that match.

use std::collections::{HashMap, VecDeque};

use super::stream::{Context, Cursor, Probe, Stream, TableRow};
use crate::error::{OrCorrupt, Result};
use crate::format::ids::TypeId;
use crate::kv::Bytes;
use crate::kv::tuple::Unpacker;
use crate::query::plan::{Plan, Span, Target};
use crate::record::wire::Fields;
use crate::store::Reader;
use crate::typed::Loaded;
use crate::typed::page::Stop;

/// A place in a plan.
#[derive(Clone)]
pub(crate) struct Place {
    pub(crate) branch: usize,
    pub(crate) cursor: Cursor,
}

pub(crate) struct Match<'a> {
    pub(crate) target: &'a Target<'a>,
    pub(crate) key: Bytes,
    /// It has at least the fields that the target needs.
    pub(crate) record: Loaded<'a>,
    /// Just past this row.
    pub(crate) place: Place,
}

pub(crate) struct Matches<'a> {
    reader: &'a Reader<'a>,
    plan: &'a Plan<'a>,
    context: Context<'a>,
    /// Everything before it is either returned or in `ready`.
    pub(crate) frontier: Place,
    stream: Option<Stream<'a>>,
    ready: VecDeque<Match<'a>>,
    has_advanced: bool,
    rejected: usize,
    /// If the branch can meet a record several times: its spans.
    repeating: Option<Vec<Span>>,
    /// The first entry of records with long lists, by owner, so that the others cost no loading.
    first_entries: HashMap<Bytes, Vec<u8>>,
}

/// An entry whose record is yet to be tested.
struct Candidate<'a> {
    entry: TableRow<'a>,
    target: &'a Target<'a>,
    /// The length of the index's own columns in the entry's key.
    own_len: usize,
    key: Bytes,
}

impl<'a> Matches<'a> {
    pub(crate) fn new(
        reader: &'a Reader<'a>,
        plan: &'a Plan<'a>,
        context: Context<'a>,
        frontier: Place,
    ) -> Self {
        let (ready, first_entries) = Default::default();
        Self {
            reader,
            plan,
            context,
            frontier,
            stream: None,
            ready,
            has_advanced: false,
            rejected: 0,
            repeating: None,
            first_entries,
        }
    }

    /// Returns the next match, or why there is none. `wanted` is how many more will probably be taken.
    pub(crate) fn next(&mut self, wanted: usize) -> Result<Result<Match<'a>, Stop>> {
        loop {
            if let Some(found) = self.ready.pop_front() {
                return Ok(Ok(found));
            }
            if self.frontier.branch >= self.plan.branches.len() {
                return Ok(Err(Stop::End));
            }
            if let Some(stop) = self.out_of_budget() {
                return Ok(Err(stop));
            }
            self.fill(wanted.max(self.rejected))?;
        }
    }

    fn out_of_budget(&self) -> Option<Stop> {
        self.context.meter.exhausted().filter(|_| self.has_advanced)
    }

    /// Reads a batch of entries, loads their records in one request, and tests them.
    fn fill(&mut self, wanted: usize) -> Result<()> {
        let branch = &self.plan.branches[self.frontier.branch];
        let mut stream = self.stream.take().unwrap_or_else(|| {
            self.repeating =
                branch.source.seek().filter(|seek| seek.repeats_records()).map(|seek| seek.spans());
            self.first_entries.clear();
            let mut stream = Stream::open(&branch.source, self.context, wanted);
            if self.context.tx.is_remote() {
                stream.prefetch(&self.frontier.cursor);
            }
            stream
        });

        // Read entries.
        let room = self.context.meter.records_to_load(wanted);
        let mut batch = Vec::with_capacity(room);
        let mut has_ended = false;
        while batch.len() < room && !has_ended && self.out_of_budget().is_none() {
            match stream.probe(&self.frontier.cursor)? {
                Probe::Found(entry) => {
                    self.frontier.cursor =
                        Cursor { is_past: true, ..entry.cursor(self.plan.reverse) };
                    batch.extend(self.candidate(entry, &branch.targets)?);
                }
                Probe::NoneBefore(cursor) => self.frontier.cursor = cursor,
                Probe::End => has_ended = true,
            }
            self.has_advanced = true;
        }

        // Load the records that the entries don't tell.
        let unloaded = batch.iter().filter(|candidate| candidate.needs_loading());
        let mut loaded = self
            .reader
            .fetch_indexed(unloaded.map(|one| (one.target.wanted.record_type, &*one.key)))?
            .into_iter();

        // Test them.
        for candidate in batch {
            let record = if candidate.needs_loading() {
                loaded.next().or_corrupt("an index")?
            } else {
                candidate.record_in_entry()?
            };
            self.context.meter.loaded(if candidate.needs_loading() {
                record.body.len()
            } else {
                0
            });
            if self.passes(&candidate, &record)? {
                let cursor = Cursor { is_past: true, ..candidate.entry.cursor(self.plan.reverse) };
                let place = Place { branch: self.frontier.branch, cursor };
                self.ready.push_back(Match {
                    target: candidate.target,
                    key: candidate.key,
                    record,
                    place,
                });
            } else {
                self.rejected += 1;
            }
        }
        if has_ended {
            self.frontier =
                Place { branch: self.frontier.branch + 1, cursor: Cursor::start(self.plan.reverse) }
        } else {
            self.stream = Some(stream)
        }
        Ok(())
    }

    /// Returns `None` for an entry of another type, or one that is known to be a repeat.
    fn candidate(
        &self,
        entry: TableRow<'a>,
        targets: &'a [Target<'a>],
    ) -> Result<Option<Candidate<'a>>> {
        let own_len = entry.table.measure(&entry.key)?.len;
        let (columns, owner) = entry.key.split_at(own_len);
        if self.first_entries.get(owner).is_some_and(|first| first != columns) {
            return Ok(None);
        }
        let mut owner = Unpacker::new(owner);
        let type_id: Option<TypeId> =
            entry.table.is_shared().then(|| owner.read()).transpose().or_corrupt("an index")?;
        let target = targets
            .iter()
            .find(|target| type_id.is_none_or(|id| id == target.wanted.record_type.id));
        let key = entry.key.tail(entry.key.len() - owner.rest().len());
        let candidate = target.map(|target| Candidate { entry, target, own_len, key });
        self.context
            .meter
            .spend(candidate.as_ref().is_some_and(Candidate::needs_loading).into(), 0);
        Ok(candidate)
    }

    fn passes(&mut self, candidate: &Candidate<'a>, record: &Loaded<'_>) -> Result<bool> {
        let residual = &candidate.target.residual;
        if residual.is_true() && self.repeating.is_none() {
            return Ok(true);
        }
        let fields = Fields::parse(&record.body)?;
        Ok(self.is_first_entry(candidate, &fields)? && residual.holds(&fields, record.version())?)
    }

    /// A record with several entries in the spans counts at the first of them. That needs no memory
    /// of earlier pages, since the record itself tells which that is.
    fn is_first_entry(&mut self, candidate: &Candidate<'a>, record: &Fields<'_>) -> Result<bool> {
        let (Some(spans), Some(name)) = (&self.repeating, candidate.entry.table.name()) else {
            return Ok(true);
        };
        let (columns, owner) = candidate.entry.key.split_at(candidate.own_len);
        let entries =
            candidate.target.wanted.record_type.index_named(name)?.entries(Some(record))?;
        let is_read = |columns: &&[u8]| {
            let key = [columns, owner].concat();
            spans
                .get(spans.partition_point(|span| span.end <= key))
                .is_some_and(|span| span.start <= key)
        };
        let first = entries.iter().map(|entry| entry.columns().0).find(is_read).unwrap_or_default();
        if entries.len() > 32 && self.first_entries.len() < 10_000 {
            self.first_entries.insert(owner.into(), first.to_vec());
        }
        Ok(first == columns)
    }
}

impl<'a> Candidate<'a> {
    fn stored_record(&self) -> Option<&Bytes> {
        self.entry.value.as_ref().filter(|_| self.entry.table.index.is_none())
    }

    fn needs_loading(&self) -> bool {
        !self.target.is_covered && self.stored_record().is_none()
    }

    fn record_in_entry(&self) -> Result<Loaded<'a>> {
        let wanted = &self.target.wanted;
        if let Some(stored) = self.stored_record() {
            return Loaded::open(wanted.record_type, stored);
        }
        let needs_no_fields = wanted.output.as_ref().is_some_and(|output| output.is_empty())
            && self.target.residual.is_true()
            && wanted.order.is_empty();
        let covered = self.entry.value.as_deref().unwrap_or_default();
        let mut body = Vec::new();
        if !needs_no_fields {
            let key = [&self.entry.key[..self.own_len], &self.key];
            self.entry.table.recipe(None).restore(&key, covered, &mut body)?;
        }
        Loaded::new(wanted.record_type, None, body.into())
    }
}
