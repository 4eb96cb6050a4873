//! The change feed: every record once, in its latest state or as a deletion, in commit order.
//!
//! A write takes its record's entry out of the feed and puts a new one at the end, under a
//! [`Version`] that the commit assigns. So writers don't conflict over the end of the feed, and no
//! entry can appear behind a place that a reader has passed.
//!
//! Saves and deletions lie apart, so that a first sync never walks old deletions. Both are split
//! into *lanes*: one for each zone, and one, keyed by null, that repeats all zones but `""`. One zone
//! is then one lane and the whole store is two, and a store without zones writes each entry once.

mod batch;
mod edit;
mod entry;
mod feed;
mod follow;
mod lanes;
mod legacy;
mod lineage;
mod mask;
mod purge;
mod token;
mod version;
mod zones;

pub(crate) use batch::requests_after;
pub use batch::{Applied, Batch};
pub use edit::Edit;
pub(crate) use entry::{FeedEntry, Tombstone, set_value};
pub use feed::{Change, Changes, Feed};
pub(crate) use lanes::{Entries, Entry, head};
pub(crate) use lineage::Ending;
pub(crate) use token::Progress;
pub use token::SyncToken;
pub use version::Version;
pub use zones::ZoneChanges;
