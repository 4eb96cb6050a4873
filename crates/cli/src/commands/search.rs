//! `lodger search`: finds records by their text.

use clap::Args;
use lodger::{AnyRecord, Continuation, Hit, RecordKey, TextIndex, TextQuery};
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
  lodger search db user/42 words_by_folder --group inbox 'NEAR(call mum, 2)'
  lodger search db user/42 words 'shoping li' --as-typed --typos --facet folder")]
pub(crate) struct Search {
    #[command(flatten)]
    store: Store,

    #[command(flatten)]
    index: Index,

    /// Words, "phrases", prefixes*, -exclusions, OR and NEAR(a b, 2)
    #[arg(allow_hyphen_values = true)]
    query: String,

    /// Take the query as a search box has it at any keystroke, so that its last word may go on
    #[arg(long)]
    as_typed: bool,

    /// Allow one edit in a word of five letters, and two from nine letters on
    #[arg(long)]
    typos: bool,

    /// Count the values of this field over all hits; may be repeated
    #[arg(long, value_name = "FIELD")]
    facet: Vec<String>,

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
        let first = self.paging.after.clone();
        let query = if self.as_typed {
            TextQuery::as_typed(&self.query)
        } else {
            TextQuery::parse(&self.query)
        };
        let query = if self.typos { query.with_typos() } else { query };
        let search = TextIndex::named(self.index.name)
            .group(values(&self.index.group))
            .matching(query)
            .snippets(SNIPPET_CHARS);
        let read = |rows, after: Option<Continuation>| {
            // Facets come with the first read, and can't stop halfway.
            let search = if after == first && !self.facet.is_empty() {
                self.facet.iter().fold(search.clone(), |search, field| search.facet(field.as_str()))
            } else {
                search.clone().budget(paging::budget())
            };
            store.read(|tx| tx.search(search.clone().limit(rows).after(after.clone())))
        };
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
