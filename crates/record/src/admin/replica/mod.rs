//! One node's copy of a store in a cluster. Only `lodger-cluster` uses it, through
//! [`unstable`](crate::unstable).
//!
//! A store in a cluster has a [`Replica`] on each of its nodes, and all hold the same keys and values.
//! Every commit at the home also puts a recording of itself in a log, and the other replicas replay
//! that. So a copy is exact, whatever kinds of index, builds or purges the writes belong to.
//!
//! Each replica knows the highest *epoch* that it has been told of, and refuses work from any lower.
//! Which replica is the home in which epoch is for the cluster's directory to say.
//! Its keys are listed in [`role`](crate::store::role).

mod follow;
mod inspect;
mod lifecycle;
mod log;

pub use self::follow::{Filled, FollowError};
pub use self::lifecycle::{NewStore, Replica};
pub use self::log::Position;
