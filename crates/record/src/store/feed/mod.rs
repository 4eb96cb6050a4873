//! The change feed: every record once, in its latest state or as a deletion, in commit order.
//!
//! A write takes its record's entry out of the feed and puts a new one at the end, under a
//! [`Version`](crate::Version) that the commit assigns. So writers don't conflict over the end of
//! the feed, and no entry can appear behind a place that a reader has passed.
//!
//! Saves and deletions lie apart, so that a first sync never walks old deletions. Both are split
//! into *lanes*: one for each zone, and one, keyed by null, that repeats all zones but `""`. One zone
//! is then one lane and the whole store is two, and a store without zones writes each entry once.

mod entry;
mod lanes;

pub(crate) use self::entry::{ALL_OTHER_ZONES, FeedEntry, Tombstone, set_value};
pub(crate) use self::lanes::{FeedItem, FeedItems, head, head_or, last_between};

pub(crate) const FEED: &str = "the change feed";
