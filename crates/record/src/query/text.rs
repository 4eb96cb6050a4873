use std::sync::Arc;

use crate::indexing::IndexModel;
use crate::predicate::TextTest;
use crate::wire::Fields;
use crate::{Result, TextQuery};

/// A search of one group of a text index would find the record.
pub(crate) struct TextMatch {
    pub(super) index: Arc<IndexModel>,
    pub(super) group: Vec<u8>,
    pub(super) query: TextQuery,
}

impl TextTest for Arc<TextMatch> {
    fn holds(&self, message: &Fields<'_>) -> Result<bool> {
        let model = self.index.text()?;
        Ok(self.index.text_group(Some(message))?.is_some_and(|group| group == self.group)
            && model.config.matches(&self.query, &model.document(message)?)?)
    }
}
