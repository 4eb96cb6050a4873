//! Comparing the keys that records imply with those that are stored, without holding either.
//!
//! The two come in different orders. So each key goes to one of a few thousand buckets, which adds
//! the hashes of expected rows and subtracts those of stored ones. A bucket that doesn't end at zero
//! holds a difference, and only then are a few such buckets read again, in full, to name it.

use std::collections::{BTreeMap, BTreeSet};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::MOST_PROBLEMS;
use crate::index::Write;
use crate::kv::{Bytes, Subspace};
use crate::{Result, kv};

const BUCKETS: usize = 4096;

/// Takes a key, what a record writes there, and a way to name that record.
pub(super) type Emit<'e> = &'e mut dyn FnMut(Vec<u8>, Write, Owner<'_>) -> Result<()>;
type Owner<'o> = &'o dyn Fn() -> String;

/// Describes how `space` differs from what `replay` emits. `what` is the name for one of its rows.
pub(super) fn compare(
    tx: &kv::Transaction,
    space: &Subspace,
    what: &str,
    mut replay: impl FnMut(Emit<'_>) -> Result<()>,
) -> Result<Vec<String>> {
    let bucket = |key: &[u8]| xxh3_64(key) as usize % BUCKETS;
    let hash = |key: &[u8], value: &[u8]| xxh3_64_with_seed(value, xxh3_64(key));
    let mut sums = vec![0u64; BUCKETS];
    for_each_expected(&mut replay, |key, value, _| {
        sums[bucket(key)] = sums[bucket(key)].wrapping_add(hash(key, value))
    })?;
    for row in tx.range(space) {
        let (key, value) = row?;
        sums[bucket(&key)] = sums[bucket(&key)].wrapping_sub(hash(&key, &value));
    }
    let suspects: BTreeSet<usize> =
        (0..BUCKETS).filter(|&bucket| sums[bucket] != 0).take(MOST_PROBLEMS).collect();
    if suspects.is_empty() {
        return Ok(Vec::new());
    }

    let mut expected: BTreeMap<Vec<u8>, Vec<(u64, String)>> = BTreeMap::new();
    for_each_expected(&mut replay, |key, value, owner| {
        if suspects.contains(&bucket(key)) {
            expected.entry(key.to_vec()).or_default().push((hash(key, value), owner()));
        }
    })?;
    let mut problems = Vec::new();
    for row in tx.range(space) {
        let (key, value) = row?;
        if problems.len() >= MOST_PROBLEMS {
            return Ok(problems);
        }
        match expected.remove(&*key) {
            Some(owners) => {
                let wrong = owners.iter().filter(|(expected, _)| *expected != hash(&key, &value));
                problems.extend(wrong.map(|(_, owner)| format!("the {what} of {owner} is wrong")));
            }
            None if suspects.contains(&bucket(&key)) => {
                problems.push(format!(
                    "no record accounts for the {what} {:?}",
                    key.tail(space.prefix().len())
                ));
            }
            None => {}
        }
    }
    problems.extend(
        expected.values().flatten().map(|(_, owner)| format!("the {what} of {owner} is missing")),
    );
    Ok(problems)
}

/// Atomic operations have to be gathered first, which takes memory for each key that they touch.
fn for_each_expected(
    replay: &mut impl FnMut(Emit<'_>) -> Result<()>,
    mut visit: impl FnMut(&[u8], &[u8], Owner<'_>),
) -> Result<()> {
    let mut gathered: BTreeMap<Vec<u8>, (Option<Bytes>, String)> = BTreeMap::new();
    replay(&mut |key, write, owner| {
        match write {
            Write::Set(value) => visit(&key, &value, owner),
            Write::Clear => {}
            Write::Atomic(operation) => {
                let (value, _) = gathered
                    .entry(key)
                    .or_insert_with(|| (None, format!("the group that holds {}", owner())));
                *value = operation.apply(value.take())?;
            }
        }
        Ok(())
    })?;
    for (key, (value, owner)) in gathered {
        value.inspect(|value| visit(&key, value, &|| owner.clone()));
    }
    Ok(())
}
