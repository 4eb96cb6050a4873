//! Index kinds: the trait that ours implement, and that an application's own can.
//!
//! A kind turns the [`Change`] of one record into an [`Update`] of its index, which commits with the
//! record. It is registered with [`Options::index_kind`](crate::Options::index_kind), named in a
//! schema as `custom_kind`, and read through [`Reader::view`](crate::Reader::view).
//!
//! ```
//! use lodger::index::{Change, IndexKind, Update};
//! use lodger::kv::Atomic;
//!
//! /// Counts how often each key has ever been given to a record.
//! struct Assignments;
//!
//! impl IndexKind for Assignments {
//!     fn prepare(&self, change: &Change<'_>, update: &mut Update<'_>) -> lodger::Result<()> {
//!         for entry in change.entries()?.added {
//!             update.atomic(entry.columns(), Atomic::Add(1));
//!         }
//!         Ok(())
//!     }
//!
//!     fn keeps_history(&self) -> bool {
//!         true
//!     }
//!
//!     /// History can't be recomputed from the records.
//!     fn verify(&self, _: &mut lodger::index::Audit<'_>) -> lodger::Result<()> {
//!         Ok(())
//!     }
//! }
//!
//! let db = lodger::Database::options().index_kind("app.assignments", Assignments).temporary()?;
//! # Ok::<(), lodger::Error>(())
//! ```

pub use crate::indexing::{Audit, Change, Entries, Entry, IndexKind, Update};
pub use crate::query::custom::View;
