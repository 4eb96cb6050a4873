//! How a guest learns whether a commit has happened, when the owner hangs up before it answers.
//!
//! | Key | Value |
//! |---|---|
//! | `0xFF, "guest", day, slot` | the commit's version, and its random id |
//!
//! Each commit of a guest writes such a row, so it is there exactly if the commit happened. An owner that
//! has hung up on a commit begins no more snapshots before that commit has ended. So whoever answers
//! next knows for good.
//!
//! A slot serves one commit at a time, and is used again. A guest's first commit of a day clears the
//! rows of past weeks.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use parking_lot::Mutex;

use super::unique_id;
use crate::engine::{CommitRequest, Mutation, StampAt};
use crate::limits::system_key;
use crate::{Bytes, Error, ErrorKind, KeyRange, Result};

const SECONDS_A_DAY: u64 = 24 * 60 * 60;
const DAYS_KEPT: u64 = 7;

#[derive(Default)]
pub(super) struct Receipts {
    free_slots: Mutex<Vec<u64>>,
    last_sweep: AtomicU64,
}

/// The row that one commit writes.
pub(super) struct Receipt {
    day: u64,
    slot: u64,
    id: [u8; 8],
}

impl Receipts {
    pub(super) fn add_to(&self, request: &mut CommitRequest) -> Receipt {
        self.add_on(today(), request)
    }

    /// Follows a commit whose outcome is known. One that may still happen would overwrite a later receipt.
    pub(super) fn recycle(&self, receipt: &Receipt) {
        self.free_slots.lock().push(receipt.slot);
    }

    fn add_on(&self, day: u64, request: &mut CommitRequest) -> Receipt {
        let slot = self.free_slots.lock().pop().unwrap_or_else(unique_id);
        let receipt = Receipt { day, slot, id: unique_id().to_be_bytes() };
        let key = receipt.key();
        let row = Mutation::Set(Bytes::concat(&[0; 8], &receipt.id), Some(StampAt::Value(0)));
        let place = request.mutations.partition_point(|(other, _)| *other < key);
        request.mutations.insert(place, (key, row));

        // The caller's own clears may need the whole of their limit.
        if request.cleared.is_empty() && self.last_sweep.swap(day, Relaxed) != day {
            let end = system_key(("guest", day.saturating_sub(DAYS_KEPT)));
            request.cleared.push(KeyRange { start: system_key("guest"), end });
        }
        receipt
    }
}

impl Receipt {
    pub(super) fn key(&self) -> Bytes {
        system_key(("guest", self.day, self.slot))
    }

    /// Returns the commit's version, or `None` if it hasn't happened, from what its key has just been found to hold.
    pub(super) fn read(&self, stored: Option<Bytes>) -> Result<Option<u64>> {
        match stored.as_deref().and_then(<[u8]>::split_first_chunk) {
            Some((version, id)) if *id == self.id => Ok(Some(u64::from_be_bytes(*version))),
            _ if today() < self.day + DAYS_KEPT => Ok(None),
            _ => {
                Err(Error::new(ErrorKind::Expired, "this process was stopped for too long to tell"))
            }
        }
    }
}

fn today() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / SECONDS_A_DAY
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Database;
    use crate::conflict::KeySet;
    use crate::engine::Purpose;

    #[test]
    fn a_receipt_names_its_own_commit_and_old_ones_go() {
        let db = Database::temporary().unwrap();
        let latest = || db.0.engine.snapshot(Purpose::Read).unwrap();
        let receipts = Receipts::default();
        let commit = |day| {
            let mut request = CommitRequest::touching(KeySet::default(), Vec::new());
            let receipt = receipts.add_on(day, &mut request);
            let version = db.0.engine.commit(&*latest(), request).unwrap();
            receipts.recycle(&receipt);
            (receipt, version)
        };
        let outcome = |receipt: &Receipt| {
            receipt.read(latest().get(&receipt.key()).unwrap()).map_err(|it| it.kind())
        };

        let (old, version) = commit(today() - 30);
        assert_eq!(outcome(&old), Ok(Some(version)));
        let (recent, version) = commit(today());
        let unsent = receipts.add_to(&mut CommitRequest::touching(KeySet::default(), Vec::new()));
        assert_eq!(unsent.slot, recent.slot);
        assert_eq!(
            [&old, &recent, &unsent].map(outcome),
            [Err(ErrorKind::Expired), Ok(Some(version)), Ok(None)]
        );
    }
}
