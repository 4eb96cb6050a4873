//! `lodger changes`: reads or follows the feed.

use clap::Args;
use lodger::{AnyRecord, Change, Feed, RecordKey, RecordStore, SyncToken, Version};
use serde::Serialize;
use serde_json::json;

use crate::address::Store;
use crate::failure::Result;
use crate::output::{LOOK_FOR_INTERRUPT, Output, rfc3339};

const CHANGES_PER_READ: usize = 1000;

/// List the saves and deletes that the holder of a sync token lacks, oldest first
#[derive(Args)]
#[command(after_help = "Examples:
  lodger changes db user/42 --limit 100 --json
  lodger changes db user/42 --zone inbox --since TOKEN
  lodger changes db user/42 --follow")]
pub(crate) struct Changes {
    #[command(flatten)]
    store: Store,

    /// Only the changes in this zone
    #[arg(long, allow_hyphen_values = true)]
    zone: Option<String>,

    /// The token of an earlier call; without one, every record is listed
    #[arg(long, value_name = "TOKEN", allow_hyphen_values = true)]
    since: Option<SyncToken>,

    /// Stop after this many changes [default: 50 in a table, otherwise no limit]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,

    /// Go on listing changes as other processes commit them; with --json, a document for each batch
    #[arg(long)]
    follow: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    r#type: &'a str,
    key: &'a RecordKey,
    /// `None` for a deletion.
    record: Option<&'a AnyRecord>,
    tag: Version,
    created: Option<String>,
    modified: Option<String>,
}

impl Changes {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let store = self.store.open()?;
        let feed = self.zone.into_iter().fold(Feed::new(), Feed::zone);
        if self.follow {
            return follow(&store, &feed, self.since, self.limit.unwrap_or(usize::MAX), out);
        }
        let mut wanted = out.limit(self.limit);
        let mut since = self.since;
        let mut list = out.list("changes");
        let (token, more) = loop {
            let feed = feed.clone().limit(wanted.min(CHANGES_PER_READ));
            let batch = store.read(|tx| tx.changes(&feed, since.as_ref()))?;
            batch.changes.iter().try_for_each(|change| list.push(&Row::of(change)))?;
            wanted -= batch.changes.len();
            if wanted == 0 || !batch.more {
                break (batch.token, batch.more);
            }
            since = Some(batch.token);
        };
        let state = if more { "More follow" } else { "Up to date" };
        list.end(&[("token", json!(token)), ("more", json!(more))])?
            .remark(format_args!("{state}: --since {token}"))
    }
}

fn follow(
    store: &RecordStore,
    feed: &Feed,
    mut since: Option<SyncToken>,
    mut wanted: usize,
    out: &mut Output,
) -> Result<()> {
    while wanted > 0 {
        let feed = feed.clone().limit(wanted.min(CHANGES_PER_READ));
        let batch = store.wait_for_changes(&feed, since.as_ref(), LOOK_FOR_INTERRUPT)?;
        out.check_interrupt()?;
        if !batch.changes.is_empty() {
            let mut list = out.list("changes");
            batch.changes.iter().try_for_each(|change| list.push(&Row::of(change)))?;
            list.end(&[("token", json!(batch.token)), ("more", json!(batch.more))])?.flush()?;
        }
        wanted -= batch.changes.len();
        since = Some(batch.token);
    }
    since.map_or(Ok(()), |token| out.remark(format_args!("To go on: --since {token}")))
}

impl<'a> Row<'a> {
    fn of(Change { key, version, record, .. }: &'a Change) -> Self {
        Self {
            r#type: key.record_type(),
            key,
            record: record.as_deref(),
            tag: *version,
            created: record.as_ref().map(|it| rfc3339(it.created)),
            modified: record.as_ref().map(|it| rfc3339(it.modified)),
        }
    }
}
