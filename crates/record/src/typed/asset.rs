//! The value of a field that stands for a file.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::ser::SerializeStruct;

use crate::kv;
use crate::kv::tuple::{Pack, Unpack, Unpacker};

/// A file in a store, as a record's field of the type `lodger.Asset` holds it.
///
/// [`RecordStore::put_asset`](crate::RecordStore::put_asset) gives one. It serializes as it stands in a record's JSON.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, prost::Message)]
pub struct Asset {
    /// The SHA-256 hash of its content.
    #[prost(bytes = "vec", tag = "1")]
    pub sha256: Vec<u8>,
    /// Its length in bytes.
    #[prost(uint64, tag = "2")]
    pub size: u64,
}

/// Names it by the start of its hash.
impl fmt::Display for Asset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("asset ")?;
        self.sha256.iter().take(8).try_for_each(|byte| write!(f, "{byte:02x}"))?;
        write!(f, " of {} bytes", self.size)
    }
}

impl serde::Serialize for Asset {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut fields = out.serialize_struct("Asset", 2)?;
        fields.serialize_field("sha256", &BASE64_STANDARD.encode(&self.sha256))?;
        fields.serialize_field("size", &self.size.to_string())?;
        fields.end()
    }
}

/// It packs as the key of the index that an asset's field has.
impl Pack for Asset {
    fn pack_into(&self, out: &mut Vec<u8>) {
        (&self.sha256[..], self.size).pack_into(out);
    }
}

impl Unpack<'_> for Asset {
    fn unpack_from(input: &mut Unpacker<'_>) -> kv::Result<Self> {
        input.read().map(|(sha256, size)| Self { sha256, size })
    }
}
