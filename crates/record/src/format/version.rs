//! The place of a change in its store's history, which is also a record's change tag.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::error::{Error, Result};
use crate::format::ids::Incarnation;
use crate::kv;
use crate::kv::Versionstamp;
use crate::kv::tuple::{self, Pack, Unpack, Unpacker};

/// The place of a save or delete in its store's history. Later changes have greater versions.
///
/// As text it is a record's *change tag*: URL-safe, and different after every save. Inside the
/// transaction that writes it, a version is [pending](Self::is_pending).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub(crate) incarnation: Incarnation,
    pub(crate) stamp: Versionstamp,
}

impl Version {
    /// Returns whether the change is yet to be committed, which will give it its real version.
    pub fn is_pending(self) -> bool {
        self.stamp.is_pending()
    }
}

impl Pack for Version {
    fn pack_into(&self, out: &mut Vec<u8>) {
        (self.incarnation, self.stamp).pack_into(out);
    }
}

impl Unpack<'_> for Version {
    fn unpack_from(input: &mut Unpacker<'_>) -> kv::Result<Self> {
        input.read().map(|(incarnation, stamp)| Self { incarnation, stamp })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64_URL_SAFE_NO_PAD.encode(tuple::pack(self)))
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(tag: &str) -> Result<Self> {
        let version =
            BASE64_URL_SAFE_NO_PAD.decode(tag).ok().and_then(|packed| tuple::unpack(&packed).ok());
        version.ok_or_else(|| {
            Error::invalid(format!("{} is not a change tag", lodger_schema::Value::from(tag)))
        })
    }
}

impl serde::Serialize for Version {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Version {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
    }
}
