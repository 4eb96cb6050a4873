//! Syncing a device: reading the [feed](crate::feed) from a token, and applying its edits.

mod batch;
mod changes;
mod edit;
mod follow;
mod legacy;
mod lineage;
mod mask;
mod purge;
mod token;
mod zones;

pub(crate) use batch::requests_after;
pub use batch::{Applied, Batch};
pub use changes::{Change, Changes, Feed};
pub use edit::Edit;
pub(crate) use lineage::Ending;
pub(crate) use token::Progress;
pub use token::SyncToken;
pub use zones::ZoneChanges;
