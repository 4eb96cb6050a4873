//! Comparing the rows that records imply with those that are stored, without holding either.
//!
//! The two come in different orders. So each row is reduced to a digest and goes, by its key, to one
//! of a few thousand buckets, which adds expected digests and subtracts stored ones. A bucket that
//! doesn't end at zero holds a difference, and only a few such buckets are read again to name it.

use std::collections::{BTreeMap, BTreeSet};

use xxhash_rust::xxh3::xxh3_64;

use crate::error::Result;
use crate::kv;
use crate::kv::{Counters, Subspace};

/// The most problems that are listed for one index.
pub(crate) const MOST_PROBLEMS: usize = 100;

const BUCKETS: usize = 4096;
/// No further bucket is read again once this many rows would be held.
const ROWS_HELD: u64 = 100_000;

/// Digests are added modulo this prime, so that they see every bit of a 128-bit sum.
const MODULUS: u64 = (1 << 61) - 1;

/// Takes the key and digest of a row, and a way to name it or what it belongs to. The digests of
/// one key add up.
pub(crate) type Emit<'e> = &'e mut dyn FnMut(&[u8], u64, &dyn Fn() -> String);

pub(crate) fn digest(value: &[u8]) -> u64 {
    xxh3_64(value)
}

/// The digests of additions sum to the digest of their result, so groups needn't be held.
pub(crate) fn digest_of_counters(counters: &Counters) -> u64 {
    counters.iter().fold(0, |sum, (slot, count)| {
        multiply_add(count.rem_euclid(MODULUS.into()) as u64, digest(&slot.to_be_bytes()), sum)
    })
}

pub(crate) fn digest_of_stored_counters(stored: &[u8]) -> Option<u64> {
    let counters = Counters::decode(Some(stored)).ok().filter(|counters| !counters.is_zero());
    Some(counters.map_or_else(|| digest(stored), |counters| digest_of_counters(&counters)))
}

fn multiply_add(a: u64, b: u64, sum: u64) -> u64 {
    ((u128::from(a) * u128::from(b) + u128::from(sum)) % u128::from(MODULUS)) as u64
}

/// Emits the rows under `space`, but for those that `digest` passes over.
pub(crate) fn stored_rows(
    tx: &kv::Transaction,
    space: &Subspace,
    digest: impl Fn(&[u8]) -> Option<u64>,
    emit: Emit<'_>,
) -> Result<()> {
    for row in tx.range(space) {
        let (key, value) = row?;
        if let Some(digest) = digest(&value) {
            emit(&key, digest, &|| format!("{:?}", key.tail(space.prefix().len())));
        }
    }
    Ok(())
}

/// Describes how two sets of rows differ. `what` is the name for one of them.
pub(crate) fn compare(
    what: &str,
    mut expected: impl FnMut(Emit<'_>) -> Result<()>,
    mut stored: impl FnMut(Emit<'_>) -> Result<()>,
) -> Result<Vec<String>> {
    let mut buckets = vec![(0u64, 0u64); BUCKETS];
    let mut add = |key: &[u8], digest: u64, sign: u64| {
        let hash = xxh3_64(key);
        let (sum, rows) = &mut buckets[hash as usize % BUCKETS];
        *sum = multiply_add(multiply_add(digest, sign, 0), hash, *sum);
        *rows += 1;
    };
    expected(&mut |key, digest, _| add(key, digest, 1))?;
    stored(&mut |key, digest, _| add(key, digest, MODULUS - 1))?;

    let mut suspects = BTreeSet::new();
    let mut held = 0;
    for (bucket, (_, rows)) in buckets.iter().enumerate().filter(|(_, (sum, _))| *sum != 0) {
        if suspects.len() < MOST_PROBLEMS && held < ROWS_HELD {
            held += rows;
            suspects.insert(bucket);
        }
    }
    if suspects.is_empty() {
        return Ok(Vec::new());
    }

    let mut rows: BTreeMap<Vec<u8>, [Option<(u64, String)>; 2]> = BTreeMap::new();
    let mut hold = |side: usize, key: &[u8], digest: u64, name: &dyn Fn() -> String| {
        if suspects.contains(&(xxh3_64(key) as usize % BUCKETS)) {
            let (sum, _) =
                rows.entry(key.to_vec()).or_default()[side].get_or_insert_with(|| (0, name()));
            *sum = multiply_add(digest, 1, *sum);
        }
    };
    expected(&mut |key, digest, name| hold(0, key, digest, name))?;
    stored(&mut |key, digest, name| hold(1, key, digest, name))?;
    let problems = rows.into_values().filter_map(|sides| match sides {
        [Some((_, owner)), None] => Some(format!("the {what} of {owner} is missing")),
        [None, Some((_, row))] => Some(format!("no record accounts for the {what} {row}")),
        [Some((ours, owner)), Some((theirs, _))] if ours != theirs => {
            Some(format!("the {what} of {owner} is wrong"))
        }
        _ => None,
    });
    Ok(problems.take(MOST_PROBLEMS).collect())
}
