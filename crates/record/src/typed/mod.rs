//! How Rust types, generated or dynamic, meet the one code path that works on encoded records.

mod any;
mod arg;
mod key;
mod row;

pub use any::AnyRecord;
pub(crate) use any::check_depth;
pub use arg::{Arg, Columns, Enum, FromValue, Prefix};
pub(crate) use arg::{value_of, values_of};
pub use key::RecordKey;
pub(crate) use row::Loaded;
pub use row::{Record, Row, Stored, ToRecord};
