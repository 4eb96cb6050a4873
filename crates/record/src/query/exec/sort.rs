//! Sorting without an index. Only the sort keys of the wanted rows are kept, and their records are
//! loaded afterwards.

use std::collections::BinaryHeap;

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

/// Returns the first `most` keys of the matches that sort after `after`, in order.
///
/// No row is known to be first until all are read, so running out of budget is an error here.
pub(crate) fn sorted(
    mut matches: Matches<'_>,
    after: Option<&[u8]>,
    most: usize,
    remedy: &str,
) -> Result<Vec<SortKey>> {
    let refuse = |cause: String| {
        Err(Error::new(
            ErrorKind::IndexNeeded,
            format!("sorting without an index {cause}; {remedy}"),
        ))
    };
    let mut keys = BinaryHeap::<SortKey>::new();
    let mut packed = Vec::new();
    let mut bytes = 0;
    loop {
        let found = match matches.next(usize::MAX)? {
            Ok(found) => found,
            Err(Stop::End) => break,
            Err(_) => return refuse("takes more than the query's budget".into()),
        };
        let wanted = &found.target.wanted;
        packed.clear();
        wanted.sort_key.pack(&Fields::parse(&found.record.body)?, &mut packed)?;
        (wanted.record_type.id, Packed(&found.key)).pack_into(&mut packed);
        let is_too_late = keys.len() == most && keys.peek().is_none_or(|last| packed > last.packed);
        if is_too_late || after.is_some_and(|after| packed[..] <= *after) {
            continue;
        }
        if keys.len() == most {
            bytes -= keys.pop().map_or(0, |last| last.packed.len());
        }
        bytes += packed.len();
        let type_id = wanted.record_type.id;
        keys.push(SortKey { packed: packed.clone(), type_id, primary_key_len: found.key.len() });
        if keys.len() > SORT_ROWS || bytes > SORT_BYTES {
            return refuse(format!(
                "is limited to {SORT_ROWS} rows and {SORT_BYTES} bytes of keys, unless a limit asks for fewer"
            ));
        }
    }
    let mut keys = keys.into_vec();
    keys.sort_unstable();
    Ok(keys)
}
