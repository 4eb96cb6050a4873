//! How Rust types, generated or dynamic, meet the one code path that works on encoded records.
//!
//! Rows and the [queries](query) for them are typed by each other: a [`Record`] starts a query, and a
//! query yields [`Row`]s. Nothing here reads a store.

mod any;
mod arg;
mod field;
mod filter;
mod query;
mod row;
mod scan;

pub use any::AnyRecord;
pub(crate) use any::check_depth;
pub use arg::{Arg, Columns, Enum, FromValue, Prefix};
pub(crate) use arg::{value_of, values_of};
pub use field::{Field, FieldName, ListField, MapField};
pub use filter::Filter;
pub use query::Query;
pub(crate) use query::Request;
pub(crate) use row::Loaded;
pub use row::{Record, Row, Stored, ToRecord};
pub(crate) use scan::KeyScan;
pub use scan::Scan;
