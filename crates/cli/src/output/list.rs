//! Rows that are printed as they come.

use lodger::Continuation;
use serde::Serialize;
use serde_json::{Value, json};

use super::table::{self, Row};
use super::{Form, Output};
use crate::escape;
use crate::failure::Result;

/// A table needs all its rows to choose its widths, so a long result becomes several tables.
const ROWS_HELD: usize = 1000;

/// A document opens at the first row and closes in [`end`](Self::end). So an error leaves either
/// nothing or broken JSON, and never something that passes for the whole result.
#[must_use]
pub(crate) struct List<'o> {
    out: &'o mut Output,
    name: &'static str,
    is_empty: bool,
    held: Vec<Row>,
}

impl<'o> List<'o> {
    pub(super) fn new(out: &'o mut Output, name: &'static str) -> Self {
        Self { out, name, is_empty: true, held: Vec::new() }
    }

    pub(crate) fn push(&mut self, row: &impl Serialize) -> Result<()> {
        self.out.check_interrupt()?;
        let json = match escape::json(row) {
            Ok(json) => json,
            Err(error) => return self.out.pass_over(error),
        };
        let is_first = std::mem::replace(&mut self.is_empty, false);
        match self.out.form {
            Form::Lines => self.out.line(&json),
            Form::Document => {
                if is_first {
                    self.open_document()?
                } else {
                    self.out.write(",")?
                }
                self.out.write(&json)
            }
            Form::Table => {
                self.held.push(Row::of(self.name, &json));
                if self.held.len() == ROWS_HELD { self.print_held() } else { Ok(()) }
            }
        }
    }

    /// Ends the list. A document also gets `fields`.
    pub(crate) fn end(mut self, fields: &[(&str, Value)]) -> Result<&'o mut Output> {
        match self.out.form {
            Form::Lines => {}
            Form::Table if self.is_empty => self.out.line(&format!("No {}.", self.name))?,
            Form::Table => self.print_held()?,
            Form::Document => {
                if self.is_empty {
                    self.open_document()?;
                }
                self.out.write("]")?;
                for (name, value) in fields {
                    self.out.write(&format!(",\"{name}\":{}", escape::json(value)?))?;
                }
                self.out.line("}")?;
            }
        }
        Ok(self.out)
    }

    /// Ends the list with where the next page starts, if there is one.
    pub(crate) fn end_page(self, next: Option<Continuation>) -> Result<()> {
        let out = self.end(&[("next", json!(next))])?;
        next.map_or(Ok(()), |next| out.remark(format_args!("More follow: --after {next}")))
    }

    fn open_document(&mut self) -> Result<()> {
        self.out.write(&format!("{{\"{}\":[", self.name))
    }

    fn print_held(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.held);
        if rows.is_empty() { Ok(()) } else { self.out.line(&table::of_rows(&rows)) }
    }
}
