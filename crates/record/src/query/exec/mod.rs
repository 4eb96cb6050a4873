//! Running a plan: walking its key ranges, loading and testing records, and cutting pages.

pub(crate) mod direct;
pub(crate) mod matches;
pub(crate) mod range_scan;
pub(crate) mod records;
mod resume;
pub(crate) mod run;
pub(crate) mod sort;
pub(crate) mod stream;
