//! `lodger token`: signs a JWT for `lodger serve --secret-file`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use serde_json::json;

use crate::failure::{Result, read};
use crate::output::Output;

/// Sign a JWT that reaches user/SUBJECT and the stores under that
#[derive(Args)]
#[command(after_help = "Example:\n  lodger token ada --secret-file secret > ada.jwt")]
pub(crate) struct Token {
    /// The user; it is one segment of a path, even if it has a /
    subject: String,

    /// The file that the server has too
    #[arg(long, value_name = "FILE")]
    secret_file: PathBuf,

    /// How long it is valid
    #[arg(long, value_name = "N", default_value_t = 24, value_parser = clap::value_parser!(u32).range(1..))]
    hours: u32,
}

impl Token {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let lifetime = Duration::from_hours(self.hours.into());
        let token = lodger_sync::sign(read_secret(&self.secret_file)?, &self.subject, lifetime)?;
        out.answer(&json!({"token": token}), &token)
    }
}

/// The line end after a secret of text isn't part of it.
pub(super) fn read_secret(file: &Path) -> lodger::Result<Vec<u8>> {
    let bytes = read(file)?;
    Ok(str::from_utf8(&bytes)
        .map_or(&bytes[..], |text| text.trim_end_matches(['\r', '\n']).as_bytes())
        .to_vec())
}
