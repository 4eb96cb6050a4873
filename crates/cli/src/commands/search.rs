//! `lodger search`: finds records by their text.

use clap::Args;
use lodger::{AnyRecord, Hit, RecordKey, TextIndex};
use serde::Serialize;

use crate::address::{Index, Store, values};
use crate::failure::Result;
use crate::output::{Form, Output};
use crate::paging::{self, Paging};

const SNIPPET_CHARS: usize = 160;

/// Search a text index, the most relevant records first
#[derive(Args)]
#[command(after_help = "Examples:
  lodger search db user/42 words '\"shopping list\" mil* -oat'
  lodger search db user/42 words_by_folder --group inbox 'NEAR(call mum, 2)'")]
pub(crate) struct Search {
    #[command(flatten)]
    store: Store,

    #[command(flatten)]
    index: Index,

    /// Words, "phrases", prefixes*, -exclusions, OR and NEAR(a b, 2)
    #[arg(allow_hyphen_values = true)]
    query: String,

    #[command(flatten)]
    paging: Paging,
}

#[derive(Serialize)]
struct Row {
    record: AnyRecord,
    score: f32,
    snippet: Option<String>,
}

/// A whole record would crowd out the snippet.
#[derive(Serialize)]
struct TableRow {
    key: Option<RecordKey>,
    score: String,
    snippet: Option<String>,
}

impl Search {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let store = self.store.open()?;
        let search = TextIndex::named(self.index.name)
            .group(values(&self.index.group))
            .matching(self.query.as_str())
            .snippets(SNIPPET_CHARS)
            .budget(paging::budget());
        let read =
            |rows, after| store.read(|tx| tx.search(search.clone().limit(rows).after(after)));
        match out.form {
            Form::Table => {
                self.paging.print(out, &store, "hits", read, |hit| TableRow::of(Row::of(hit)))
            }
            _ => self.paging.print(out, &store, "hits", read, Row::of),
        }
    }
}

impl Row {
    fn of(Hit { record, score, snippet, .. }: Hit<AnyRecord>) -> Self {
        Self { record, score, snippet: snippet.map(|snippet| snippet.text) }
    }
}

impl TableRow {
    fn of(Row { record, score, snippet }: Row) -> Self {
        Self { key: record.key().ok(), score: format!("{score:.2}"), snippet }
    }
}
