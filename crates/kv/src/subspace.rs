//! The keys that share a prefix.

use crate::tuple::{self, Pack, Unpack};
use crate::{Bytes, Error, KeyRange, Result, Stamped, Versionstamp};

/// A key prefix, under which keys are packed [tuples](mod@tuple).
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subspace(Bytes);

impl Subspace {
    /// Makes the subspace of keys that extend the tuple `prefix`.
    pub fn new(prefix: impl Pack) -> Self {
        Self(tuple::pack(prefix).into())
    }

    /// Makes a subspace from a prefix that is already packed.
    pub fn from_bytes(prefix: impl AsRef<[u8]>) -> Self {
        Self(prefix.as_ref().into())
    }

    /// Returns the packed prefix.
    pub fn prefix(&self) -> &[u8] {
        &self.0
    }

    /// Returns the subspace of keys that go on with `suffix`.
    #[must_use]
    pub fn child(&self, suffix: impl Pack) -> Self {
        Self(self.pack(suffix).into())
    }

    /// Returns the key for `suffix` in this subspace.
    pub fn pack(&self, suffix: impl Pack) -> Vec<u8> {
        let mut key = Vec::with_capacity(self.0.len() + 48);
        key.extend_from_slice(&self.0);
        suffix.pack_into(&mut key);
        key
    }

    /// Returns the key for `(before, stamp, after)`, whose stamp the commit will complete.
    pub fn pack_stamped(
        &self,
        before: impl Pack,
        stamp: Versionstamp,
        after: impl Pack,
    ) -> Stamped {
        let mut key = self.pack(before);
        let past_type_code = key.len() + 1;
        (stamp, after).pack_into(&mut key);
        Stamped::new(key, past_type_code)
    }

    /// Returns the bytes of `key` that follow the prefix.
    pub fn strip<'k>(&self, key: &'k [u8]) -> Result<&'k [u8]> {
        match key.strip_prefix(self.prefix()) {
            Some(suffix) if suffix.first() != Some(&0xff) => Ok(suffix),
            _ => Err(Error::invalid(format!("the key {:?} is outside {self:?}", Bytes::from(key)))),
        }
    }

    /// Decodes the tuple that follows the prefix in `key`.
    pub fn unpack<'k, T: Unpack<'k>>(&self, key: &'k [u8]) -> Result<T> {
        tuple::unpack(self.strip(key)?)
    }

    /// Returns the range of the prefix itself and every tuple that extends it.
    pub fn range(&self) -> KeyRange {
        (self.prefix()..&*Bytes::concat(&self.0, b"\xff")).into()
    }
}

impl From<&Subspace> for KeyRange {
    fn from(subspace: &Subspace) -> Self {
        subspace.range()
    }
}
