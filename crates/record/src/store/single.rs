//! Transactions of one call.
//!
//! They can run again, so on a server they check the store's header with their first read, where a
//! caller's closure has to wait for that check.

use super::{Reader, RecordStore};
use crate::error::Result;
use crate::kv::unstable::Speculation;
use crate::typed::{Arg, Row, ToRecord, values_of};

impl RecordStore {
    /// [Loads](Reader::load) a record, in a transaction of its own.
    pub fn load<R: Row>(&self, key: impl Arg<R::Key>) -> Result<Option<R>> {
        self.read_once(values_of(key), true, |tx, key| tx.load_by(key))
    }

    /// [Saves](super::Writer::save) a record, in a transaction of its own.
    pub fn save(&self, record: &impl ToRecord) -> Result<()> {
        self.write(|tx| tx.save(record))
    }

    /// `is_brief` says that `read` makes one request.
    pub(crate) fn read_once<I: Clone, T>(
        &self,
        input: I,
        is_brief: bool,
        read: fn(&Reader<'_>, I) -> Result<T>,
    ) -> Result<T> {
        let db = self.database();
        if db.0.kv.is_remote() && !self.is_routed() {
            let answer = db.0.kv.try_transact(|kv| {
                kv.expect_only_reads(is_brief);
                match Reader::new(super::Access::Shared(kv), self, None)? {
                    reader if reader.needs_upgrade() => Ok(None),
                    reader => read(&reader, input.clone()).map(Some),
                }
            });
            if let Some(answer) = answer? {
                return Ok(answer);
            }
        }
        self.read(|tx| read(tx, input))
    }
}
