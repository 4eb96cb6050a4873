//! What the application has registered under names, for its schemas to use.

use std::collections::BTreeMap;

use crate::error::{Error, ErrorKind, Result};

/// One sort of thing that the application has registered for its schemas to name.
#[derive(Clone)]
pub(crate) struct Registry<T> {
    /// The method of `Options` that adds to it.
    method: &'static str,
    entries: BTreeMap<String, T>,
}

impl<T: Clone> Registry<T> {
    pub(crate) fn new(method: &'static str) -> Self {
        Self { method, entries: BTreeMap::new() }
    }

    pub(crate) fn insert(&mut self, name: String, entry: T) {
        self.entries.insert(name, entry);
    }

    pub(crate) fn get(&self, name: &str) -> Result<T> {
        self.entries.get(name).cloned().ok_or_else(|| {
            let method = self.method;
            let message = format!("this program hasn't registered {name:?}; see Options::{method}");
            Error::new(ErrorKind::Unregistered, message)
        })
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        self.entries.keys()
    }
}
