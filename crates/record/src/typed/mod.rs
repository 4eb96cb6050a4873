//! How Rust types, generated or dynamic, meet the one code path that works on encoded records.
//!
//! Rows and the [queries](query) for them are typed by each other: a [`Record`] starts a query, and a
//! query yields [`Row`]s. Nothing here reads a store.

mod any;
mod arg;
mod asset;
mod field;
mod filter;
pub(crate) mod page;
mod query;
mod row;
mod scan;

pub use self::any::AnyRecord;
pub(crate) use self::any::check_depth;
pub use self::arg::{Arg, Columns, Enum, FromValue, Prefix};
pub(crate) use self::arg::{value_of, values_of};
pub use self::asset::Asset;
pub use self::field::{Field, FieldName, ListField, MapField};
pub use self::filter::Filter;
pub use self::query::Query;
pub(crate) use self::query::Request;
pub(crate) use self::row::Loaded;
pub use self::row::{Record, Row, Shaped, Stored, ToRecord};
pub(crate) use self::scan::KeyScan;
pub use self::scan::Scan;
