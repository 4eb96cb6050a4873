//! The arguments that say how to read a file of data.

use std::path::Path;

use clap::Args;
use lodger::Result;
use lodger_import::{Format, Source};

#[derive(Args)]
pub(crate) struct SourceOptions {
    /// json, csv, tsv or sqlite; by default it is told from the file
    #[arg(long)]
    format: Option<Format>,

    /// The table or view of a SQLite file
    #[arg(long, value_name = "T")]
    table: Option<String>,

    /// The encoding of text that isn't UTF-8 and has no byte-order mark, such as windows-1252
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
}

impl SourceOptions {
    /// Takes `-` for standard input.
    pub(crate) fn open(&self, file: &Path) -> Result<Source> {
        let source =
            if file == "-" { Source::stream(std::io::stdin()) } else { Source::open(file)? };
        let source = self.format.into_iter().fold(source, Source::format);
        let source = self.table.iter().fold(source, Source::table);
        Ok(self.encoding.iter().fold(source, Source::encoding))
    }
}
