//! `lodger salvage`: copies what is intact in a damaged folder.

use std::path::PathBuf;

use clap::Args;
use lodger::{Database, Loss, Schema};
use serde::Serialize;
use serde_json::json;

use crate::failure::Result;
use crate::output::{Output, counted, progress};
use crate::proto::ImportPath;

/// Copy all that can still be read from a damaged folder to a new database, and list what is lost
///
/// No process may have the damaged folder open. It is only read. The sync tokens of the tenants that are listed expire, and those
/// of all if a loss has no tenant. It exits with 0 once the new database is written.
#[derive(Args)]
#[command(after_help = "Example:\n  lodger salvage db db-saved")]
pub(crate) struct Salvage {
    /// The damaged database's folder
    #[arg(value_name = "DB")]
    source: PathBuf,

    /// The folder for the new database, which must be empty or missing
    #[arg(value_name = "NEW_DB")]
    destination: PathBuf,

    /// A .proto file that stands in for a schema that is lost; may be repeated
    #[arg(long = "schema", value_name = "FILE")]
    schemas: Vec<PathBuf>,

    #[command(flatten)]
    imports: ImportPath,

    #[arg(from_global)]
    read_only: bool,
}

#[derive(Serialize)]
struct Row {
    tenant: Option<String>,
    message: String,
}

impl Salvage {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let schemas = self.schemas.iter().map(|file| self.imports.compile(file));
        let schemas: Vec<Schema> = schemas.collect::<lodger::Result<_>>()?;
        let progress = progress::spinner("Salvaging".to_owned());
        let saved = Database::options().read_only(self.read_only).salvage(
            &self.source,
            &self.destination,
            &schemas,
        )?;
        drop(progress);

        let rows = |losses: &[Loss]| Vec::from_iter(losses.iter().map(Row::of));
        let document = json!({
            "stores": saved.stores,
            "records": saved.records,
            "lost": rows(&saved.lost),
            "unfinished": rows(&saved.unfinished),
        });
        let records = counted(saved.records, "record");
        let stores = counted(saved.stores, "store");
        let mut text = format!("Saved {records} in {stores}.");
        for (title, losses) in [("Lost", &saved.lost), ("Unfinished", &saved.unfinished)] {
            text.extend(losses.iter().map(|loss| format!("\n{title}: {loss}")));
        }
        if saved.lost.is_empty() {
            text.push_str("\nNothing is lost.");
        }
        out.answer(&document, text)
    }
}

impl Row {
    fn of(loss: &Loss) -> Self {
        Self {
            tenant: loss.tenant.as_ref().map(ToString::to_string),
            message: loss.message.clone(),
        }
    }
}
