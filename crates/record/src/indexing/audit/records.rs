use crate::error::Result;
use crate::format::envelope::Envelope;
use crate::format::layout::StoreKeys;
use crate::kv;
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
    type_id: u32,
    mut visit: impl FnMut(Visit<'_>) -> Result<()>,
) -> Result<()> {
    let records = keys.numbered(type_id);
    for row in tx.range(&records) {
        let (key, stored) = row?;
        if let Ok((envelope, body)) = Envelope::open(&stored)
            && let Ok(fields) = Fields::parse(&body)
        {
            visit(Visit { key: records.strip(&key)?, envelope, body: &body, fields: &fields })?;
        }
    }
    Ok(())
}
