//! The form of sync tokens and continuations.
//!
//! A token is a format byte, a packed tuple and a checksum, in URL-safe base64. The checksum also
//! covers the token's *scope*, which says what it is for and isn't sent: the tenant's path, and the
//! query or feed. So a token that is damaged, or comes back to the wrong place, is refused.
//!
//! The checksum is no secret, and nothing relies on that. A token holds only a position, which is
//! looked up inside the key ranges that the call would have read anyway. But a continuation's position
//! is the key of a record, so those bytes are [encrypted](super::secret) before they become text.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::kv::tuple::{self, Pack, Unpack};

/// Its base64 starts with `A`, so a command line never takes a token for a flag.
const FORMAT: u8 = 1;

#[derive(Clone, Copy)]
pub(crate) struct Scope(u64);

#[cfg(test)]
thread_local! {
    /// The scope and bytes of the last real token, from which a fuzzer makes its own.
    pub(crate) static LAST_SEALED: std::cell::Cell<Option<(Scope, Vec<u8>)>> =
        const { std::cell::Cell::new(None) };
}

impl Scope {
    pub(crate) fn new(facts: impl Pack) -> Self {
        Self(xxh3_64(&tuple::pack(facts)))
    }

    pub(crate) fn seal(self, content: impl Pack) -> Vec<u8> {
        let mut bytes = vec![FORMAT];
        content.pack_into(&mut bytes);
        #[cfg(test)]
        LAST_SEALED.set(Some((self, bytes.clone())));
        self.with_checksum(bytes)
    }

    pub(crate) fn with_checksum(self, mut bytes: Vec<u8>) -> Vec<u8> {
        bytes.extend(xxh3_64_with_seed(&bytes, self.0).to_be_bytes());
        bytes
    }

    /// Returns the start of a token's content, unchecked, for a caller that needs it to know the scope.
    pub(crate) fn peek<T: for<'a> Unpack<'a>>(token: &[u8]) -> Option<T> {
        tuple::Unpacker::new(token.get(1..)?).read().ok()
    }

    /// Returns `None` unless the token was sealed with this scope.
    pub(crate) fn open<T: for<'a> Unpack<'a>>(self, token: &[u8]) -> Option<T> {
        let (sealed, checksum) = token.split_last_chunk()?;
        let is_intact = xxh3_64_with_seed(sealed, self.0) == u64::from_be_bytes(*checksum);
        tuple::unpack(sealed.strip_prefix(&[FORMAT]).filter(|_| is_intact)?).ok()
    }
}

pub(crate) fn encode(token: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(token)
}

pub(crate) fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text).ok()
}

/// Defines a public token type: a string that is checked when it is used.
macro_rules! token_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// It is URL-safe text. Any text converts into it, and is checked when it is used.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub(crate) String);

        impl $name {
            /// Returns the text to hand to a client.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                Self(text)
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                Self(text.to_owned())
            }
        }

        impl std::str::FromStr for $name {
            type Err = std::convert::Infallible;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                Ok(text.into())
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.serialize_str(&self.0)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                String::deserialize(input).map(Self)
            }
        }
    };
}

pub(crate) use token_type;
