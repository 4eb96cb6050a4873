//! The schemas that the tests in this package share.

#![allow(missing_docs, reason = "the test schemas have few comments")]

pub mod common {
    lodger::include_schema!("common");
}

/// One record type with every kind of index.
pub mod games {
    lodger::include_schema!("games");
}

/// Several record types, with most of what proto3 offers.
pub mod library {
    lodger::include_schema!("library");
}

/// proto2.
pub mod legacy {
    lodger::include_schema!("legacy");
}

/// Messages with no options, which tests give random keys and indexes.
pub mod things {
    lodger::include_schema!("things");
}

/// A file with no options, whose key and index are declared in Rust.
pub mod vendor {
    lodger::include_schema!("vendor");
}
