//! One result in three forms: a table for a terminal, JSON Lines for a pipe, a document for `--json`.

mod list;
pub(crate) mod progress;
mod table;

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use lodger::prost_types::Timestamp;
use lodger::{Error, ErrorKind};
use serde::Serialize;

pub(crate) use list::List;

use crate::escape;
use crate::failure::{Failure, Result, reword};

const ROWS_IN_A_TABLE: usize = 50;

/// How often a command that only waits [looks](Output::check_interrupt) whether it should go on.
pub(crate) const LOOK_FOR_INTERRUPT: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Table,
    Lines,
    Document,
}

pub(crate) struct Output {
    pub(crate) form: Form,
    stdout: BufWriter<StdoutLock<'static>>,
    /// Why the first row that was passed over couldn't be printed, and how many there were.
    unprinted: Option<(lodger::Error, u64)>,
    /// In a shell, Ctrl-C sets it.
    pub(crate) interrupt: Arc<AtomicBool>,
}

impl Output {
    pub(crate) fn new(as_document: bool) -> Self {
        let form = match (as_document, io::stdout().is_terminal()) {
            (true, _) => Form::Document,
            (false, true) => Form::Table,
            (false, false) => Form::Lines,
        };
        Self {
            form,
            stdout: BufWriter::with_capacity(64 << 10, io::stdout().lock()),
            unprinted: None,
            interrupt: Arc::default(),
        }
    }

    /// Returns how many rows to print. Only a person gets fewer than all without asking.
    pub(crate) fn limit(&self, asked: Option<usize>) -> usize {
        asked.unwrap_or(if self.form == Form::Table { ROWS_IN_A_TABLE } else { usize::MAX })
    }

    /// Ends a listing that the user has seen enough of.
    pub(crate) fn check_interrupt(&self) -> Result<()> {
        if self.interrupt.load(Relaxed) {
            return Err(Error::new(ErrorKind::Cancelled, "interrupted").into());
        }
        Ok(())
    }

    /// Prints a result that fits a sentence.
    pub(crate) fn answer(&mut self, result: &impl Serialize, sentence: impl Display) -> Result<()> {
        match self.form {
            Form::Table => self.line(&escape::lines(&sentence.to_string())),
            Form::Lines | Form::Document => self.json_line(result),
        }
    }

    /// Prints the fields of one object, in full.
    pub(crate) fn object(&mut self, object: &impl Serialize) -> Result<()> {
        match self.form {
            Form::Table => {
                self.line(&table::upright(table::Row::of("value", &escape::json(object)?)))
            }
            Form::Lines | Form::Document => self.json_line(object),
        }
    }

    /// Starts a result of many rows, which a document holds under `name`.
    pub(crate) fn list(&mut self, name: &'static str) -> List<'_> {
        List::new(self, name)
    }

    /// Tells a person something on standard error, where it stays out of a pipe's data.
    pub(crate) fn remark(&mut self, remark: impl Display) -> Result<()> {
        self.flush()?;
        if self.form != Form::Document {
            writeln!(io::stderr(), "{}", escape::line(&remark.to_string()))
                .map_err(Failure::of_output)?;
        }
        Ok(())
    }

    /// Takes the outcome of work that has followed a change. The change has happened either way.
    pub(crate) fn after_success(&mut self, outcome: lodger::Result<()>) -> Result<()> {
        outcome.or_else(|error| self.remark(format_args!("Left to maintenance: {error}")))
    }

    pub(crate) fn json_line(&mut self, value: &impl Serialize) -> Result<()> {
        self.line(&escape::json(value)?)
    }

    /// Prints text that is already safe for a terminal.
    pub(crate) fn write(&mut self, text: &str) -> Result<()> {
        self.stdout.write_all(text.as_bytes()).map_err(Failure::of_output)
    }

    /// Names a row that can't be printed. The command goes on, and fails at its end.
    pub(crate) fn pass_over(&mut self, error: lodger::Error) -> Result<()> {
        let Some((_, count)) = &mut self.unprinted else {
            self.unprinted = Some((error, 1));
            return Ok(());
        };
        *count += 1;
        writeln!(io::stderr(), "error: {}", escape::line(&error.to_string()))
            .map_err(Failure::of_output)
    }

    pub(crate) fn finish(&mut self) -> Result<()> {
        self.flush()?;
        let Some((first, count)) = self.unprinted.take() else { return Ok(()) };
        let rest = format!("all but {} were printed", counted(count, "record"));
        Err(reword(&first, |cause| format!("{cause}; {rest}")).into())
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.stdout.flush().map_err(Failure::of_output)
    }

    pub(crate) fn line(&mut self, text: &str) -> Result<()> {
        self.write(text)?;
        self.write("\n")
    }
}

/// Returns "1 record" or "2 records".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn rfc3339(time: SystemTime) -> String {
    Timestamp::from(time).to_string()
}
