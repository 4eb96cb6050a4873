//! Changes to a value that need no read, so that their writers don't conflict.

use crate::{Bytes, Counters, Error, Result};

/// A change that is applied at commit to whatever the key then holds, so it never conflicts.
///
/// Integers are stored as eight bytes, little-endian. Unlike in FoundationDB, overflow or a stored
/// integer of another length fails the commit rather than giving a wrong number.
/// On an absent key, every operation but `CompareAndClear` stores its operand.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Atomic {
    /// Adds to an integer.
    Add(i64),
    /// Keeps the smaller integer.
    Min(i64),
    /// Keeps the larger integer.
    Max(i64),
    /// Keeps the bytes that sort first.
    ByteMin(Bytes),
    /// Keeps the bytes that sort last.
    ByteMax(Bytes),
    /// Bitwise and, after cutting or zero-padding the value to the operand's length.
    And(Bytes),
    /// Bitwise or, after cutting or zero-padding the value to the operand's length.
    Or(Bytes),
    /// Bitwise exclusive or, after cutting or zero-padding the value to the operand's length.
    Xor(Bytes),
    /// Removes the key if it holds exactly these bytes.
    CompareAndClear(Bytes),
    /// Adds slot by slot to a row of [`Counters`], and removes the key if all become zero.
    AddCounters(Counters),
}

impl Atomic {
    /// Returns what a key that held `stored` holds afterwards.
    pub fn apply(&self, stored: Option<Bytes>) -> Result<Option<Bytes>> {
        Ok(Some(match self {
            Self::Add(operand) => arithmetic(stored, *operand, i64::checked_add)?,
            Self::Min(operand) => arithmetic(stored, *operand, |a, b| Some(a.min(b)))?,
            Self::Max(operand) => arithmetic(stored, *operand, |a, b| Some(a.max(b)))?,
            Self::ByteMin(operand) => stored.into_iter().fold(operand.clone(), Bytes::min),
            Self::ByteMax(operand) => stored.into_iter().fold(operand.clone(), Bytes::max),
            Self::And(operand) => bitwise(stored, operand, |a, b| a & b),
            Self::Or(operand) => bitwise(stored, operand, |a, b| a | b),
            Self::Xor(operand) => bitwise(stored, operand, |a, b| a ^ b),
            Self::CompareAndClear(operand) => return Ok(stored.filter(|value| value != operand)),
            Self::AddCounters(deltas) => {
                let sums = Counters::decode(stored.as_deref())?.plus(deltas)?;
                return Ok((!sums.is_zero()).then(|| sums.encode().into()));
            }
        }))
    }

    /// Returns one operation with the effect of this one and then `next`, if there is one.
    pub(crate) fn then(&self, next: &Self) -> Option<Self> {
        Some(match (self, next) {
            (Self::Add(a), Self::Add(b)) => Self::Add(a.checked_add(*b)?),
            (Self::Min(a), Self::Min(b)) => Self::Min(*a.min(b)),
            (Self::Max(a), Self::Max(b)) => Self::Max(*a.max(b)),
            (Self::ByteMin(a), Self::ByteMin(b)) => Self::ByteMin(a.min(b).clone()),
            (Self::ByteMax(a), Self::ByteMax(b)) => Self::ByteMax(a.max(b).clone()),
            (Self::AddCounters(a), Self::AddCounters(b)) => {
                Self::AddCounters(a.clone().plus(b).ok()?)
            }
            _ => return None,
        })
    }

    /// The size that counts against the limits.
    pub(crate) fn operand_len(&self) -> usize {
        match self {
            Self::Add(_) | Self::Min(_) | Self::Max(_) => size_of::<i64>(),
            Self::ByteMin(operand)
            | Self::ByteMax(operand)
            | Self::And(operand)
            | Self::Or(operand)
            | Self::Xor(operand)
            | Self::CompareAndClear(operand) => operand.len(),
            Self::AddCounters(deltas) => deltas.iter().count() * size_of::<i128>(),
        }
    }
}

/// Applies `operations` in order to the value of `key`.
pub(crate) fn apply_all(
    key: &[u8],
    stored: Option<Bytes>,
    operations: &[Atomic],
) -> Result<Option<Bytes>> {
    operations.iter().try_fold(stored, |value, operation| operation.apply(value)).map_err(|error| {
        Error::invalid(format!("the atomic operation on {:?} failed: {error}", Bytes::from(key)))
    })
}

fn arithmetic(
    stored: Option<Bytes>,
    operand: i64,
    combine: fn(i64, i64) -> Option<i64>,
) -> Result<Bytes> {
    let result = match stored.as_deref().map(<[u8; 8]>::try_from) {
        None => operand,
        Some(Ok(bytes)) => combine(i64::from_le_bytes(bytes), operand)
            .ok_or_else(|| Error::invalid("the sum would overflow 64 bits"))?,
        Some(Err(_)) => return Err(Error::invalid("the value is not an eight-byte integer")),
    };
    Ok((&result.to_le_bytes()).into())
}

fn bitwise(stored: Option<Bytes>, operand: &Bytes, combine: fn(u8, u8) -> u8) -> Bytes {
    let Some(stored) = stored else { return operand.clone() };
    let padded = stored.iter().copied().chain(std::iter::repeat(0));
    padded.zip(operand.iter()).map(|(a, &b)| combine(a, b)).collect::<Vec<u8>>().into()
}
