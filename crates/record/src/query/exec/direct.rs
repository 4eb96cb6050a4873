//! The commonest plan, without the machinery that the others need: one range of one table, in which
//! every entry is a row.
//!
//! It gives the same pages and continuations as [`Matches`](super::matches::Matches) would.

use super::resume::Resume;
use crate::error::{OrCorrupt, Result};
use crate::kv::tuple::{Packed, Unpacker};
use crate::kv::{Bytes, KeyRange};
use crate::query::plan::{Plan, Span, Target};
use crate::schema::table::Table;
use crate::store::Reader;
use crate::typed::page::Budget;
use crate::typed::{Loaded, Request, Row};

/// A longer page would hold too many records at once, both encoded and decoded.
const LONGEST_PAGE: usize = 128;

pub(crate) struct Direct<'a> {
    table: &'a Table,
    target: &'a Target<'a>,
    span: Span,
    reverse: bool,
    rows: usize,
}

impl<'a> Direct<'a> {
    pub(crate) fn of(plan: &'a Plan<'a>, request: &Request) -> Option<Self> {
        let [branch] = &plan.branches[..] else { return None };
        let (seek, [target]) = (branch.source.seek()?, &branch.targets[..]) else { return None };
        let table = seek.table;
        let rows = request.paging.rows();
        let is_direct = plan.sort.is_none()
            && (1..=LONGEST_PAGE).contains(&rows)
            && request.paging.budget == Budget::new()
            && target.residual.is_true()
            && !(table.is_unique() || table.is_shared())
            && !(seek.repeats_records() || seek.is_lookup());
        let [span] = is_direct.then(|| seek.spans())?.try_into().ok()?;
        Some(Self { table, target, span, reverse: plan.reverse, rows })
    }

    /// Puts the page past `position` in `rows`, and returns where to go on unless it is the last.
    pub(crate) fn page<R: Row>(
        &self,
        reader: &Reader<'_>,
        position: Option<&[u8]>,
        rows: &mut Vec<R>,
    ) -> Result<Option<Resume>> {
        let state = &reader.state;
        let space = self.table.space(&state.keys);
        let Span { start, end, fixed, .. } = &self.span;
        let mut range = KeyRange::from(space.pack(Packed(start))..space.pack(Packed(end)));
        if let Some(position) = position {
            let last = space.pack((Packed(&start[..*fixed]), Packed(position)));
            range = if self.reverse { range.before(&last) } else { range.after(&last) };
        }
        let scan = reader.kv().range(range).limit(self.rows + 1);
        let mut entries = if self.reverse { scan.reverse() } else { scan }.rows()?;

        let prefix = space.prefix().len();
        let has_more = entries.len() > self.rows;
        entries.truncate(self.rows);
        let last = entries.last().filter(|_| has_more);
        *rows = self.rows_of(reader, &entries, prefix)?;
        Ok(last.map(|(key, _)| Resume::after(key[prefix + fixed..].to_vec())))
    }

    fn rows_of<R: Row>(
        &self,
        reader: &Reader<'_>,
        entries: &[(Bytes, Bytes)],
        prefix: usize,
    ) -> Result<Vec<R>> {
        let wanted = &self.target.wanted;
        let mut rows = Vec::with_capacity(entries.len());
        if self.table.index.is_none() {
            for (_, stored) in entries {
                rows.push(wanted.present(Loaded::open(wanted.record_type, stored)?)?);
            }
        } else if let Some(output) = wanted.output.as_ref().filter(|_| self.target.is_covered) {
            let recipe = self.table.recipe(Some(output));
            let mut body = Vec::with_capacity(128);
            for (key, covered) in entries {
                body.clear();
                recipe.restore(&[&key[prefix..]], covered, &mut body)?;
                rows.push(if recipe.is_exact {
                    Loaded::decode_part(wanted.record_type, &body)?
                } else {
                    wanted.present(Loaded::new(wanted.record_type, None, body[..].into())?)?
                });
            }
        } else {
            let mut keys = Vec::with_capacity(entries.len());
            for (key, _) in entries {
                let mut columns = Unpacker::new(&key[prefix..]);
                columns.skip(self.table.own_columns).or_corrupt("an index")?;
                keys.push((wanted.record_type, columns.rest()));
            }
            for record in reader.fetch_indexed(keys.into_iter())? {
                rows.push(wanted.present(record)?);
            }
        }
        Ok(rows)
    }
}
