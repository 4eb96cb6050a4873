//! How a closure learns the version that its commit gets after it has returned.

use std::sync::{Arc, OnceLock};

/// Learns the version of a transaction's commit, for code that runs before there is one.
///
/// ```
/// # let db = lodger_kv::Database::temporary()?;
/// let receipt = db.transact(|tx| {
///     tx.set(b"key", b"value")?;
///     Ok(tx.receipt())
/// })?;
/// assert!(receipt.version().is_some());
/// # Ok::<(), lodger_kv::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Receipt(Arc<OnceLock<u64>>);

impl Receipt {
    pub(crate) fn blank() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn fill(&self, version: u64) {
        self.0.get_or_init(|| version);
    }

    /// Returns the commit's version. There is none until the commit has returned, nor ever for a
    /// transaction that failed or wrote nothing.
    pub fn version(&self) -> Option<u64> {
        self.0.get().copied()
    }
}
