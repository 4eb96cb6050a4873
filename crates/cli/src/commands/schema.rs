use std::path::PathBuf;

use clap::Subcommand;
use serde_json::json;

use crate::failure::Result;
use crate::output::Output;
use crate::proto::ImportPath;

/// Work with schemas
#[derive(Subcommand)]
pub(crate) enum Schema {
    /// Compile a schema, check its keys and indexes, and list its record types
    #[command(after_help = "Example:\n  lodger schema check proto/notes.proto -I vendor")]
    Check {
        /// The schema
        #[arg(value_name = "FILE.proto")]
        file: PathBuf,

        #[command(flatten)]
        imports: ImportPath,
    },
}

impl Schema {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let Self::Check { file, imports } = self;
        let schema = imports.compile(&file)?;
        let (id, types) = (schema.id(), schema.record_types().collect::<Vec<_>>());
        let sentence = format!("The schema {id} is valid. Record types: {}", types.join(", "));
        out.answer(&json!({"types": types, "schema": id}), sentence)
    }
}
