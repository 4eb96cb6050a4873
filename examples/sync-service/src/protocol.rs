//! What devices and the service send each other, as JSON.

use lodger::{SyncToken, Version};
use serde::{Deserialize, Serialize};

use crate::tasks::Task;

/// A task and its change tag, or `None` if there is no such task.
pub(crate) type Tagged = Option<(Task, Version)>;

#[derive(Serialize, Deserialize)]
pub(crate) enum Pulled {
    Changes { changes: Vec<(String, Tagged)>, token: SyncToken, more: bool },
    StartAgain,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Push {
    pub(crate) request_id: String,
    pub(crate) edits: Vec<PushedEdit>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum PushedEdit {
    Insert(Task),
    Update(Task, Version),
    Delete(String, Version),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Pushed {
    Tags(Vec<Option<Version>>),
    /// Nothing was written, because the service has this in place of what one edit expected.
    Conflict {
        item: usize,
        theirs: Tagged,
    },
}
