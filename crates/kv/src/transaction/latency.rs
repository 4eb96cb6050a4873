//! Saving round trips to a server, or to the owner of a folder. None of this changes what a transaction reads or commits.

use super::Transaction;
use super::buffer::Lookup;
use crate::conflict::Span;
use crate::engine::Hint;
use crate::{Result, limits};

impl Transaction {
    /// Returns whether its reads are [round trips](crate::Database::is_remote).
    pub fn is_remote(&self) -> bool {
        self.is_remote
    }

    /// Says that these keys will probably be read, or changed by an atomic operation, so that they
    /// can be fetched with the next request. On the embedded engine the iterator isn't even run.
    pub fn prefetch<K: AsRef<[u8]>>(&self, keys: impl IntoIterator<Item = K>) {
        if self.is_remote() {
            for key in keys.into_iter().filter(|key| limits::check_key(key.as_ref()).is_ok()) {
                self.hint(Hint::Key(key.as_ref().into()));
            }
        }
    }

    /// Fails unless the answers that the transaction has given all hold.
    pub(crate) fn confirm(&self) -> Result<()> {
        if self.is_remote() { self.lease.with(|snapshot| snapshot.confirm()) } else { Ok(()) }
    }

    pub(crate) fn hint(&self, hint: Hint) {
        // If the lease has expired, the read itself will say so.
        drop(self.lease.with(|snapshot| {
            snapshot.hint(hint);
            Ok(())
        }));
    }
}

/// Guesses that save a round trip, and that make the closure run again if they were wrong.
pub trait Speculation {
    /// Returns whether `key` holds `value`, for a caller that remembers that it did.
    ///
    /// In [`transact`](crate::Database::transact) on a server it may say so unseen, and check with the
    /// next request. If it was wrong, that request fails and the closure runs again, whatever it returns.
    fn still_holds(&self, key: impl AsRef<[u8]>, value: &[u8]) -> Result<bool>;

    /// Says that nothing will be written, and if it `is_brief` that there will be one request.
    ///
    /// If a second request follows after all, it fails and the closure runs again.
    fn expect_only_reads(&self, is_brief: bool);
}

impl Speculation for Transaction {
    fn still_holds(&self, key: impl AsRef<[u8]>, value: &[u8]) -> Result<bool> {
        let key = key.as_ref();
        if self.is_remote()
            && limits::check_key(key).is_ok()
            && let Lookup::Stored([]) = self.buffer.lookup(key)
            && self.lease.with(|snapshot| Ok(snapshot.assume(key, value)))?
        {
            self.depend_on(Span::key(key.into()));
            return Ok(true);
        }
        Ok(self.get(key)?.as_deref() == Some(value))
    }

    fn expect_only_reads(&self, is_brief: bool) {
        self.hint(Hint::OnlyReads { is_brief });
    }
}
