//! The async forms of transactions.

use super::database::Database;
use super::{Reader, RecordStore, Snapshot, Transaction, Writer};
use crate::error::Result;
use crate::kv::unblock;

impl RecordStore {
    /// Like [`read`](Self::read), on one of tokio's threads for blocking work.
    pub async fn read_async<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Reader<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.clone();
        unblock(move || store.read(work)).await
    }

    /// Like [`write`](Self::write), on one of tokio's threads for blocking work.
    ///
    /// If the future is dropped, the transaction happens whole or not at all: a commit that has
    /// started goes on, and no other starts. Any other blocking call can go through [`unblock`].
    pub async fn write_async<T: Send + 'static>(
        &self,
        work: impl FnMut(&mut Writer<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let store = self.clone();
        unblock(move || store.write(work)).await
    }
}

impl Database {
    /// Like [`RecordStore::read_async`], for several stores.
    pub async fn read_async<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Snapshot<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let db = self.clone();
        unblock(move || db.read(work)).await
    }

    /// Like [`RecordStore::write_async`], for several stores.
    pub async fn transact_async<T: Send + 'static>(
        &self,
        work: impl FnMut(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let db = self.clone();
        unblock(move || db.transact(work)).await
    }
}
