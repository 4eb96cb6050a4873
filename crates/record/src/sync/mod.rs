//! Sync: reading the [feed](crate::store::feed) from a token, and applying edits with conditions.
//!
//! On those stand the two sides of the sync protocol, without any network: a server's store is a
//! [`hub`], a [`device`] keeps its own in step with that, and they exchange [`messages`].

mod batch;
mod changes;
pub(crate) mod device;
mod edit;
mod follow;
pub(crate) mod hub;
mod legacy;
mod live;
mod mask;
mod merge;
pub mod messages;
mod purge;
mod token;
mod zones;

pub(crate) use self::batch::requests_after;
pub use self::batch::{Applied, Batch};
pub use self::changes::{Change, Changes, Feed};
pub use self::device::{Conflict, ConflictReason};
pub use self::edit::Edit;
pub use self::live::Live;
pub(crate) use self::token::Progress;
pub use self::token::SyncToken;
pub use self::zones::ZoneChanges;
