//! The end of a transaction: handing it to the engine.

use std::mem::take;
use std::time::Duration;

use super::{Claim, Transaction};
use crate::conflict::KeySet;
use crate::engine::{CommitRequest, Sharing};
use crate::reservation::Holder;
use crate::{ErrorKind, Receipt, Result};

impl Transaction {
    /// Returns a handle that will hold the version of this transaction's commit.
    pub fn receipt(&mut self) -> Receipt {
        self.receipt.get_or_insert_with(Receipt::blank).clone()
    }

    /// Commits, and returns the version that the transaction's stamps now hold.
    ///
    /// A transaction that wrote nothing has no version, and never conflicts.
    pub fn commit(mut self) -> Result<Option<u64>> {
        let version = match self.claim {
            Some(Claim::UsedBy(version)) => version,
            _ if self.buffer.is_empty() && self.write_conflicts.is_empty() => {
                return self.hook.iter().try_for_each(|hook| hook.after_nothing()).map(|()| None);
            }
            _ => match self.hook.clone() {
                Some(hook) if hook.before_commit(&mut self)? => self
                    .submit()
                    .and_then(|version| hook.after_commit(version).map(|()| version))?,
                _ => self.submit()?,
            },
        };
        if let Some(receipt) = &self.receipt {
            receipt.fill(version);
        }
        Ok(Some(version))
    }

    pub(crate) fn age(&self) -> Duration {
        self.lease.age()
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.lease.time_left()
    }

    pub(crate) fn sharing(&self) -> Sharing {
        self.db.engine.sharing()
    }

    pub(crate) fn read_so_far(&self) -> KeySet {
        KeySet::new(self.reads.iter().flat_map(|reads| reads.borrow().spans().to_vec()).collect())
    }

    fn submit(&mut self) -> Result<u64> {
        let db = &self.db;
        db.options.check_writable()?;
        let usage = self.usage();
        let span = tracing::debug_span!(
            "commit",
            keys_read = usage.keys_read,
            keys_written = usage.keys_written,
            bytes_written = usage.bytes_written,
            version = tracing::field::Empty,
        )
        .entered();

        let snapshot = self.lease.redeem()?;
        let (cleared, mutations) = take(&mut self.buffer).into_parts();
        let request = CommitRequest {
            reads: KeySet::new(self.reads.take().unwrap_or_default().into_inner().into_spans()),
            write_conflicts: take(&mut self.write_conflicts).into_spans(),
            cleared,
            mutations,
            ceilings: take(&mut self.ceilings).into_values().collect(),
            durability: self.durability,
        };
        db.reservations.admit(Holder::this_thread, || request.writes());
        #[cfg(feature = "tokio")]
        crate::unblock::check_awaited()?;

        let version = db.engine.commit(&*snapshot, request).inspect_err(|error| {
            if error.kind() == ErrorKind::Conflict {
                db.meter.count_conflict();
            }
        })?;
        db.meter.count_commit(usage);
        span.record("version", version);
        Ok(version)
    }
}
