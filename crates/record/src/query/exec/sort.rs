//! Sorting without an index. Only sort keys are kept; the records of a page are loaded afterwards.

use super::matches::Matches;
use crate::error::{Error, ErrorKind, Result};
use crate::format::ids::TypeId;
use crate::kv::tuple::{Pack, Packed};
use crate::limits::{SORT_BYTES, SORT_ROWS};
use crate::record::wire::Fields;
use crate::typed::page::Stop;

/// The sort columns, the type's id and the primary key.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SortKey {
    pub(crate) packed: Vec<u8>,
    pub(crate) type_id: TypeId,
    primary_key_len: usize,
}

impl SortKey {
    pub(crate) fn primary_key(&self) -> &[u8] {
        &self.packed[self.packed.len() - self.primary_key_len..]
    }
}

/// Returns the keys of all matches that sort after `after`, in order.
///
/// No row is known to be first until all are read, so running out of budget is an error here.
pub(crate) fn sorted(
    mut matches: Matches<'_>,
    after: Option<&[u8]>,
    remedy: &str,
) -> Result<Vec<SortKey>> {
    let refuse = |cause: String| {
        Err(Error::new(
            ErrorKind::IndexNeeded,
            format!("sorting without an index {cause}; {remedy}"),
        ))
    };
    let mut keys = Vec::new();
    let mut rows = 0;
    let mut bytes = 0;
    loop {
        let found = match matches.next(usize::MAX)? {
            Ok(found) => found,
            Err(Stop::End) => break,
            Err(_) => return refuse("takes more than the query's budget".into()),
        };
        let wanted = &found.target.wanted;
        let mut packed = Vec::new();
        wanted.sort_key.pack(&Fields::parse(&found.record.body)?, &mut packed)?;
        (wanted.record_type.id, Packed(&found.key)).pack_into(&mut packed);
        rows += 1;
        bytes += packed.len();
        if rows > SORT_ROWS || bytes > SORT_BYTES {
            return refuse(format!(
                "is limited to {SORT_ROWS} rows and {SORT_BYTES} bytes of keys"
            ));
        }
        if after.is_none_or(|after| packed[..] > *after) {
            keys.push(SortKey {
                packed,
                type_id: wanted.record_type.id,
                primary_key_len: found.key.len(),
            });
        }
    }
    keys.sort_unstable();
    Ok(keys)
}
