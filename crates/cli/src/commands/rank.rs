//! `lodger rank`: reads a rank index.

use clap::{ArgGroup, Args};
use lodger::{AnyRecord, RankIndex, Ranked, RecordKey};
use serde::Serialize;
use serde_json::json;

use crate::address::{Index, Store, values};
use crate::failure::Result;
use crate::output::{Form, Output};
use crate::paging::{self, Paging};

/// Print the rank of a score or a record, or the records from a position on; both count from 0
#[derive(Args)]
#[command(
    group = ArgGroup::new("question").required(true).args(["of", "record", "at"]),
    after_help = "Examples:
  lodger rank db game/7 best --of 1200
  lodger rank db game/7 best --record Player ada
  lodger rank db game/7 best_by_level --group forest --at 0 --limit 10"
)]
pub(crate) struct Rank {
    #[command(flatten)]
    store: Store,

    #[command(flatten)]
    index: Index,

    /// Count the entries that are better than this score; repeat it for each column of the score
    #[arg(long, value_name = "SCORE", allow_hyphen_values = true, conflicts_with = "Paging")]
    of: Vec<String>,

    /// Rank the record with this type and primary key
    #[arg(long, value_names = ["TYPE", "KEY"], num_args = 2.., allow_negative_numbers = true, conflicts_with = "Paging")]
    record: Vec<String>,

    /// List the records from this position on
    #[arg(long, value_name = "N")]
    at: Option<u64>,

    #[command(flatten)]
    paging: Paging,
}

#[derive(Serialize)]
struct TableRow {
    /// No field can have this name.
    #[serde(rename = "#")]
    rank: u64,
    #[serde(flatten)]
    record: AnyRecord,
}

impl Rank {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let store = self.store.open()?;
        let index = RankIndex::named(self.index.name).group(values(&self.index.group));
        if let Some((record_type, key)) = self.record.split_first() {
            let rank = store.read(|tx| tx.rank_of(index, RecordKey::new(record_type, key)))?;
            let sentence = rank.map_or("It has no rank there.".to_owned(), |rank| rank.to_string());
            return out.answer(&json!({"rank": rank}), sentence);
        }
        let Some(position) = self.at else {
            let rank = store.read(|tx| tx.rank(index, values(&self.of)))?;
            return out.answer(&json!({"rank": rank}), rank);
        };
        let ranking = index.starting_at(position).budget(paging::budget());
        let read =
            |rows, after| store.read(|tx| tx.ranking(ranking.clone().limit(rows).after(after)));
        match out.form {
            Form::Table => self.paging.print(
                out,
                &store,
                "records",
                read,
                |Ranked { rank, record, .. }| TableRow { rank, record },
            ),
            _ => self.paging.print(out, &store, "records", read, |entry| entry.record),
        }
    }
}
