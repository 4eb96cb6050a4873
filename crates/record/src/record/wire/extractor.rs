//! Computing the columns of a key from an encoded record.

use lodger_schema::{Column, Path, Scalar, Step, Term, Value};

use super::function::{self, KeyFunction};
use super::tree::check_row_count;
use super::{Datum, Fields, KeyFunctions, PathTree};
use crate::error::Result;

/// Columns, compiled so that they can be read from an encoded record and packed as keys.
pub(crate) struct Extractor {
    paths: PathTree,
    width: usize,
    columns: Vec<Source>,
}

struct Source {
    function: Option<KeyFunction>,
    /// The place in a row, and the type, of the field or of each argument.
    fields: Vec<(usize, Scalar)>,
    descending: bool,
}

/// The columns of one combination of a record's list elements.
pub(crate) struct KeyRow<'r> {
    columns: &'r [Source],
    fields: &'r [Datum<'r>],
}

impl Extractor {
    pub(crate) fn new(columns: &[Column], functions: &KeyFunctions) -> Self {
        let terms: Vec<(&Term, bool)> =
            columns.iter().map(|column| (&column.term, column.descending)).collect();
        Self::within(0, &terms, functions)
    }

    /// Reads from the list element that the first `depth` steps of every path lead to, as
    /// [`any_element`](super::any_element) hands it over.
    pub(crate) fn within(depth: usize, terms: &[(&Term, bool)], functions: &KeyFunctions) -> Self {
        let scalar = |path: &Path| path.scalar().cloned().unwrap_or(Scalar::Any);
        let mut paths = PathTree::default();
        for path in terms.iter().flat_map(|(term, _)| &term.paths) {
            paths.add(&Self::steps_from(depth, path.steps()), &scalar(path));
        }
        let field =
            |path: &Path| (paths.place(&Self::steps_from(depth, path.steps())), scalar(path));
        let columns = terms.iter().map(|&(term, descending)| Source {
            function: function::find(term, functions),
            fields: term.paths.iter().map(field).collect(),
            descending,
        });
        Self { columns: columns.collect(), width: paths.width(), paths }
    }

    /// Shortens a path to start at the element that its first `depth` steps lead to.
    pub(crate) fn steps_from(depth: usize, steps: &[Step]) -> Vec<Step> {
        let mut steps = steps[depth.saturating_sub(1)..].to_vec();
        if depth > 0 {
            steps[0].repeated = false;
        }
        steps
    }

    /// Calls `visit` with each of the record's rows. With no columns, there is one.
    pub(crate) fn for_each(
        &self,
        record: &Fields<'_>,
        mut visit: impl FnMut(KeyRow<'_>) -> Result<()>,
    ) -> Result<()> {
        if self.width == 0 {
            return visit(KeyRow { columns: &[], fields: &[] });
        }
        let rows = self.paths.rows(record)?;
        check_row_count(rows.len() / self.width)?;
        rows.chunks(self.width)
            .try_for_each(|fields| visit(KeyRow { columns: &self.columns, fields }))
    }

    /// Returns whether `test` holds for the packed columns of any row.
    pub(crate) fn any(&self, record: &Fields<'_>, test: impl Fn(&[u8]) -> bool) -> Result<bool> {
        let mut packed = Vec::with_capacity(32);
        for fields in self.paths.rows(record)?.chunks(self.width.max(1)) {
            packed.clear();
            KeyRow { columns: &self.columns, fields }.pack(.., &mut packed)?;
            if test(&packed) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Packs columns that cross no list, and returns whether any is null.
    pub(crate) fn pack(&self, record: &Fields<'_>, out: &mut Vec<u8>) -> Result<bool> {
        KeyRow { columns: &self.columns, fields: &self.paths.rows(record)? }.pack(.., out)
    }
}

impl KeyRow<'_> {
    /// Appends some of the columns, and returns whether any of those is null.
    pub(crate) fn pack(
        &self,
        columns: impl std::ops::RangeBounds<usize>,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        let mut has_null = false;
        for column in &self.columns[(columns.start_bound().cloned(), columns.end_bound().cloned())]
        {
            let result: Value;
            let datum = match &column.function {
                None => self.fields[column.fields[0].0],
                Some(function) => {
                    let arguments: Vec<Value> = column
                        .fields
                        .iter()
                        .map(|(place, scalar)| self.fields[*place].to_value(scalar))
                        .collect();
                    result = if arguments.contains(&Value::Null) {
                        Value::Null
                    } else {
                        function(&arguments)?
                    };
                    Datum::of(&result)
                }
            };
            has_null |= datum == Datum::Null;
            datum.pack_column(column.descending, out);
        }
        Ok(has_null)
    }
}
