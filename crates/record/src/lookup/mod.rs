//! Reading the indexes that answer questions of their own: ranks, searches and aggregates.

mod aggregate;
mod custom;
mod rank;
mod search;

pub use aggregate::{Aggregate, Group, Groups};
pub use custom::{CustomIndex, View};
pub use rank::{RankIndex, Ranked, Ranking};
pub use search::{Hit, Search, TextIndex};
