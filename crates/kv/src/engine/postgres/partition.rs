//! Which partition a key lies in.
//!
//! A partition is named by the first element of its keys, so keys sort first by partition. A key
//! that starts with no integer, string or UUID is in the partition of its first byte.

use crate::conflict::Span;
use crate::tuple::code;
use crate::{Bytes, KeyRange};

/// Elements that agree this far share a partition.
const LONGEST: usize = 128;

/// The partition that stands in for all those that don't exist yet. It holds no key.
pub(super) fn registry() -> Bytes {
    Bytes::default()
}

pub(super) fn of(key: &[u8]) -> Bytes {
    key[..length(key).unwrap_or(key.len())].into()
}

/// Returns the length of the partition's name, or `None` if the key ends before that is whole.
fn length(key: &[u8]) -> Option<usize> {
    let length = match *key.first()? {
        code::BYTES | code::STRING => {
            let is_end = |&at: &usize| key[at] == 0 && key.get(at + 1) != Some(&code::ESCAPE);
            (1..key.len().min(LONGEST)).find(is_end).map_or(LONGEST, |at| at + 1)
        }
        code if code.abs_diff(code::ZERO) <= 8 => 1 + usize::from(code.abs_diff(code::ZERO)),
        code::UUID => 17,
        _ => 1,
    };
    (length <= key.len()).then_some(length)
}

/// Returns the one partition that holds all keys of a span, if there is one.
pub(super) fn holding(span: &Span) -> Option<Bytes> {
    let name = of(&span.start);
    let end = span.range().end;
    let last = match (length(&span.start), name.first(), name.last()) {
        (None, ..) => Bytes::after(&name),
        (_, Some(&(code::BYTES | code::STRING)), Some(0)) => Bytes::concat(&name, &[code::ESCAPE]),
        (_, Some(0xff), _) => return Some(name),
        _ => KeyRange::starting_with(&name).end,
    };
    (end <= last).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Subspace;

    #[test]
    fn partitions_sort_as_their_keys_and_hold_the_ranges_that_they_claim() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut key = |_| {
            let mut key = if rng.u8(..4) == 0 { vec![2; LONGEST - 3] } else { Vec::new() };
            key.extend(
                (0..rng.usize(1..6)).map(|_| [0, 2, 0x15, 0x16, b'a', 0xff][rng.usize(..6)]),
            );
            Bytes::from(key)
        };
        let mut keys = Vec::from_iter((0..20_000).map(&mut key).filter(|key| key[0] != 0xff));
        keys.sort();
        keys.dedup();
        assert!(keys.is_sorted_by_key(|key| of(key)));
        for window in keys.windows(4) {
            let range = KeyRange { start: window[0].clone(), end: window[3].clone() };
            if let Some(name) = holding(&range.into()) {
                assert!(window[..3].iter().all(|key| of(key) == name), "{window:?}");
            }
        }
    }

    #[test]
    fn a_subspace_lies_in_one_partition() {
        for space in
            [Subspace::new("a\0b"), Subspace::new(0), Subspace::new(255), Subspace::new(-9)]
        {
            assert_eq!(holding(&space.range().into()).as_deref(), Some(space.prefix()));
        }
    }
}
