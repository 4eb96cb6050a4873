//! Idempotency keys, which let a transaction be sent again when its outcome is unknown.
//!
//! | Key | Value |
//! |---|---|
//! | `0xFF, "once", day, idempotency key` | the version of the commit that used it |
//!
//! The entry is an ordinary write of its transaction, made after an ordinary read that found none.
//! So it exists exactly if the transaction committed, and of two that race, one conflicts.
//!
//! A lookup covers yesterday, today and, for clocks that disagree, tomorrow. Each transaction that
//! adds an entry removes several from earlier days, which bounds the storage without a thread.

use std::time::SystemTime;

use parking_lot::Mutex;

use super::Transaction;
use crate::conflict::Span;
use crate::engine::StampAt;
use crate::{Bytes, Error, ErrorKind, KeyRange, Result, limits};

const SECONDS_A_DAY: u64 = 24 * 60 * 60;
const SWEPT_AT_ONCE: usize = 16;

/// What a transaction's idempotency key turned out to be.
#[derive(Clone, Copy)]
pub(super) enum Claim {
    New,
    UsedBy(u64),
}

/// The expired entries that no transaction has been given to remove yet.
///
/// Starting each sweep from the first entry would walk the tombstones of all earlier sweeps. Those
/// that were given to a transaction that then failed are found again the next day.
#[derive(Default)]
pub(crate) struct Sweep(Mutex<Option<KeyRange>>);

impl Transaction {
    /// Lets only one transaction with this `key` commit, so that it is safe to run again after
    /// [`OutcomeUnknown`](ErrorKind::OutcomeUnknown), a crash or a cancellation.
    ///
    /// If one already has, this returns its version. The present transaction then writes nothing,
    /// whatever it is told to, and its commit returns that version.
    ///
    /// Keys are shared by the whole database, and remembered for at least 24 hours.
    ///
    /// ```
    /// # use lodger_kv::Atomic;
    /// # let db = lodger_kv::Database::temporary()?;
    /// for _ in 0..2 {
    ///     db.transact(|tx| {
    ///         tx.set_idempotency_key("payment 7d1f")?;
    ///         tx.atomic(b"balance", Atomic::Add(5))
    ///     })?;
    /// }
    /// assert_eq!(db.read(|tx| tx.get(b"balance"))?, Some((&5i64.to_le_bytes()).into()));
    /// # Ok::<(), lodger_kv::Error>(())
    /// ```
    pub fn set_idempotency_key(&mut self, key: impl AsRef<[u8]>) -> Result<Option<u64>> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.claim_on((now.as_secs() / SECONDS_A_DAY).cast_signed(), key.as_ref())
    }

    fn claim_on(&mut self, today: i64, key: &[u8]) -> Result<Option<u64>> {
        limits::check_size("key for idempotency", key.len(), limits::IDEMPOTENCY_KEY_BYTES)?;
        if self.claim.is_some() {
            return Err(Error::invalid("a transaction can have only one idempotency key"));
        }
        let entries = [today - 1, today, today + 1].map(|day| entry(day, key));
        let keys = entries.each_ref().map(Bytes::as_ref);
        let found = self.lease.with(|snapshot| snapshot.get_many(&keys))?;
        self.count_read(keys.len(), keys.iter().map(|key| key.len()).sum());

        if let Some(stored) = found.into_iter().flatten().next() {
            let version = (*stored).try_into().map(u64::from_be_bytes).map_err(|error| {
                Error::caused_by(ErrorKind::Corrupt, "an idempotency entry is damaged", error)
            })?;
            self.claim = Some(Claim::UsedBy(version));
            return Ok(Some(version));
        }
        self.sweep_before(today - 1)?;
        self.buffer.set(&entries[1], &[0; 8], Some(StampAt::Value(0)));
        entries.into_iter().for_each(|entry| self.depend_on(Span::key(entry)));
        self.claim = Some(Claim::New);
        Ok(None)
    }

    fn sweep_before(&mut self, day: i64) -> Result<()> {
        let end = entry(day, b"");
        let mut sweep = self.db.sweep.0.lock();
        let left = match &mut *sweep {
            Some(left) if left.end == end => left,
            stale => stale.insert(KeyRange { start: limits::system_key("once"), end }),
        };
        if left.is_empty() {
            return Ok(());
        }
        let batch = self.lease.with(|snapshot| snapshot.scan(left, false, SWEPT_AT_ONCE))?;
        left.start = match batch.rows.last().filter(|_| !batch.complete) {
            Some((last, _)) => Bytes::after(last),
            None => left.end.clone(),
        };
        self.count_read(batch.rows.len(), batch.bytes());
        batch.rows.iter().for_each(|(key, _)| self.buffer.clear(key));
        Ok(())
    }
}

fn entry(day: i64, key: &[u8]) -> Bytes {
    limits::system_key(("once", day, key))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Database;

    fn is_new(db: &Database, day: i64, key: u32) -> bool {
        db.transact(|tx| tx.claim_on(day, &key.to_be_bytes())).unwrap().is_none()
    }

    #[test]
    fn a_key_is_remembered_across_midnight_in_both_directions() {
        let db = Database::temporary().unwrap();
        assert!(is_new(&db, 100, 1));
        assert!(is_new(&db, 101, 2));
        assert!(!is_new(&db, 101, 1));
        assert!(!is_new(&db, 99, 1));
        assert!(is_new(&db, 102, 1));
    }

    #[test]
    fn storage_holds_only_the_last_two_days() {
        let db = Database::temporary().unwrap();
        for key in 0..1000 {
            assert!(is_new(&db, i64::from(key / 100), key));
        }
        let all = KeyRange { start: entry(0, b""), end: entry(1000, b"") };
        let stored =
            db.0.engine
                .snapshot(crate::engine::Purpose::Handle)
                .unwrap()
                .scan(&all, false, usize::MAX)
                .unwrap();
        assert_eq!(stored.rows.len(), 200);
    }
}
