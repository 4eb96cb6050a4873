//! Queries: from what a caller wants to the rows that answer it.
//!
//! A [`Query`](crate::Query) holds names and values. For each call they are [resolved](resolve)
//! against the schema into [predicates](crate::predicate); the [planner] picks the
//! [tables](crate::model::Table) to read and makes a [plan]; [streams](stream) walk its key ranges;
//! and [`matches`] loads and tests the records.

mod calls;
mod candidates;
mod direct;
mod explain;
mod leg;
mod matches;
mod plan;
mod planner;
mod records;
mod resolve;
mod run;
mod sort;
mod stream;
mod text;
mod usable;

use std::sync::Arc;

pub use records::Records;
pub(crate) use resolve::resolve;
use text::TextMatch;

/// The predicate of a query, which may match text.
pub(crate) type Predicate = crate::predicate::Predicate<Arc<TextMatch>>;
