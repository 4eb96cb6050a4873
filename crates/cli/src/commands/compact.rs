//! `lodger compact`: gives back the space of what was overwritten or removed.

use clap::Args;
use indicatif::HumanBytes;
use serde_json::json;

use crate::address::Db;
use crate::failure::Result;
use crate::output::{Output, progress};

/// Rewrite the files without what has been overwritten or removed
///
/// It needs room for a second copy of what is left, and fails with no harm done if there is none.
#[derive(Args)]
#[command(after_help = "Example:\n  lodger maintain db && lodger compact db")]
pub(crate) struct Compact {
    #[command(flatten)]
    db: Db,
}

impl Compact {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let db = self.db.open()?;
        let before = db.disk_bytes()?;
        let progress = progress::spinner("Compacting".to_owned());
        db.compact()?;
        drop(progress);
        let after = db.disk_bytes()?;
        out.answer(
            &json!({"bytes_before": before, "bytes_after": after}),
            format!("Compacted {} to {}.", HumanBytes(before), HumanBytes(after)),
        )
    }
}
