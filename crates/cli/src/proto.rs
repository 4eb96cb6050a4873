//! Compiling a `.proto` file that is named on the command line.

use std::path::{Path, PathBuf};

use clap::Args;
use lodger::{Error, ErrorKind, Result, Schema};

use crate::failure::unreadable;

#[derive(Args)]
pub(crate) struct ImportPath {
    /// Look for the schema's imports in this folder, before its own; may be repeated
    #[arg(short = 'I', long = "include", value_name = "DIR")]
    folders: Vec<PathBuf>,
}

impl ImportPath {
    pub(crate) fn compile(&self, file: &Path) -> Result<Schema> {
        // A file that is missing isn't a schema that is invalid.
        file.metadata().map_err(|error| unreadable(file, &error))?;
        let encoded = lodger_build::Builder::new()
            .encode(&[file], &self.folders)
            .map_err(|error| Error::new(ErrorKind::InvalidSchema, error.to_string()))?;
        Schema::decode(&encoded)
    }
}
