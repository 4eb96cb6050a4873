//! Working through a range of any size, in short transactions.

use crate::error::{Error, Result};
use crate::kv;
use crate::kv::{Bytes, Durability, KeyRange};

const ROWS_AT_ONCE: usize = 256;
const BYTES_AT_ONCE: usize = 4 << 20;

/// Returns as many of a range's first rows as one transaction should take on.
pub(crate) fn first_batch(tx: &kv::Transaction, range: &KeyRange) -> Result<Vec<(Bytes, Bytes)>> {
    let (mut rows, mut bytes) = (Vec::new(), 0);
    for row in tx.range(range.clone()).limit(ROWS_AT_ONCE) {
        let (key, value) = row?;
        bytes += value.len();
        rows.push((key, value));
        if bytes >= BYTES_AT_ONCE {
            break;
        }
    }
    Ok(rows)
}

/// Shows `change` each key and value in `range`. Its commits are relaxed.
pub(crate) fn change_each(
    db: &kv::Database,
    range: KeyRange,
    mut change: impl FnMut(&mut kv::Transaction, &[u8], &Bytes) -> Result<()>,
) -> Result<()> {
    let mut unread = Some(range);
    while let Some(range) = unread {
        unread = db.try_transact(|tx| {
            tx.set_durability(Durability::Relaxed);
            let rows = first_batch(tx, &range)?;
            rows.iter().try_for_each(|(key, value)| change(tx, key, value))?;
            Ok::<_, Error>(rows.last().map(|(last, _)| range.clone().after(last)))
        })?;
    }
    Ok(())
}
