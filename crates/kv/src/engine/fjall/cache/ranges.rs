//! Ranges of keys with all their rows, so that a scan meets no tombstone and no past version.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::{Mutex, RwLock};

use super::rows::PackedRows;
use crate::engine::fjall::history::History;
use crate::engine::{Batch, Row};
use crate::{Bytes, KeyRange};

/// Longer scans are of whole stores, and would only push out what is read again.
const LONGEST_SCAN: usize = 256;
const HEAVIEST_SCAN: usize = 256 << 10;

/// A run of several rows is halved past this size, and neighbours are joined up to it.
pub(super) const RUN_BYTES: usize = if cfg!(test) { 64 } else { 4096 };

/// A snapshot with more commits after it adds nothing, since each would have to be checked.
const MOST_COMMITS_BEHIND: usize = 256;

/// Readers get a turn after so many writes of a batch.
const WRITES_AT_ONCE: usize = 128;

/// What a run takes beyond its keys and rows, in the map and in the allocator.
const RUN_OVERHEAD: usize = 256;

pub(super) struct Ranges {
    state: RwLock<State>,
    /// That of the state, to be read without its lock.
    weight: AtomicUsize,
    heaviest_scan: usize,
    history: Arc<Mutex<History>>,
}

#[derive(Default)]
struct State {
    /// By their start. They don't overlap.
    runs: BTreeMap<Bytes, Run>,
    weight: usize,
    /// Where the search for a run to evict goes on.
    hand: Bytes,
}

struct Run {
    end: Bytes,
    rows: PackedRows,
    since: u64,
    /// Whether it has been read since the hand passed it, or since it was cut.
    is_used: AtomicBool,
}

impl Ranges {
    pub(super) fn new(capacity: usize, history: Arc<Mutex<History>>) -> Self {
        let heaviest_scan = HEAVIEST_SCAN.min(capacity / 32);
        Self { state: RwLock::default(), weight: 0.into(), heaviest_scan, history }
    }

    pub(super) fn weight(&self) -> usize {
        self.weight.load(Relaxed)
    }

    /// Returns the first rows of `rest` that are known at `version`, and cuts their part off `rest`.
    pub(super) fn scan(
        &self,
        rest: &mut KeyRange,
        reverse: bool,
        limit: usize,
        version: u64,
    ) -> Vec<Row> {
        let mut rows = Vec::new();
        let state = self.state.read();
        while rows.len() < limit && rows.len() <= LONGEST_SCAN && !rest.is_empty() {
            let run = if reverse { state.below(&rest.end) } else { state.around(&rest.start) };
            let Some((start, run)) = run.filter(|(_, run)| run.since <= version) else { break };
            if !run.is_used.load(Relaxed) {
                run.is_used.store(true, Relaxed);
            }
            run.rows.touch();
            let low = if rest.start <= *start { 0 } else { run.rows.place(&rest.start) };
            let most = if reverse {
                run.rows.len()
            } else {
                run.rows.len().min(low.saturating_add(limit - rows.len()))
            };
            let is_inside = most == low || run.rows.key(most - 1) < &rest.end[..];
            let high = if is_inside { most } else { run.rows.place(&rest.end) };
            let count = (high - low).min(limit - rows.len());
            if reverse {
                rows.extend(run.rows.copy(high - count..high).rev());
                rest.end = start.clone();
            } else {
                rows.extend(run.rows.copy(low..low + count));
                rest.start = run.end.clone();
            }
        }
        rows
    }

    /// Takes the first rows of `range`, as they were read at `version`.
    pub(super) fn offer(&self, mut range: KeyRange, reverse: bool, batch: &Batch, version: u64) {
        if batch.rows.len() > LONGEST_SCAN || batch.bytes() > self.heaviest_scan {
            return;
        }
        match batch.rows.last().filter(|_| !batch.complete) {
            Some((last, _)) if reverse => range.start = last.clone(),
            Some((last, _)) => range.end = Bytes::after(last),
            None => {}
        }
        // A commit is in the history before it is written, and `follow` comes after and needs this lock.
        self.change(|state| {
            if !self.history.lock().has_spared(&range.clone().into(), version, MOST_COMMITS_BEHIND)
            {
                return;
            }
            if reverse {
                state.add(range, batch.rows.iter().rev(), version);
            } else {
                state.add(range, batch.rows.iter(), version);
            }
        });
    }

    pub(super) fn follow(&self, writes: &BTreeMap<Bytes, Option<Bytes>>, version: u64) {
        let mut writes = writes.iter();
        let mut has_runs = true;
        while has_runs && writes.len() > 0 {
            self.change(|state| {
                for (key, value) in writes.by_ref().take(WRITES_AT_ONCE) {
                    match value {
                        Some(value) if value.len() > self.heaviest_scan => state.forget(key),
                        _ => state.write(key, value.as_deref(), version),
                    }
                }
                has_runs = !state.runs.is_empty();
            });
        }
    }

    /// Evicts as a clock does: the hand goes round, and spares once each run that has been read.
    pub(super) fn evict(&self) {
        self.change(|state| {
            let mut round = state.runs.range::<Bytes, _>((Excluded(&state.hand), Unbounded));
            let first = || state.runs.range::<Bytes, _>((Unbounded, Included(&state.hand))).next();
            let Some((start, run)) = round.next().or_else(first) else { return };
            let start = start.clone();
            if !run.is_used.swap(false, Relaxed) {
                state.take(&start);
            }
            state.hand = start;
        });
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.write();
        change(&mut state);
        self.weight.store(state.weight, Relaxed);
    }
}

impl State {
    fn around(&self, key: &Bytes) -> Option<(&Bytes, &Run)> {
        self.runs.range::<Bytes, _>(..=key).next_back().filter(|(_, run)| run.end > *key)
    }

    /// Returns the run that holds the keys just below `key`.
    fn below(&self, key: &Bytes) -> Option<(&Bytes, &Run)> {
        self.runs.range::<Bytes, _>(..key).next_back().filter(|(_, run)| run.end >= *key)
    }

    /// Runs that reach into `range` keep their keys, and those inside it are replaced.
    fn add<'r>(&mut self, mut range: KeyRange, rows: impl Iterator<Item = &'r Row>, since: u64) {
        let lower = self.below(&range.start).map(|(start, run)| (start.clone(), run.end.clone()));
        if let Some((_, end)) = &lower {
            range.start = end.clone();
        }
        if let Some((start, _)) = self.around(&range.end) {
            range.end = start.clone();
        }
        if range.is_empty() {
            return;
        }
        let inside = self.runs.extract_if(range.start.clone()..range.end.clone(), |_, _| true);
        self.weight -= inside.map(|(start, run)| run.weight(&start)).sum::<usize>();

        // The ends are copied, since they could be parts of larger buffers.
        let mut start = Bytes::from(&range.start[..]);
        let mut run = Run::new(range.end[..].into(), PackedRows::default(), since);
        for (key, value) in rows.filter(|(key, _)| range.contains(key)) {
            run.rows.push(key, value);
        }
        if let Some(upper) = self.take_if_small(&run.end, &run) {
            run.append(upper);
        }
        if let Some((lower_start, _)) = lower
            && let Some(mut lower) = self.take_if_small(&lower_start, &run)
        {
            lower.append(run);
            start = lower_start;
            run = lower;
        }
        self.put(start, run);
    }

    fn write(&mut self, key: &Bytes, value: Option<&[u8]>, version: u64) {
        let run = self.runs.range_mut::<Bytes, _>(..=key).next_back();
        let Some((start, run)) = run.filter(|(_, run)| run.end > *key) else { return };
        self.weight -= run.weight(start);
        run.rows.write(key, value);
        run.since = version;
        self.weight += run.weight(start);
        if run.is_too_large() {
            // What is only written, such as the end of a log, is dropped.
            let start = start.clone();
            if let Some(run) = self.take(&start).filter(|run| run.is_used.swap(false, Relaxed)) {
                self.put(start, run);
            }
        }
    }

    fn forget(&mut self, key: &Bytes) {
        if let Some(start) = self.around(key).map(|(start, _)| start.clone()) {
            self.take(&start);
        }
    }

    fn put(&mut self, start: Bytes, mut run: Run) {
        while run.is_too_large() {
            let rows = run.rows.split_off(run.rows.len() / 2);
            let middle = Bytes::from(rows.key(0));
            let end = std::mem::replace(&mut run.end, middle.clone());
            self.put(middle, Run::new(end, rows, run.since));
        }
        run.rows.shrink_to_fit();
        self.weight += run.weight(&start);
        self.runs.insert(start, run);
    }

    fn take(&mut self, start: &Bytes) -> Option<Run> {
        self.runs.remove(start).inspect(|run| self.weight -= run.weight(start))
    }

    fn take_if_small(&mut self, start: &Bytes, neighbour: &Run) -> Option<Run> {
        self.runs.get(start).filter(|run| run.rows.size() + neighbour.rows.size() <= RUN_BYTES)?;
        self.take(start)
    }
}

impl Run {
    fn new(end: Bytes, rows: PackedRows, since: u64) -> Self {
        Self { end, rows, since, is_used: AtomicBool::new(false) }
    }

    fn weight(&self, start: &[u8]) -> usize {
        RUN_OVERHEAD + start.len() + self.end.len() + self.rows.allocated()
    }

    fn is_too_large(&self) -> bool {
        self.rows.size() > RUN_BYTES && self.rows.len() > 1
    }

    fn append(&mut self, mut upper: Self) {
        self.rows.append(&mut upper.rows);
        self.end = upper.end;
        self.since = self.since.max(upper.since);
        *self.is_used.get_mut() |= upper.is_used.into_inner();
    }
}
