//! Reading keys straight from encoded records.
//!
//! A record is split into its [`Fields`] once. Paths that were compiled with the schema then pick
//! values out of it by field number, so typed and dynamic records are indexed by the same code and
//! no message is built on the way.

pub(crate) mod amend;
mod canonical;
#[cfg(feature = "collate")]
mod collation;
mod datum;
mod extractor;
mod fields;
pub(crate) mod function;
mod guard;
pub(crate) mod message;
pub(crate) mod patch;
mod projection;
mod tree;
pub(crate) mod unknown;

pub(crate) use self::canonical::{Encoder, canonical, check_required};
pub(crate) use self::datum::{Datum, describe, operand, pack_columns, unpack_value, unpack_values};
pub(crate) use self::extractor::Extractor;
pub(crate) use self::fields::{Fields, Wire};
pub(crate) use self::function::KeyFunctions;
pub(crate) use self::guard::Guard;
pub(crate) use self::projection::Projection;
pub(crate) use self::tree::{PathTree, any_element};
