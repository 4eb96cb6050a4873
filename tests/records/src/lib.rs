//! The schemas that the tests in this package share.
