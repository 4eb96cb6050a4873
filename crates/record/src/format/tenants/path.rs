//! The name of a store, and its form as text.

use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::error::{Error, Result};

/// The name of a store: a list of strings with any content, such as `["user", "42", "notes"]`.
///
/// As text it is `user/42/notes`, with any `/`, `%` or control character in a segment percent-encoded.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TenantPath(Vec<String>);

const ESCAPED: &AsciiSet = &CONTROLS.add(b'/').add(b'%');

impl TenantPath {
    /// Makes a path from its segments.
    pub fn new(segments: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(segments.into_iter().map(|segment| segment.as_ref().to_owned()).collect())
    }

    /// Returns the segments.
    pub fn segments(&self) -> &[String] {
        &self.0
    }
}

impl<'a> IntoIterator for &'a TenantPath {
    type Item = &'a String;
    type IntoIter = std::slice::Iter<'a, String>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl fmt::Display for TenantPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (place, segment) in self.0.iter().enumerate() {
            f.write_str(if place == 0 { "" } else { "/" })?;
            for c in segment.chars() {
                match c {
                    // The encoder would escape every letter outside ASCII too.
                    _ if !c.is_ascii() && !c.is_control() => c.fmt(f)?,
                    _ => utf8_percent_encode(c.encode_utf8(&mut [0; 4]), ESCAPED).fmt(f)?,
                }
            }
        }
        Ok(())
    }
}

impl FromStr for TenantPath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_escape = |rest: &str| {
            rest.get(..2).is_some_and(|hex| hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
        };
        let decode = |segment: &str| match percent_decode_str(segment).decode_utf8() {
            Ok(decoded) if segment.split('%').skip(1).all(is_escape) => Ok(decoded.into_owned()),
            _ => Err(Error::invalid(format!(
                "{segment:?} isn't percent-encoded UTF-8; write a % as %25"
            ))),
        };
        text.split('/').map(decode).collect::<Result<_>>().map(Self)
    }
}
