//! How a command ends early, and what it then prints and returns.

use std::error::Error as _;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use lodger::{Error, ErrorKind};
use serde_json::json;

use crate::escape;

pub(crate) type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) enum Failure {
    Failed(Error),
    /// Wrong arguments, or a request for the help or the version.
    Usage(clap::Error),
    /// Whoever read our output has seen enough.
    PipeClosed,
}

impl Failure {
    pub(crate) fn of_output(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::PipeClosed,
            _ => Error::new(ErrorKind::Storage, format!("can't write the output: {error}")).into(),
        }
    }

    /// Says on which line of a script it happened.
    pub(crate) fn on_line(self, line: usize) -> Self {
        let error = match self {
            Self::Failed(error) => error,
            Self::Usage(usage) => invalid(
                Vec::from_iter(
                    usage_message(&usage)
                        .lines()
                        .take_while(|line| !line.is_empty())
                        .map(str::trim),
                )
                .join(" "),
            ),
            Self::PipeClosed => return self,
        };
        reword(&error, |cause| format!("line {line}: {cause}")).into()
    }

    pub(crate) fn report(self, as_json: bool) -> ExitCode {
        let expiry = if let Self::Failed(error) = &self { error.expiry() } else { None };
        let (code, kind, message, for_people) = match self {
            Self::PipeClosed => return ExitCode::SUCCESS,
            Self::Usage(help) if !help.use_stderr() => {
                let printed = help.print().map_err(Self::of_output);
                return printed.map_or_else(|error| error.report(as_json), |()| ExitCode::SUCCESS);
            }
            Self::Usage(usage) => (
                2,
                ErrorKind::InvalidArgument,
                usage_message(&usage),
                escape::lines(&usage.to_string()),
            ),
            Self::Failed(error) => {
                let message = with_causes(&error);
                let line = format!("error: {}", escape::line(&message));
                (1, error.kind(), message, line)
            }
        };
        let mut document = json!({"error": {"kind": format!("{kind:?}"), "message": message}});
        if let Some(expiry) = expiry {
            document["error"]["reason"] = json!(format!("{expiry:?}"));
        }
        let text = if as_json { escape::json(&document).unwrap_or(for_people) } else { for_people };
        // With standard error gone, the exit code is all that is left to say it with.
        let _ = writeln!(io::stderr(), "{text}");
        ExitCode::from(code)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(crate) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Error {
    let is_missing = error.kind() == io::ErrorKind::NotFound;
    let kind = if is_missing { ErrorKind::NotFound } else { ErrorKind::Storage };
    Error::new(kind, format!("can't read {}: {error}", path.display()))
}

pub(crate) fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::new(ErrorKind::Storage, format!("can't write {}: {error}", path.display()))
}

pub(crate) fn read(path: &Path) -> lodger::Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| unreadable(path, &error))
}

/// Returns an error of the same kind, with its message set in a longer one.
pub(crate) fn reword(error: &Error, sentence: impl FnOnce(String) -> String) -> Error {
    Error::new(error.kind(), sentence(with_causes(error)))
}

fn usage_message(usage: &clap::Error) -> String {
    let text = usage.to_string();
    text.strip_prefix("error: ").unwrap_or(&text).trim_end().to_owned()
}

fn with_causes(error: &Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.fold(error.to_string(), |message, cause| format!("{message}: {cause}"))
}
