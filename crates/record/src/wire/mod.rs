//! Reading keys straight from encoded records.
//!
//! A record is split into its [`Fields`] once. Paths that were compiled with the schema then pick
//! values out of it by field number, so typed and dynamic records are indexed by the same code and
//! no message is built on the way.

mod canonical;
mod datum;
mod extractor;
mod fields;
mod function;
mod guard;
mod projection;
mod tree;

pub(crate) use canonical::sort_maps;
pub(crate) use datum::{Datum, describe, operand, pack_columns, unpack_value, unpack_values};
pub(crate) use extractor::Extractor;
pub(crate) use fields::Fields;
pub(crate) use function::KeyFunctions;
pub(crate) use guard::Guard;
pub(crate) use projection::Projection;
pub(crate) use tree::{PathTree, any_element};
