//! Rows that are printed as they come.

use lodger::{Continuation, Facet};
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

    /// Ends the list with where the next page starts, if there is one, and with a search's facets.
    pub(crate) fn end_page(self, next: Option<Continuation>, facets: &[Facet]) -> Result<()> {
        let counts = |facet: &Facet| {
            Vec::from_iter(
                facet.counts.iter().map(|(value, count)| json!({"value": value, "count": count})),
            )
        };
        let by_field = Value::from_iter(facets.iter().map(|facet| (&*facet.field, counts(facet))));
        let mut fields = vec![("next", json!(next))];
        fields.extend((!facets.is_empty()).then(|| ("facets", by_field.clone())));
        let out = self.end(&fields)?;
        match out.form {
            Form::Lines if !facets.is_empty() => {
                out.line(&escape::json(&json!({"facets": by_field}))?)?
            }
            Form::Table => facets
                .iter()
                .filter(|facet| !facet.counts.is_empty())
                .try_for_each(|facet| print_facet(out, facet))?,
            _ => {}
        }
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

fn print_facet(out: &mut Output, facet: &Facet) -> Result<()> {
    let field = escape::json(&facet.field)?;
    let row = |(value, count): &(lodger::Value, u64)| {
        Ok(Row::of("", &format!("{{{field}:{},\"hits\":{count}}}", escape::json(value)?)))
    };
    let rows: Vec<Row> = facet.counts.iter().map(row).collect::<Result<_>>()?;
    out.line("")?;
    out.line(&table::of_rows(&rows))
}
