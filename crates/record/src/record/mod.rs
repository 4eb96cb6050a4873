//! Reading keys from protobuf bytes, and testing filters on them. Nothing here reads a store.

pub(crate) mod expr;
pub(crate) mod key;
pub(crate) mod numbered;
pub(crate) mod predicate;
pub(crate) mod registry;
pub(crate) mod stored;
pub(crate) mod wire;
