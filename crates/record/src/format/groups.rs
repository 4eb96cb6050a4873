//! Listing the distinct first columns of some keys, with a seek for each.

use crate::error::{OrCorrupt, Result};
use crate::kv;
use crate::kv::tuple::{Packed, Unpacker};
use crate::kv::{Bytes, Subspace};

/// The keys that share their first columns.
pub(crate) struct KeyGroup {
    /// Those columns.
    pub(crate) packed: Vec<u8>,
    pub(crate) first_key: Bytes,
    pub(crate) first_value: Bytes,
}

/// Returns each group that has keys under `space`. It seeks past the other keys of a group.
pub(crate) fn groups<'t>(
    tx: &'t kv::Transaction,
    space: Subspace,
    columns: usize,
    after: Option<Vec<u8>>,
) -> impl Iterator<Item = Result<KeyGroup>> + 't {
    let mut previous = after;
    let mut scan = None::<kv::Scan<'t>>;
    let mut next = move || loop {
        let rows = scan.get_or_insert_with(|| {
            let start =
                previous.as_ref().map(|group| space.child(Packed(group)).range().end().to_vec());
            tx.range(space.range().intersect(start.unwrap_or_default()..)).expecting(2)
        });
        let Some((key, value)) = rows.next().transpose()? else { return Ok(None) };
        let group = Unpacker::new(&key[space.prefix().len()..])
            .skip(columns)
            .or_corrupt("a stored key")?
            .to_vec();
        if previous.as_ref() != Some(&group) {
            previous = Some(group.clone());
            return Ok(Some(KeyGroup { packed: group, first_key: key, first_value: value }));
        }
        scan = None;
    };
    std::iter::from_fn(move || next().transpose())
}
