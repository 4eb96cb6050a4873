//! Comparing terms and keys, which are mostly too short to be worth a call to `memcmp`.

use std::cmp::Ordering;

/// Bytes, with their first eight as a number that settles most comparisons.
#[derive(Clone, Copy)]
pub(crate) struct Headed<'a> {
    pub(crate) head: u64,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Headed<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        let head = match (bytes.first_chunk(), bytes.first_chunk().zip(bytes.last_chunk())) {
            (Some(eight), _) => u64::from_be_bytes(*eight),
            // The two halves overlap, and agree where they do.
            (None, Some((first, last))) => {
                u64::from(u32::from_be_bytes(*first)) << 32
                    | u64::from(u32::from_be_bytes(*last)) << (64 - 8 * bytes.len())
            }
            (None, None) => bytes
                .iter()
                .zip([56, 48, 40])
                .fold(0, |head, (&byte, at)| head | u64::from(byte) << at),
        };
        Self { head, bytes }
    }
}

impl Ord for Headed<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.head.cmp(&other.head).then_with(|| match (self.bytes.len(), other.bytes.len()) {
            (9.., 9..) => self.bytes[8..].cmp(&other.bytes[8..]),
            (ours, theirs) => ours.cmp(&theirs),
        })
    }
}

impl PartialOrd for Headed<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Headed<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Headed<'_> {}

#[cfg(test)]
mod tests {
    use super::Headed;

    #[test]
    fn the_order_is_that_of_the_bytes() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut bytes = || -> Vec<u8> {
            (0..rng.usize(..12)).map(|_| [0, 0, 0, 0, 0, 0, 1, 255][rng.usize(..8)]).collect()
        };
        for _ in 0..100_000 {
            let a = bytes();
            let b = bytes();
            assert_eq!(Headed::new(&a).cmp(&Headed::new(&b)), a.cmp(&b), "{a:?} {b:?}");
        }
    }
}
