//! One transaction on the server, in as few round trips as its reads allow.
//!
//! Nothing is sent until an answer is needed. The [lookahead](crate::engine::lookahead) goes along then,
//! as do `BEGIN` and the heads of the partitions that a commit will need.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::take;
use std::sync::Arc;

use tokio_postgres::Row;

use super::head::Head;
use super::link::{Call, Fault, call, column};
use super::partition;
use super::scan;
use super::server::{PooledLink, Server};
use super::tables::Sql;
use crate::engine::lookahead::{Lookahead, Wanted};
use crate::engine::{Hint, Purpose, ScanRequest};
use crate::{Bytes, Error, ErrorKind, Result};

pub(super) struct Session {
    pub(super) server: Arc<Server>,
    purpose: Purpose,
    may_commit: bool,
    /// Whether a lone statement, which is its own snapshot, may go without a transaction.
    is_brief: bool,
    state: State,
    ahead: Lookahead<Vec<Row>>,
    wanted_heads: BTreeSet<Bytes>,
    heads: HashMap<Bytes, Head>,
}

#[allow(clippy::large_enum_variant, reason = "it is open for most of its life")]
enum State {
    Unbegun,
    Open(PooledLink),
    /// It was brief, and its snapshot is gone.
    Passed,
    /// With the error for any further call, and whether another attempt might succeed.
    Ended(Error, bool),
}

impl Session {
    pub(super) fn new(server: Arc<Server>, purpose: Purpose) -> Self {
        Self {
            server,
            purpose,
            may_commit: !matches!(purpose, Purpose::Read | Purpose::LongRead),
            is_brief: false,
            state: State::Unbegun,
            ahead: Lookahead::new(),
            wanted_heads: BTreeSet::new(),
            heads: HashMap::new(),
        }
    }

    pub(super) fn hint(&mut self, hint: Hint) {
        match hint {
            Hint::OnlyReads { is_brief } => {
                self.may_commit = false;
                self.is_brief = is_brief && self.purpose == Purpose::FirstAttempt;
            }
            Hint::Key(key) => _ = self.want_key(&key),
            Hint::Scan(request) => _ = self.want_scan(&request),
            Hint::Reserved(..) => {}
        }
    }

    /// Returns whether it will check that `key` holds `value`, with the next round trip.
    pub(super) fn assume(&mut self, key: &[u8], value: &[u8]) -> bool {
        let defers = self.purpose == Purpose::FirstAttempt && self.ahead.assume(key, value);
        if defers {
            self.touch(key);
        }
        defers
    }

    /// Fails with `Conflict` if the transaction should run again.
    pub(super) fn confirm(&mut self) -> Result<()> {
        if self.ahead.has_assumptions() {
            // Its error is kept in the state.
            drop(self.trip(Vec::new()));
        }
        match &self.state {
            State::Ended(error, true) => {
                Err(Error::caused_by(ErrorKind::Conflict, error.to_string(), error.clone()))
            }
            State::Ended(error, false) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    pub(super) fn get_many(&mut self, keys: &[&[u8]]) -> Result<Vec<Option<Bytes>>> {
        self.ahead.make_room();
        if keys.iter().filter(|key| self.want_key(key)).count() > 0 {
            self.trip(Vec::new())?;
        }
        Ok(self.ahead.values_of(keys))
    }

    pub(super) fn scan(&mut self, request: &ScanRequest) -> Result<Vec<Row>> {
        self.ahead.make_room();
        if self.want_scan(request) {
            self.trip(Vec::new())?;
        }
        Ok(self.ahead.take_rows(request).unwrap_or_default())
    }

    pub(super) fn head(&mut self, partition: Bytes) -> Result<Head> {
        Ok(self.heads([partition])?.into_values().next().unwrap_or_default())
    }

    pub(super) fn heads(
        &mut self,
        partitions: impl IntoIterator<Item = Bytes>,
    ) -> Result<BTreeMap<Bytes, Head>> {
        let partitions = Vec::from_iter(partitions);
        partitions.iter().for_each(|partition| self.want_head(partition.clone()));
        if partitions.iter().any(|partition| self.wanted_heads.contains(partition)) {
            self.trip(Vec::new())?;
        }
        let head = |partition: &Bytes| self.heads.get(partition).cloned().unwrap_or_default();
        Ok(partitions.iter().map(|partition| (partition.clone(), head(partition))).collect())
    }

    /// Sends `calls` and all that is wanted, and returns the answers to `calls`.
    pub(super) fn trip(&mut self, mut calls: Vec<Call>) -> Result<Vec<Vec<Row>>> {
        let Wanted { keys, scans } = self.ahead.take_wanted();
        let heads = take(&mut self.wanted_heads);
        let own = calls.len();
        let by_partition = || keys.chunk_by(|a, b| partition::of(a) == partition::of(b));
        calls.extend(by_partition().map(|keys| {
            let stored = Vec::from_iter(keys.iter().map(|key| scan::stored_key(key)));
            call!(Sql::Get, partition::of(&keys[0]).to_vec(), stored)
        }));
        calls.extend(scans.iter().map(ScanRequest::call));
        if !heads.is_empty() {
            // A commit needs the registry if one of the others turns out not to exist.
            let names = heads.iter().map(|name| name.to_vec()).chain([Vec::new()]);
            calls.push(call!(Sql::Heads, Vec::from_iter(names)));
        }

        let mut answers = self.exchange(calls)?;
        let mut rest = answers.split_off(own).into_iter();
        for (keys, rows) in by_partition().zip(&mut rest) {
            self.keep_values(keys, &rows)?;
        }
        for (request, rows) in scans.into_iter().zip(&mut rest) {
            self.ahead.keep_rows(request, rows);
        }
        self.heads.extend(heads.into_iter().map(|name| (name, Head::default())));
        for row in rest.flatten() {
            let (name, head) = Head::decode(&row)?;
            self.heads.insert(name, head);
        }
        self.ahead.check_assumptions().map_err(|error| self.end(error, true))?;
        Ok(answers)
    }

    /// Forgets the snapshot's answers, for a transaction that is about to replace it.
    pub(super) fn forget(&mut self) {
        self.ahead = Lookahead::new();
        self.wanted_heads.clear();
        self.heads.clear();
    }

    /// Sends calls that end in a commit. The caller must then begin anew, or [close](Self::close).
    pub(super) fn finish(&mut self, calls: &[Call]) -> Result<Vec<Vec<Row>>, Fault> {
        let State::Open(pooled) = &self.state else { return Err(Fault::Refused(over())) };
        self.server.exchange(pooled, calls)
    }

    pub(super) fn is_pooled(&self) -> bool {
        matches!(&self.state, State::Open(pooled) if pooled.link.connection.is_pooled)
    }

    /// Gives back a connection that is in no transaction.
    pub(super) fn close(&mut self) {
        self.state = State::Ended(over(), false);
    }

    fn exchange(&mut self, mut calls: Vec<Call>) -> Result<Vec<Vec<Row>>> {
        match &self.state {
            State::Ended(error, _) => Err(error.clone()),
            State::Passed => {
                Err(self.end(Error::new(ErrorKind::Conflict, "one request was not enough"), true))
            }
            State::Unbegun if self.is_brief && calls.len() == 1 => {
                let (_, answers) =
                    self.server.reach(false, &calls).map_err(|error| self.end(error, false))?;
                self.state = State::Passed;
                Ok(answers)
            }
            State::Unbegun => {
                calls.insert(0, call!(Sql::BeginSnapshot));
                let reached = self.server.reach(self.purpose == Purpose::Urgent, &calls);
                let (pooled, mut answers) = reached.map_err(|error| self.end(error, false))?;
                self.state = State::Open(pooled);
                answers.remove(0);
                Ok(answers)
            }
            State::Open(pooled) => self.server.exchange(pooled, &calls).map_err(|fault| {
                let may_pass = matches!(fault, Fault::Overtaken | Fault::Lost(_));
                self.end(fault.into(), may_pass)
            }),
        }
    }

    fn end(&mut self, error: Error, may_pass: bool) -> Error {
        if let State::Open(pooled) = &self.state {
            pooled.link.post(Sql::Rollback);
        }
        self.forget();
        self.state = State::Ended(error.clone(), may_pass);
        error
    }

    fn keep_values(&mut self, keys: &[Bytes], rows: &[Row]) -> Result<()> {
        let found = rows.iter().map(|row| Ok((column(row, 0)?, column(row, 1)?)));
        let found: HashMap<&[u8], &[u8]> = found.collect::<Result<_>>()?;
        for key in keys {
            let value = found.get(&*scan::stored_key(key)).copied();
            self.ahead.keep_value(key.clone(), value.map(Bytes::from));
        }
        Ok(())
    }

    fn want_key(&mut self, key: &[u8]) -> bool {
        let is_unknown = self.ahead.want_key(key);
        if is_unknown {
            self.touch(key);
        }
        is_unknown
    }

    fn want_scan(&mut self, request: &ScanRequest) -> bool {
        self.touch(&request.range.start);
        self.ahead.want_scan(request)
    }

    /// A transaction that may commit will need the head of each partition that it reads.
    fn touch(&mut self, key: &[u8]) {
        if self.may_commit {
            self.want_head(partition::of(key));
        }
    }

    pub(super) fn want_head(&mut self, partition: Bytes) {
        if !self.heads.contains_key(&partition) {
            self.wanted_heads.insert(partition);
        }
    }
}

fn over() -> Error {
    Error::invalid("the transaction is over")
}

impl Drop for Session {
    /// Nobody waits for the answer: the connection's next statements queue up behind it.
    fn drop(&mut self) {
        if let State::Open(pooled) = &self.state {
            pooled.link.post(Sql::Rollback);
        }
    }
}
