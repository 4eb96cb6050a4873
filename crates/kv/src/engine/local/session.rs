//! A guest's transaction: a snapshot that the owner holds for one connection.
//!
//! Nothing is sent until an answer is needed, and the [lookahead](crate::engine::lookahead) goes along
//! then. So a load is one round trip and a save is two.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::guest::{Guest, Loan, MOST_TRIES};
use super::messages::{Begin, Call, Found, Keys, Reply, Request};
use super::receipts::Receipt;
use super::socket::Break;
use crate::conflict::KeySet;
use crate::engine::lookahead::{Lookahead, Wanted};
use crate::engine::{Batch, CommitRequest, Hint, Purpose, ScanRequest, Snapshot};
use crate::{Bytes, Error, ErrorKind, KeyRange, Result, Watch};

/// The most keys, and the most scans, in one request.
const READS_AT_ONCE: usize = 4096;

pub(super) struct GuestSnapshot(Mutex<Session>);

struct Session {
    guest: Arc<Guest>,
    purpose: Purpose,
    /// Whether the owner may release the snapshot after the next read.
    is_brief: bool,
    reserves: Option<(KeySet, Duration)>,
    /// `None` until the first answer.
    version: Option<u64>,
    /// The connection for which the owner holds the snapshot, if it does.
    loan: Option<Loan>,
    end: Option<End>,
    ahead: Lookahead<Batch>,
}

/// Why a session can't go on.
struct End {
    error: Error,
    /// Whether another attempt might succeed.
    may_pass: bool,
}

impl GuestSnapshot {
    pub(super) fn take(guest: &Arc<Guest>, purpose: Purpose) -> Result<Self> {
        let mut session = Session::new(guest, purpose);
        if purpose == Purpose::Handle {
            session.version()?;
        }
        Ok(Self(Mutex::new(session)))
    }

    pub(super) fn commit(&self, request: CommitRequest) -> Result<u64> {
        self.0.lock().commit(request)
    }

    pub(super) fn watch(&self, range: KeyRange) -> Result<Watch> {
        let mut session = self.0.lock();
        // This waits for an owner, if there is none at the moment.
        session.version()?;
        let guest = Arc::clone(&session.guest);
        let Some((watch, request)) = guest.watches.add() else { return Ok(Watch::ended(Ok(()))) };
        Ok(match session.call(&Call::Watch(request, range.into())) {
            Ok(true) => watch,
            Ok(false) => Watch::ended(Ok(())),
            Err(_) if session.end.as_ref().is_some_and(|end| end.may_pass) => Watch::ended(Ok(())),
            Err(error) => Watch::ended(Err(error)),
        })
    }
}

impl Snapshot for GuestSnapshot {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.0.lock().get(key)
    }

    fn get_many(&self, keys: &[&[u8]]) -> Result<Vec<Option<Bytes>>> {
        self.0.lock().get_many(keys)
    }

    fn scan(&self, range: &KeyRange, reverse: bool, limit: usize) -> Result<Batch> {
        let request = ScanRequest { range: range.clone(), reverse, limit };
        let mut session = self.0.lock();
        session.ahead.make_room();
        loop {
            if let Some(batch) = session.ahead.take_rows(&request) {
                return Ok(batch);
            }
            session.ahead.want_scan(&request);
            session.fetch()?;
        }
    }

    fn includes(&self, _: &[u8], version: u64) -> Result<bool> {
        self.0.lock().call(&Call::Includes(version))
    }

    fn latest(&self, _: &[u8]) -> Result<u64> {
        self.0.lock().version()
    }

    fn gaps(&self, _: &[u8]) -> Result<Vec<std::ops::Range<u64>>> {
        self.0.lock().call(&Call::Gaps)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn hint(&self, hint: Hint) {
        let mut session = self.0.lock();
        match hint {
            Hint::Key(key) => _ = session.ahead.want_key(&key),
            Hint::Scan(request) => _ = session.ahead.want_scan(&request),
            Hint::Reserved(keys, time) => session.reserves = Some((keys, time)),
            Hint::OnlyReads { is_brief } => {
                session.is_brief = is_brief && session.purpose == Purpose::FirstAttempt
            }
        }
    }

    fn assume(&self, key: &[u8], value: &[u8]) -> bool {
        let mut session = self.0.lock();
        session.purpose == Purpose::FirstAttempt && session.ahead.assume(key, value)
    }

    fn confirm(&self) -> Result<()> {
        let mut session = self.0.lock();
        if session.ahead.has_assumptions() {
            // Its error ends the session.
            drop(session.fetch());
        }
        session.end.as_ref().map_or(Ok(()), |end| Err(end.verdict()))
    }
}

impl Session {
    fn new(guest: &Arc<Guest>, purpose: Purpose) -> Self {
        Self {
            guest: Arc::clone(guest),
            purpose,
            is_brief: false,
            reserves: None,
            version: None,
            loan: None,
            end: None,
            ahead: Lookahead::new(),
        }
    }

    fn version(&mut self) -> Result<u64> {
        loop {
            match self.version {
                Some(version) => return Ok(version),
                None => self.fetch()?,
            }
        }
    }

    fn get(&mut self, key: &[u8]) -> Result<Option<Bytes>> {
        Ok(self.get_many(&[key])?.pop().flatten())
    }

    fn get_many(&mut self, keys: &[&[u8]]) -> Result<Vec<Option<Bytes>>> {
        self.ahead.make_room();
        if keys.iter().filter(|key| self.ahead.want_key(key)).count() > 0 {
            self.fetch()?;
        }
        Ok(self.ahead.values_of(keys))
    }

    /// Gets all that is wanted, and checks what has been assumed.
    fn fetch(&mut self) -> Result<()> {
        let fetched = self.fetch_wanted();
        match self.ahead.check_assumptions() {
            Err(error) if self.end.is_none() => Err(self.end(error, true)),
            _ => fetched,
        }
    }

    fn fetch_wanted(&mut self) -> Result<()> {
        let Wanted { keys, scans } = self.ahead.take_wanted();
        let mut keys = keys.into_iter();
        let mut scans = scans.into_iter();
        loop {
            let is_last = self.is_brief && keys.len().max(scans.len()) <= READS_AT_ONCE;
            let Found { values, batches } = self.call(&Call::Read {
                keys: keys.as_slice().iter().take(READS_AT_ONCE).cloned().collect(),
                scans: scans
                    .as_slice()
                    .iter()
                    .take(READS_AT_ONCE)
                    .map(|it| it.clone().into())
                    .collect(),
                is_last,
            })?;
            for (value, key) in values.into_iter().zip(&mut keys) {
                self.ahead.keep_value(key, value);
            }
            for (batch, request) in batches.into_iter().zip(&mut scans) {
                self.ahead.keep_rows(request, batch);
            }
            if keys.len() + scans.len() == 0 {
                self.loan.take_if(|_| is_last).into_iter().for_each(Loan::give_back);
                return Ok(());
            }
        }
    }

    /// Makes a call that does no harm if it is made twice.
    fn call<T: DeserializeOwned>(&mut self, call: &Call) -> Result<T> {
        for _ in 0..MOST_TRIES {
            match self.send(call)? {
                Ok(outcome) => return outcome,
                Err(Break::HungUp) => {}
                Err(Break::Failed(error)) => return Err(self.end(error, false)),
            }
        }
        Err(self.end(self.guest.keeps_hanging_up(), false))
    }

    fn commit(&mut self, mut request: CommitRequest) -> Result<u64> {
        let receipt = self.guest.receipts.add_to(&mut request);
        let outcome = self.deliver(&Call::Commit(request.into()), &receipt);
        if !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutcomeUnknown) {
            self.guest.receipts.recycle(&receipt);
        }
        outcome.inspect(|_| self.guest.meter.count_group(1))
    }

    fn deliver(&mut self, commit: &Call, receipt: &Receipt) -> Result<u64> {
        for _ in 0..MOST_TRIES {
            let sent =
                self.send(commit).map_err(|error| self.end.as_ref().map_or(error, End::verdict))?;
            match sent {
                Ok(outcome) => {
                    self.loan.take().into_iter().for_each(Loan::give_back);
                    return outcome;
                }
                Err(Break::Failed(error)) => return Err(outcome_unknown(error)),
                Err(Break::HungUp) => {
                    let mut inquiry = Self::new(&self.guest, Purpose::Urgent);
                    let found = inquiry.get(&receipt.key()).and_then(|stored| receipt.read(stored));
                    if let Some(version) = found.map_err(outcome_unknown)? {
                        return Ok(version);
                    }
                }
            }
        }
        Err(self.guest.keeps_hanging_up())
    }

    /// Sends a call once, and has the snapshot taken or resumed if the owner doesn't hold it.
    ///
    /// The outer error ends the session, and means that the call hasn't been made.
    fn send<T: DeserializeOwned>(&mut self, call: &Call) -> Result<Result<Result<T>, Break>> {
        if let Some(end) = &self.end {
            return Err(end.error.clone());
        }
        let (mut loan, begin) = match self.loan.take() {
            Some(loan) => (loan, None),
            None => {
                let loan = self.guest.borrow(self.purpose == Purpose::Urgent);
                (loan.map_err(|error| self.end(error, false))?, Some(self.begin()))
            }
        };
        match loan.exchange(&Request::Call(begin, call), None) {
            Ok(Reply::Answered { version, outcome }) => {
                self.version = Some(version);
                self.loan = Some(loan);
                Ok(Ok(outcome.map_err(Error::from)))
            }
            Ok(Reply::Overtaken) => {
                loan.give_back();
                let message = "the process that had the folder open has gone in the middle of this \
                               transaction; nothing was written, so run it again";
                Err(self.end(Error::new(ErrorKind::Unavailable, message), true))
            }
            Err(broken) => Ok(Err(broken)),
        }
    }

    fn begin(&mut self) -> Begin {
        Begin {
            guest: self.guest.dialer.process,
            max_age: (self.purpose != Purpose::LongRead).then_some(self.guest.max_age),
            resumes: self.version,
            reserves: self.reserves.take().map(|(keys, time)| (Keys::of(keys.into_spans()), time)),
        }
    }

    fn end(&mut self, error: Error, may_pass: bool) -> Error {
        self.release();
        self.ahead = Lookahead::new();
        self.end = Some(End { error: error.clone(), may_pass });
        error
    }

    fn release(&mut self) {
        if let Some(loan) = self.loan.take()
            && loan.connection.stream().post(&Request::<Call>::End).is_ok()
        {
            loan.give_back();
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.release();
    }
}

impl End {
    /// Returns `Conflict` if the transaction should run again.
    fn verdict(&self) -> Error {
        let kind = if self.may_pass { ErrorKind::Conflict } else { self.error.kind() };
        Error::new(kind, self.error.to_string())
    }
}

fn outcome_unknown(cause: Error) -> Error {
    let message = format!("the commit may or may not have happened: {cause}");
    Error::new(ErrorKind::OutcomeUnknown, message)
}
