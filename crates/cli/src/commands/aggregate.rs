//! `lodger aggregate`: reads counts, sums and extremes.

use clap::Args;
use lodger::{Group, Value};
use serde::Serialize;

use crate::address::{Index, Store, values};
use crate::failure::Result;
use crate::output::Output;
use crate::paging::{self, Paging};

/// Print a count, sum or extreme from its index, without a scan
#[derive(Args)]
#[command(
    mut_group("Paging", |paging| paging.requires("groups")),
    after_help = "Examples:
  lodger aggregate db user/42 notes_in_folder --group inbox
  lodger aggregate db user/42 notes_in_folder --groups"
)]
pub(crate) struct Aggregate {
    #[command(flatten)]
    store: Store,

    #[command(flatten)]
    index: Index,

    /// List every group with its value
    #[arg(long, conflicts_with = "group")]
    groups: bool,

    #[command(flatten)]
    paging: Paging,
}

/// A sum can be too wide for `serde_json::Value`.
#[derive(Serialize)]
struct Total<'a> {
    value: &'a Value,
}

#[derive(Serialize)]
struct Row {
    group: Vec<Value>,
    value: Value,
}

impl Aggregate {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let store = self.store.open()?;
        let index = lodger::Aggregate::named(self.index.name);
        if !self.groups {
            let value = store.read(|tx| tx.aggregate(index.group(values(&self.index.group))))?;
            return out.answer(&Total { value: &value }, &value);
        }
        let groups = index.groups().budget(paging::budget());
        let read =
            |rows, after| store.read(|tx| tx.groups(groups.clone().limit(rows).after(after)));
        self.paging.print(out, &store, "groups", read, |Group { key, value, .. }| Row {
            group: key,
            value,
        })
    }
}
