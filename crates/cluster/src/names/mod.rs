//! A registry of unique names, such as usernames, handles and slugs, that stands up to a land rush.
//!
//! A name is a record, so a claim is an optimistic transaction that exactly one contender wins. The
//! far more frequent question, whether a name is free, goes to a [`Tier`] that holds every taken name
//! and follows the records' change feed. The database stays the truth: a tier that is wrong can only
//! make a claim fail, and that claim puts it right.
//!
//! ```
//! use lodger_cluster::names::{Claim, Names};
//!
//! let names = Names::open(&lodger::Database::temporary()?)?;
//! assert_eq!(names.claim("Ada", "user 1")?, Claim::Won);
//! assert_eq!(names.claim("ＡＤＡ", "user 2")?, Claim::Taken);
//! assert_eq!(names.check(&["ada", "grace"])?, [false, true]);
//! assert_eq!(names.suggest("Ada Lovelace", 2)?, ["adalovelace", "ada.lovelace"]);
//! # Ok::<(), lodger::Error>(())
//! ```

mod claims;
mod log;
#[cfg(feature = "memcached")]
mod memcached;
mod memory;
mod options;
mod registry;
mod rename;
mod spelling;
mod stats;
mod suggest;
pub(crate) mod transfer;

#[allow(
    unreachable_pub,
    dead_code,
    reason = "generated code is public, and has a handle for everything"
)]
mod schema {
    lodger::include_schema!("lodger_names");
}

pub use claims::{Claim, Holder};
use lodger::Result;
pub use log::{Log, LogBatch};
#[cfg(feature = "memcached")]
pub use memcached::Memcached;
pub use memory::InProcess;
pub use options::Options;
pub use registry::Names;
pub use stats::{Meter, Stats};

/// Stands for a name in a cache: a 128-bit hash of its key, seeded by its registry.
///
/// Among 50 million names, the chance that any two share one is below 10⁻²³.
pub type Digest = u128;

/// A cache of all names that are taken. Each belongs to one registry.
pub trait Tier: Send + Sync + 'static {
    /// Returns whether each name is taken. It fails if it has no part that it can trust.
    fn contains(&self, names: &[Digest]) -> Result<Vec<bool>>;

    /// Notes what the database has just said. What it fails to note, the log will bring.
    fn note(&self, name: Digest, is_taken: bool);

    /// Reads the log from where it last stopped to the end, and fills any part that has been lost.
    fn catch_up(&self, log: &Log) -> Result<()>;
}
