//! Queries: from what a caller wants to the rows that answer it.
//!
//! A [`Query`](crate::Query) holds names and values. For each call they are [resolved](resolve)
//! against the schema into [predicates](crate::record::predicate); the [planner] picks the
//! [tables](crate::schema::table::Table) to read and makes a [plan]; [streams](stream) walk its key ranges;
//! and [`matches`] loads and tests the records.

pub(crate) mod aggregate;
mod calls;
pub(crate) mod custom;
pub(crate) mod exec;
mod plan;
pub(crate) mod rank;
#[cfg(feature = "search")]
pub(crate) mod search;
#[cfg(feature = "search")]
mod text_match;

use std::sync::Arc;

use self::plan::text::TextMatch;

/// The predicate of a query, which may match text.
pub(crate) type Predicate = crate::record::predicate::Predicate<Arc<dyn TextMatch>>;
