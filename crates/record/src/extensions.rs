use std::collections::BTreeMap;
use std::sync::Arc;

use crate::index::IndexKind;
use crate::wire::KeyFunction;
use crate::{Analyzer, Error, ErrorKind, Result};

/// What the application has registered for its schemas to name.
#[derive(Clone, Default)]
pub(crate) struct Extensions {
    pub(crate) functions: BTreeMap<String, KeyFunction>,
    pub(crate) kinds: BTreeMap<String, Arc<dyn IndexKind>>,
    pub(crate) analyzers: BTreeMap<String, Analyzer>,
    /// What the text indexes of an open database share.
    pub(crate) text_cache: Option<lodger_search::Cache>,
}

impl Extensions {
    pub(crate) fn function(&self, name: &str) -> Result<KeyFunction> {
        find(&self.functions, name, "key_function")
    }

    pub(crate) fn kind(&self, name: &str) -> Result<Arc<dyn IndexKind>> {
        find(&self.kinds, name, "index_kind")
    }

    pub(crate) fn analyzer(&self, name: &str) -> Result<Analyzer> {
        find(&self.analyzers, name, "analyzer")
    }

    pub(crate) fn check_names(&self) -> Result<()> {
        let mut names = self.functions.keys().chain(self.kinds.keys()).chain(self.analyzers.keys());
        match names.find(|name| !lodger_schema::is_custom(name)) {
            Some(name) => Err(Error::invalid(format!(
                "can't register {name:?}: an application's own names have a dot, such as \"app.{name}\""
            ))),
            None => Ok(()),
        }
    }
}

fn find<T: Clone>(registered: &BTreeMap<String, T>, name: &str, method: &str) -> Result<T> {
    registered.get(name).cloned().ok_or_else(|| {
        let message = format!("this program hasn't registered {name:?}; see Options::{method}");
        Error::new(ErrorKind::Unregistered, message)
    })
}
