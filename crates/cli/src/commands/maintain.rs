//! `lodger maintain`: does now the work that can wait.

use std::time::Duration;

use clap::Args;
use lodger::Maintenance;
use serde_json::json;

use crate::address::Db;
use crate::failure::Result;
use crate::output::{Output, counted, progress};

const KEEP_DAYS: u32 = 90;

/// Delete expired records and unused assets, erase what was deleted from the files, purge old deletions from the change feeds, and build indexes
#[derive(Args)]
#[command(after_help = "Example:\n  lodger maintain db --keep-days 30")]
pub(crate) struct Maintain {
    #[command(flatten)]
    db: Db,

    /// Keep deletions for this long; a client that has been away for longer must start again
    #[arg(long, value_name = "DAYS", default_value_t = KEEP_DAYS)]
    keep_days: u32,
}

impl Maintain {
    pub(crate) fn deletion(&self) -> Option<String> {
        let age = counted(self.keep_days.into(), "day");
        (self.keep_days < KEEP_DAYS).then(|| format!("Purge the deletions older than {age}?"))
    }

    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let db = self
            .db
            .open_keeping_deletions(Duration::from_secs(u64::from(self.keep_days) * 24 * 3600))?;
        let progress = progress::spinner("Maintaining".to_owned());
        let Maintenance {
            stores_swept,
            zones_finished,
            deletions_purged,
            indexes_built,
            records_expired,
            assets_removed,
            ..
        } = db.maintain()?;
        drop(progress);
        let stores = counted(stores_swept, "deleted store");
        let zones = counted(zones_finished, "zone");
        let sentence = format!(
            "Swept {stores}, finished {zones} and {}, purged {}, and removed {} and {}.",
            counted(indexes_built, "index build"),
            counted(deletions_purged, "deletion"),
            counted(records_expired, "expired record"),
            counted(assets_removed, "unused asset")
        );
        let done = json!({
            "stores_swept": stores_swept,
            "zones_finished": zones_finished,
            "deletions_purged": deletions_purged,
            "indexes_built": indexes_built,
            "records_expired": records_expired,
            "assets_removed": assets_removed,
        });
        out.answer(&done, sentence)
    }
}
