//! Taking a store elsewhere: moves, backups and restores.
//!
//! All of them [export] a store's feed as [parcels](parcel), and replay those into an [arrival]
//! through the ordinary write path, with their given versions and times. Indexes are built on the
//! way, so they needn't travel. The arrival is the store's next incarnation, and nobody can reach
//! it until one commit lists it in the directory.

mod arrival;
mod backup;
mod export;
mod frames;
mod moving;
mod parcel;
mod restore;

pub use backup::Backup;
pub(crate) use export::versions;
pub use moving::{Move, finished_move, hand_over};
pub use restore::{BackupContents, Extra, Restore, stage};
