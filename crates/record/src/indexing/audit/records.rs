//! Going through the intact records of a type.

use crate::error::Result;
use crate::format::envelope::Envelope;
use crate::format::ids::TypeId;
use crate::format::layout::StoreKeys;
use crate::kv;
use crate::record::stored::StoredRecord;
use crate::record::wire::Fields;

/// One record that is readable, as a check sees it.
pub(crate) struct Visit<'a> {
    pub(crate) key: &'a [u8],
    pub(crate) envelope: Envelope,
    pub(crate) body: &'a [u8],
    pub(crate) fields: &'a Fields<'a>,
}

/// Visits the records of one type. Those that are damaged are passed over, and checked apart.
pub(crate) fn for_each_record(
    tx: &kv::Transaction,
    keys: &StoreKeys,
    type_id: TypeId,
    mut visit: impl FnMut(Visit<'_>) -> Result<()>,
) -> Result<()> {
    let records = keys.records(type_id);
    for row in tx.range(&records) {
        let (key, stored) = row?;
        let key = records.strip(&key)?;
        StoredRecord::visit_intact(&stored, |record, fields| {
            visit(Visit { key, envelope: record.envelope, body: &record.body, fields })
        })?;
    }
    Ok(())
}
