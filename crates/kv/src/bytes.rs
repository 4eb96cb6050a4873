//! A key or value that is cheap to clone and to cut.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use byteview::ByteView;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An immutable key or value that is cheap to clone.
///
/// One from a scan may share a few kilobytes with its neighbours. Copy it to keep it for long.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(pub(crate) ByteView);

impl Bytes {
    /// Returns the bytes from `start` on, without copying. Empty if `start` is past the end.
    #[must_use]
    #[inline]
    pub fn tail(&self, start: usize) -> Self {
        Self(self.0.slice(start.min(self.len())..))
    }

    pub(crate) fn concat(left: &[u8], right: &[u8]) -> Self {
        Self(ByteView::fused(left, right))
    }

    /// The first key that sorts after `key`.
    pub(crate) fn after(key: &[u8]) -> Self {
        Self::concat(key, &[0])
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for Bytes {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Borrow<[u8]> for Bytes {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        Self(ByteView::new(bytes))
    }
}

impl<const N: usize> From<&[u8; N]> for Bytes {
    fn from(bytes: &[u8; N]) -> Self {
        Self(ByteView::new(bytes))
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self(ByteView::new(&bytes))
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b\"{}\"", self.escape_ascii())
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(self)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(input).map(Self::from)
    }
}
