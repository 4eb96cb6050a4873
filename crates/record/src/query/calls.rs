//! The calls of a store and a writer that take a query.

use crate::error::Result;
use crate::store::{RecordStore, Writer};
use crate::typed::page::Page;
use crate::typed::{Query, Row};

impl RecordStore {
    /// Returns a page of a [query](crate::Reader::query), in a transaction of its own.
    pub fn query<R: Row>(&self, query: impl Into<Query<R>>) -> Result<Page<R>> {
        self.read_once(query.into().request, false, |tx, request| tx.page(&request))
    }
}

impl Writer<'_> {
    /// Deletes the records that `query` finds, up to its limit, and returns how many there were.
    pub fn delete_where<R: Row>(&mut self, query: impl Into<Query<R>>) -> Result<u64> {
        let doomed = self.keys_matching(&query.into())?;
        self.as_one_write(|tx| {
            doomed.iter().try_for_each(|(type_id, key)| tx.remove(*type_id, key).map(drop))
        })?;
        Ok(doomed.len() as u64)
    }
}
