//! Syncing a device: reading the [feed](crate::store::feed) from a token, and applying its edits.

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

pub(crate) use self::batch::requests_after;
pub use self::batch::{Applied, Batch};
pub use self::changes::{Change, Changes, Feed};
pub use self::edit::Edit;
pub(crate) use self::lineage::Ending;
pub(crate) use self::token::Progress;
pub use self::token::SyncToken;
pub use self::zones::ZoneChanges;
