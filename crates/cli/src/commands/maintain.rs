use clap::Args;
use serde_json::json;

use crate::address::Db;
use crate::failure::Result;
use crate::output::{Output, counted, progress};

/// Free the space of deleted stores
#[derive(Args)]
pub(crate) struct Maintain {
    #[command(flatten)]
    db: Db,
}

impl Maintain {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let db = self.db.open()?;
        let progress = progress::spinner("Maintaining".to_owned());
        let swept = db.maintain()?.stores_swept;
        db.flush()?;
        drop(progress);
        let sentence = format!("Freed the space of {}.", counted(swept, "deleted store"));
        out.answer(&json!({"stores_swept": swept}), sentence)
    }
}
