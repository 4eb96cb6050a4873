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

pub(crate) mod aggregate;
mod change;
mod model;
pub(crate) mod rank;
pub(crate) mod text;
mod update;
pub(crate) mod value;

pub use change::{Change, Entries, Entry};
pub(crate) use model::IndexModel;
pub use update::Update;
pub(crate) use update::Write;

use crate::Result;
pub use crate::lookup::View;
pub use crate::verify::Audit;

/// How one kind of index follows its records.
pub trait IndexKind: Send + Sync + 'static {
    /// Says what `change` does to the index. An error refuses the save or delete.
    ///
    /// It isn't called for a save that leaves all fields of the index as they were.
    fn prepare<'a>(&self, change: &Change<'a>, update: &mut Update<'a>) -> Result<()>;

    /// Reports where the index disagrees with the records.
    ///
    /// The default [replays](Audit::replay) every record, which suits a kind whose contents follow
    /// from the present records and that doesn't use [`Update::then`].
    fn verify(&self, audit: &mut Audit<'_>) -> Result<()> {
        audit.replay(self, ())
    }

    /// Returns whether the index remembers records that are gone. Moves and backups then copy its
    /// keys as they are, where they would otherwise build it again from the records.
    fn keeps_history(&self) -> bool {
        false
    }
}
