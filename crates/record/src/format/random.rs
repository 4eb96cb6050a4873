use std::hash::{BuildHasher, RandomState};

/// Returns an id that isn't zero, and that no seed of the application's can make us repeat.
pub(crate) fn id() -> u64 {
    RandomState::new().hash_one(()).max(1)
}
