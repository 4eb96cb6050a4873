//! Printing a result of any length from short reads.

use std::time::Duration;

use clap::Args;
use lodger::{Budget, Continuation, Page, RecordStore};
use serde::Serialize;

use crate::building;
use crate::failure::Result;
use crate::output::Output;

const ROWS_PER_READ: usize = 10_000;

#[derive(Args)]
pub(crate) struct Paging {
    /// Stop after this many rows [default: 50 in a table, otherwise no limit]
    #[arg(long, value_name = "N")]
    pub(crate) limit: Option<usize>,

    /// Go on from where an earlier page ended
    #[arg(long, value_name = "TOKEN", allow_hyphen_values = true)]
    pub(crate) after: Option<Continuation>,
}

/// Keeps one read small in memory, and lets the rows of a slow one show.
pub(crate) fn budget() -> Budget {
    Budget::new().bytes(8 << 20).time(Duration::from_secs(1))
}

impl Paging {
    /// Prints the list `name`. `read` returns at most so many rows, from a continuation on.
    pub(crate) fn print<T, Row: Serialize>(
        self,
        out: &mut Output,
        store: &RecordStore,
        name: &'static str,
        read: impl Fn(usize, Option<Continuation>) -> lodger::Result<Page<T>>,
        present: impl Fn(T) -> Row,
    ) -> Result<()> {
        let mut wanted = out.limit(self.limit);
        let mut next = self.after;
        let mut list = out.list(name);
        let mut facets = Vec::new();
        loop {
            let page =
                building::patiently(store, || read(wanted.min(ROWS_PER_READ), next.clone()))?;
            wanted -= page.items.len();
            page.items.into_iter().try_for_each(|item| list.push(&present(item)))?;
            facets.extend(page.facets);
            next = page.next;
            if wanted == 0 || next.is_none() {
                return list.end_page(next, &facets);
            }
        }
    }
}
