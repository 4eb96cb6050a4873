//! A condition that an index answers with the keys of its records, as a text index does.

use std::fmt;
use std::sync::Arc;

use crate::error::Result;
use crate::indexing::{CompiledIndex, IndexContext};
use crate::kv;
use crate::record::predicate::TextTest;
use crate::record::wire::Fields;

/// It is shown as what it looks for.
pub(crate) trait TextMatch: fmt::Display + Send + Sync {
    fn index(&self) -> &CompiledIndex;

    /// Returns whether a search would find the record.
    fn finds(&self, record: &Fields<'_>) -> Result<bool>;

    /// Returns the first hits above the primary key `after`, in key order.
    fn hits(
        &self,
        tx: &kv::Transaction,
        context: IndexContext<'_>,
        after: Option<Vec<u8>>,
        limit: usize,
    ) -> Result<HitKeys>;
}

pub(crate) struct HitKeys {
    pub(crate) keys: Vec<Vec<u8>>,
    pub(crate) more: bool,
}

impl TextTest for Arc<dyn TextMatch> {
    fn holds(&self, message: &Fields<'_>) -> Result<bool> {
        self.finds(message)
    }
}
