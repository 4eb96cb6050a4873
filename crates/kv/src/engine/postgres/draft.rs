//! Turns a commit's mutations into statements.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::connect::transfer_time;
use super::head::next_version;
use super::history::{self, Heads};
use super::link::{Call, call};
use super::partition;
use super::scan::{self, stored_key};
use super::session::Session;
use super::tables::{ABANDONED, Sql};
use crate::conflict::{KeySet, Span};
use crate::engine::CommitRequest;
use crate::engine::resolve::{Latest, resolve};
use crate::{Bytes, KeyRange, Result};

/// A statement takes no more rows once it has this many bytes. Until the last of them has arrived,
/// the server thinks that its client is idle.
const STATEMENT_BYTES: usize = 1 << 20;

/// A key, and its value unless it is removed.
type Write = (Bytes, Option<Bytes>);

/// The writes of one try, ready to be sent under the locks.
pub(super) struct Draft {
    pub(super) version: u64,
    /// Tells this try from any other that chooses the same version.
    pub(super) attempt: i64,
    /// A partition that it writes, if there is one.
    pub(super) witness: Option<Bytes>,
    advances: Vec<Advance>,
    rows: Vec<RowChanges>,
}

/// What happens to the head and the history of one partition.
struct Advance {
    partition: Vec<u8>,
    previous: i64,
    gaps: Option<Vec<u8>>,
    spans: Vec<u8>,
}

/// As many writes of one partition as a statement has room for.
#[derive(Default)]
struct RowChanges {
    partition: Vec<u8>,
    removed: Vec<Vec<u8>>,
    keys: Vec<Vec<u8>>,
    tails: Vec<Option<Vec<u8>>>,
    values: Vec<Vec<u8>>,
    bytes: usize,
}

/// Statements that end in a commit.
pub(super) struct Script {
    pub(super) calls: Vec<Call>,
    /// Which of them answers whether anything is written.
    pub(super) verdict: usize,
}

impl Draft {
    pub(super) fn new(
        session: &mut Session,
        request: CommitRequest,
        heads: &Heads,
    ) -> Result<Self> {
        let version = next_version(heads.values());
        let attempt = fastrand::Rng::new().i64(..);
        let resolved = resolve(request, version, &Current(RefCell::new(session)))?;
        let mut written = by_partition(resolved.written, heads);
        let witness = written.keys().next().cloned();

        let advances = heads.iter().filter_map(|(name, head)| {
            Some(Advance {
                spans: history::encode(KeySet::new(written.remove(name)?)),
                partition: name.to_vec(),
                previous: head.version.cast_signed(),
                gaps: head.gaps_after(version),
            })
        });
        let advances = advances.collect();
        let mut rows = Vec::new();
        let writes = Vec::from_iter(BTreeMap::from_iter(resolved.writes));
        for mut rest in writes.chunk_by(|(a, _), (b, _)| partition::of(a) == partition::of(b)) {
            while !rest.is_empty() {
                rows.push(RowChanges::take_from(&mut rest));
            }
        }
        Ok(Self { version, attempt, witness, advances, rows })
    }

    /// Returns the size of each statement.
    pub(super) fn sizes(&self) -> impl Iterator<Item = usize> {
        let spans = self.advances.iter().map(|advance| advance.spans.len());
        spans.chain(self.rows.iter().map(|rows| rows.bytes))
    }

    /// Takes its writes, to follow `opening` on condition that the heads are as `expected`.
    pub(super) fn script(&mut self, opening: Vec<Call>, expected: &Heads) -> Script {
        let version = self.version.cast_signed();
        let verdict = opening.len();
        let mut calls = opening;
        calls.push(verify(expected, self.sizes().max().unwrap_or(0)));
        for Advance { partition, previous, gaps, spans } in self.advances.drain(..) {
            calls.push(call!(Sql::Advance, partition.clone(), version, gaps));
            calls.push(call!(Sql::Record, partition, version, previous, self.attempt, spans));
        }
        for RowChanges { partition, removed, keys, tails, values, .. } in self.rows.drain(..) {
            if !removed.is_empty() {
                calls.push(call!(Sql::Delete, partition.clone(), removed));
            }
            if !keys.is_empty() {
                calls.push(call!(Sql::Put, partition, keys, tails, values));
            }
        }
        calls.push(call!(Sql::Commit));
        Script { calls, verdict }
    }

    /// Takes its writes as one statement, if they are few and only one head is `expected`.
    pub(super) fn lone_script(&mut self, expected: &Heads) -> Option<Script> {
        let (_, head) =
            expected.first_key_value().filter(|_| expected.len() == 1 && self.rows.len() <= 1)?;
        let Advance { partition, previous, gaps, spans } = self.advances.pop()?;
        let RowChanges { removed, keys, tails, values, .. } = self.rows.pop().unwrap_or_default();
        let version = self.version.cast_signed();
        let commit = call!(
            Sql::CommitAlone,
            partition,
            version,
            gaps,
            previous,
            head.broken_seal,
            self.attempt,
            spans,
            removed,
            keys,
            tails,
            values
        );
        Some(Script { calls: vec![call!(Sql::Rollback), commit], verdict: 1 })
    }
}

impl RowChanges {
    /// Takes from the front of one partition's writes.
    fn take_from(writes: &mut &[Write]) -> Self {
        let mut rows = Self { partition: partition::of(&writes[0].0).to_vec(), ..Self::default() };
        while rows.bytes < STATEMENT_BYTES
            && let Some((key, value)) = writes.split_off_first()
        {
            rows.bytes += key.len();
            let Some(value) = value else {
                rows.removed.push(stored_key(key));
                continue;
            };
            rows.bytes += value.len();
            rows.keys.push(stored_key(key));
            rows.tails.push(scan::tail(key).map(<[u8]>::to_vec));
            rows.values.push(value.to_vec());
        }
        rows
    }
}

/// Returns the call that lets a draft's calls write, if the heads are as `expected`.
pub(super) fn verify(expected: &Heads, largest_call: usize) -> Call {
    let names = Vec::from_iter(expected.keys().map(|name| name.to_vec()));
    let versions = Vec::from_iter(expected.values().map(|head| head.version.cast_signed()));
    let seals = Vec::from_iter(expected.values().map(|head| head.broken_seal));
    let idle_limit = ABANDONED + transfer_time(largest_call as u64);
    call!(Sql::Verify, names, versions, seals, idle_limit.as_millis() as i64)
}

fn by_partition(written: KeySet, heads: &Heads) -> BTreeMap<Bytes, Vec<Span>> {
    let mut spans = BTreeMap::<Bytes, Vec<Span>>::new();
    for span in written.into_spans() {
        if let Some(name) = partition::holding(&span) {
            spans.entry(name).or_default().push(span);
            continue;
        }
        let covered =
            heads.range(partition::of(&span.start)..span.range().end).map(|(name, _)| name);
        for name in covered.cloned().chain([partition::registry()]) {
            spans.entry(name).or_default().push(span.clone());
        }
    }
    spans
}

/// The locked partitions, or a snapshot that the locks will prove to be the same.
struct Current<'s>(RefCell<&'s mut Session>);

impl Latest for Current<'_> {
    fn get(&self, key: &Bytes) -> Result<Option<Bytes>> {
        Ok(self.0.borrow_mut().get_many(&[key])?.pop().flatten())
    }

    fn keys(&self, range: &KeyRange, limit: usize) -> Result<Vec<Bytes>> {
        let mut rest = range.clone();
        let mut keys = Vec::new();
        while keys.len() <= limit {
            let batch = scan::scan(&mut self.0.borrow_mut(), rest.clone(), false, 4096)?;
            keys.extend(batch.rows.into_iter().map(|(key, _)| key));
            let Some(last) = keys.last().filter(|_| !batch.complete) else { break };
            rest.start = Bytes::after(last);
        }
        Ok(keys)
    }
}
