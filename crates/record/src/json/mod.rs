//! Records as JSON, by proto3's mapping, straight from and to their encoding.
//!
//! Whatever can be saved can be [printed](print) and [read] again to the same bits. The mapping has no
//! form for a few such values, so they get one of ours:
//!
//! | Value | JSON |
//! |---|---|
//! | A NaN other than the usual one | `"NaN(0xffc00000)"` |
//! | A number that a closed enum doesn't have | `{"@number": 7}` |
//! | A well-known type with no form, such as a `Timestamp` in the year 10000 | `{"@protobuf": "CICDmJ+vBw=="}` |
//!
//! The reader also takes what other tools write, as long as that has just one meaning.

mod names;
mod number;
mod print;
mod raw;
mod read;
mod scalar;
mod time;
mod well_known;

pub use self::names::{find_field, loosely};
pub use self::number::{Decimal, parse_float};
pub(crate) use self::print::Printed;
pub use self::raw::{Json, quoted};
pub use self::read::Dialect;
pub(crate) use self::read::{Standard, read};
pub use self::time::{parse_timestamp, timestamp_at};

const BINARY: &str = "@protobuf";
const ENUM_NUMBER: &str = "@number";
const ANY_TYPE: &str = "@type";
