//! `lodger conflicts`: lists the edits that sync couldn't keep.

use clap::Args;
use lodger::{AnyRecord, Conflict, ConflictReason, Value};
use serde::Serialize;

use crate::address::Store;
use crate::failure::Result;
use crate::output::Output;

const DISMISSED_AT_ONCE: usize = 100;

/// List the conflicts of a store that syncs with a server, each with the version that lost
#[derive(Args)]
#[command(after_help = "Example:\n  lodger conflicts laptop user/ada --json")]
pub(crate) struct Conflicts {
    #[command(flatten)]
    store: Store,

    /// Forget them once they are printed
    #[arg(long)]
    pub(super) dismiss: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(rename = "type")]
    record_type: &'a str,
    key: &'a [Value],
    kept: &'a Option<AnyRecord>,
    lost: &'a Option<AnyRecord>,
    reason: &'static str,
    #[serde(skip_serializing_if = "str::is_empty")]
    message: &'a str,
}

impl Conflicts {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let store = self.store.open()?;
        let mut list = out.list("conflicts");
        let mut printed = Vec::new();
        store.try_read(|tx| {
            tx.conflicts().try_for_each(|conflict| {
                let mut conflict = conflict?;
                list.push(&Row::of(&conflict))?;
                (conflict.kept, conflict.lost) = (None, None);
                printed.extend(self.dismiss.then_some(conflict));
                Result::<()>::Ok(())
            })
        })?;
        // Only what has got out is forgotten.
        list.end(&[])?.finish()?;
        for conflicts in printed.chunks(DISMISSED_AT_ONCE) {
            store.write(|tx| conflicts.iter().try_for_each(|conflict| tx.dismiss(conflict)))?;
        }
        Ok(())
    }
}

impl<'a> Row<'a> {
    fn of(conflict: &'a Conflict) -> Self {
        let Conflict { key, kept, lost, message, .. } = conflict;
        let reason = match conflict.reason {
            ConflictReason::BothChanged => "both_changed",
            ConflictReason::Deleted => "deleted",
            ConflictReason::Duplicate => "duplicate",
            ConflictReason::Quota => "quota",
            ConflictReason::Denied => "denied",
            ConflictReason::Reference => "reference",
            ConflictReason::Diverged => "diverged",
            _ => "invalid",
        };
        Self { record_type: key.record_type(), key: key.values(), kept, lost, reason, message }
    }
}
