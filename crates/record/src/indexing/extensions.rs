//! The key functions, index kinds and analyzers that the application has registered.

use std::sync::Arc;

use super::IndexKind;
use crate::error::{Error, Result};
use crate::record::registry::Registry;
use crate::record::wire::KeyFunctions;

/// What the application has registered for its schemas to name.
#[derive(Clone)]
pub(crate) struct Extensions {
    pub(crate) functions: KeyFunctions,
    pub(crate) kinds: Registry<Arc<dyn IndexKind>>,
    #[cfg(feature = "search")]
    pub(crate) analyzers: Registry<lodger_search::Analyzer>,
    /// What the text indexes of an open database share.
    #[cfg(feature = "search")]
    pub(crate) text_cache: Option<lodger_search::Cache>,
}

impl Default for Extensions {
    fn default() -> Self {
        Self {
            functions: Registry::new("key_function"),
            kinds: Registry::new("index_kind"),
            #[cfg(feature = "search")]
            analyzers: Registry::new("analyzer"),
            #[cfg(feature = "search")]
            text_cache: None,
        }
    }
}

impl Extensions {
    pub(crate) fn check_names(&self) -> Result<()> {
        let names = self.functions.names().chain(self.kinds.names());
        #[cfg(feature = "search")]
        let names = names.chain(self.analyzers.names());
        match names.into_iter().find(|name| !lodger_schema::is_custom(name)) {
            Some(name) => Err(Error::invalid(format!(
                "can't register {name:?}: an application's own names have a dot, such as \"app.{name}\""
            ))),
            None => Ok(()),
        }
    }
}
