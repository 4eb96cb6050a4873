//! `lodger completions`: prints a script for a shell.

use clap::{Args, CommandFactory};
use clap_complete::Shell;
use serde_json::json;

use crate::Cli;
use crate::failure::Result;
use crate::output::{Form, Output};

/// Print a shell's completion script
#[derive(Args)]
#[command(after_help = "Example:\n  source <(lodger completions bash)")]
pub(crate) struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        // The generator panics if a write fails, so it is given memory to write to.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "lodger", &mut script);
        let script = String::from_utf8_lossy(&script);
        match out.form {
            Form::Document => out.json_line(&json!({"script": script})),
            Form::Table | Form::Lines => out.write(&script),
        }
    }
}
