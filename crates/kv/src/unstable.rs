//! What Lodger's other crates need of this one. **Unstable:** any release may change all of it, which
//! is why they pin this crate exactly. Applications need none of it.

use std::sync::Arc;

pub use crate::password::without_password;
pub use crate::transaction::{CommitHook, Replication, Speculation};
use crate::{Database, Options};

/// Returns another handle of `db`, whose commits pass through `hook`.
#[must_use]
pub fn with_commit_hook(db: &Database, hook: Arc<dyn CommitHook>) -> Database {
    db.with_commit_hook(hook)
}

/// Returns whether `url` could do without its password, because this process finds the same one.
pub fn finds_password_of(options: &Options, url: &str) -> bool {
    crate::engine::finds_password_elsewhere(url, options)
}
