//! `lodger export`: prints every record of a type.

use std::io::{self, IsTerminal};

use clap::Args;
use indicatif::ProgressBar;

use crate::address::Records;
use crate::failure::Result;
use crate::output::{Form, Output, progress};
use crate::{escape, sql};

/// Print records as JSON Lines, or with --json as an array, for import to read back
#[derive(Args)]
#[command(after_help = "Example:\n  lodger export db user/42 Note > notes.jsonl")]
pub(crate) struct Export {
    #[command(flatten)]
    records: Records,

    /// Only the records that meet this SQL condition
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    condition: Option<String>,
}

impl Export {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let query = sql::select(&self.records.type_name, self.condition.as_deref())?;
        let records = self.records.store.open()?.iter(query);
        let _progress = if io::stdout().is_terminal() {
            ProgressBar::hidden()
        } else {
            progress::spinner("Exporting".to_owned())
        };
        if out.form != Form::Document {
            return records.into_iter().try_for_each(|record| out.json_line(&record?));
        }
        let mut is_empty = true;
        for record in records {
            let record = escape::json(&record?)?;
            out.write(if std::mem::take(&mut is_empty) { "[\n" } else { ",\n" })?;
            out.write(&record)?;
        }
        out.write(if is_empty { "[]\n" } else { "\n]\n" })
    }
}
