//! `lodger query`: prints the records that a filter finds, or the plan for that.

use clap::Args;
use serde_json::json;

use crate::address::Records;
use crate::failure::Result;
use crate::output::Output;
use crate::paging::{self, Paging};
use crate::sql;

/// Find records, through the best index
#[derive(Args)]
#[command(after_help = "Examples:
  lodger query db user/42 Note --where \"stars >= 3 AND title LIKE 'Re:%'\"
  lodger query db user/42 Note --order-by \"stars desc, title\" --limit 10 --explain")]
pub(crate) struct Query {
    #[command(flatten)]
    records: Records,

    /// A SQL condition: comparisons, AND, OR, NOT, IN, BETWEEN, IS NULL and LIKE 'prefix%'
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    condition: Option<String>,

    /// The fields to sort by, as in "stars desc, title"
    #[arg(long, value_name = "FIELDS")]
    order_by: Option<String>,

    #[command(flatten)]
    paging: Paging,

    /// Print the plan in place of the records
    #[arg(long)]
    explain: bool,
}

impl Query {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let mut query = sql::select(&self.records.type_name, self.condition.as_deref())?;
        if let Some(order) = &self.order_by {
            query = sql::order_by(query, order)?;
        }
        let store = self.records.store.open()?;
        if self.explain {
            let query = self.paging.limit.into_iter().fold(query, lodger::Query::limit);
            let plan = store.read(|tx| tx.explain(query))?;
            return out.answer(&json!({"plan": plan}), &plan);
        }
        // The iterator has no continuation to give, but sorts only once where pages would each sort.
        if out.limit(self.paging.limit) == usize::MAX {
            let mut list = out.list("records");
            store
                .iter(query.after(self.paging.after))
                .try_for_each(|record| list.push(&record?))?;
            return list.end_page(None, &[]);
        }
        // A sort with no index must see every match in one read, so a budget would only fail it.
        if self.order_by.is_none() {
            query = query.budget(paging::budget());
        }
        let read = |rows, after| store.read(|tx| tx.query(query.clone().limit(rows).after(after)));
        self.paging.print(out, &store, "records", read, |record| record)
    }
}
