//! A run's worth of numbers, in as many bits each as the largest needs.

use super::RUN;
use crate::Result;
use crate::codec::Input;
use crate::error::ensure;

macro_rules! below_32 {
    ($with:ident) => {
        $with!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31)
    };
}

pub(super) fn width(numbers: &[u32; RUN]) -> u32 {
    u32::BITS - numbers.iter().fold(0, |all, number| all | number).leading_zeros()
}

pub(super) fn pack(numbers: &[u32; RUN], width: u32, out: &mut Vec<u8>) {
    let mut bits = 0u64;
    let mut filled = 0;
    for &number in numbers {
        bits |= u64::from(number) << filled;
        filled += width;
        if filled >= u32::BITS {
            out.extend((bits as u32).to_le_bytes());
            bits >>= u32::BITS;
            filled -= u32::BITS;
        }
    }
}

/// Numbers that are yet to be unpacked.
#[derive(Clone, Copy)]
pub(super) struct Packed<'a>(&'a [u8]);

impl<'a> Packed<'a> {
    #[inline]
    pub(super) fn read(input: &mut Input<'a>, width: usize) -> Result<Self> {
        ensure(width <= u32::BITS as usize, "packed numbers are too wide")?;
        input.take(width * RUN / 8).map(Self)
    }

    #[inline]
    pub(super) fn unpack(self, numbers: &mut [u32; RUN]) {
        macro_rules! by_width {
            ($($at:literal)*) => {
                match (self.0.len() * 8 / RUN).checked_sub(1) {
                    $(Some($at) => unpack::<{ $at + 1 }>(self.0, numbers),)*
                    _ => numbers.fill(0),
                }
            };
        }
        below_32!(by_width);
    }
}

/// Unrolled and with a constant width, it has a constant for every offset and shift.
fn unpack<const WIDTH: usize>(bytes: &[u8], numbers: &mut [u32; RUN]) {
    let Some(words) = bytes.as_chunks().0.first_chunk::<WIDTH>() else { return };
    macro_rules! all {
        ($($at:literal)*) => { [$(number(words, $at)),*] };
    }
    *numbers = below_32!(all);
}

#[inline(always)]
fn number<const WIDTH: usize>(words: &[[u8; 4]; WIDTH], at: usize) -> u32 {
    let word = |at: usize| words.get(at).map_or(0, |&word| u64::from(u32::from_le_bytes(word)));
    let first = at * WIDTH / 32;
    let shift = at * WIDTH % 32;
    let bits = if shift + WIDTH > 32 { word(first) | word(first + 1) << 32 } else { word(first) };
    (bits >> shift & ((1 << WIDTH) - 1)) as u32
}

#[cfg(test)]
mod tests {
    use super::{Input, Packed, RUN, pack, width};

    #[test]
    fn numbers_of_every_width_come_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for bits in 0..=32 {
            let numbers: [u32; RUN] = std::array::from_fn(|_| rng.u64(..1 << bits) as u32);
            assert_eq!(width(&numbers), bits);
            let mut bytes = Vec::new();
            let mut unpacked = [7; RUN];
            pack(&numbers, bits, &mut bytes);
            let mut input = Input(&bytes);
            Packed::read(&mut input, bits as usize).unwrap().unpack(&mut unpacked);
            assert_eq!((unpacked, input.is_empty()), (numbers, true));
        }
    }
}
