use std::sync::Arc;

use lodger_search::Query as TextQuery;

use crate::error::Result;
use crate::indexing::CompiledIndex;
use crate::record::predicate::TextTest;
use crate::record::wire::Fields;

/// A search of one group of a text index would find the record.
pub(crate) struct TextMatch {
    pub(crate) index: Arc<CompiledIndex>,
    pub(crate) group: Vec<u8>,
    pub(crate) query: TextQuery,
}

impl TextTest for Arc<TextMatch> {
    fn holds(&self, message: &Fields<'_>) -> Result<bool> {
        let model = self.index.text()?;
        Ok(self.index.text_group(Some(message))?.is_some_and(|group| group == self.group)
            && model.config.matches(&self.query, &model.document(message)?)?)
    }
}
