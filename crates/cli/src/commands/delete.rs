//! `lodger delete`: removes records by key, filter or zone.

use clap::{ArgGroup, Args};
use lodger::{AnyRecord, Continuation, ErrorKind, Query, RecordKey, RecordStore, Writer};
use serde_json::json;

use crate::address::Records;
use crate::failure::{Result, reword};
use crate::output::{Output, counted, progress};
use crate::{building, paging, sql};

const RECORDS_PER_TRANSACTION: usize = 1000;

/// Delete the record with a primary key, or all that meet a condition
#[derive(Args)]
#[command(
    group = ArgGroup::new("which").required(true).args(["key", "condition"]),
    override_usage = "lodger delete [OPTIONS] <DB> <TENANT> <TYPE> <KEY...|--where <EXPR>>",
    after_help = "Examples:
  lodger delete db user/42 Note inbox 17
  lodger delete db user/42 Note --where \"stars = 0\""
)]
pub(crate) struct Delete {
    #[command(flatten)]
    records: Records,

    /// The primary key, one argument a field, zone first
    #[arg(allow_negative_numbers = true)]
    key: Vec<String>,

    /// Delete the records that meet this SQL condition, in as many transactions as it takes
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    condition: Option<String>,
}

impl Delete {
    pub(crate) fn deletion(&self) -> lodger::Result<Option<String>> {
        let Records { store, type_name } = &self.records;
        let Some(condition) = &self.condition else {
            return Ok(Some(format!(
                "Delete {} from {}?",
                RecordKey::new(type_name, &self.key),
                store.tenant
            )));
        };
        let query = sql::select(type_name, Some(condition))?;
        let count = store.open()?.read(|tx| tx.count(query))?;
        Ok(Some(format!(
            "Delete {} of {type_name} from {}?",
            counted(count, "record"),
            store.tenant
        )))
    }

    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let type_name = &self.records.type_name;
        let query =
            self.condition.as_deref().map(|it| sql::select(type_name, Some(it))).transpose()?;
        let store = self.records.store.open()?;
        let unbuilt = building::unbuilt(&store).ok();
        let deleted = match query {
            Some(query) => delete_matches(&store, &query)?,
            None => {
                let key = RecordKey::new(type_name, self.key);
                store.write(|tx| tx.delete::<AnyRecord>(&key))?.into()
            }
        };
        // The deletion of a damaged record starts its indexes afresh.
        if building::unbuilt(&store).ok() != unbuilt {
            building::finish(&store, out)?;
        }
        let sentence = format!("Deleted {}.", counted(deleted, "record"));
        out.answer(&json!({"deleted": deleted}), sentence)
    }
}

fn delete_matches(store: &RecordStore, query: &Query) -> lodger::Result<u64> {
    let progress = progress::spinner("Deleting".to_owned());
    let mut deleted = 0;
    let mut rows = RECORDS_PER_TRANSACTION;
    let mut after = None;
    loop {
        let page = query.clone().limit(rows).after(after.clone()).budget(paging::budget());
        match building::patiently(store, || store.write(|tx| delete_page(tx, page.clone()))) {
            Ok(DeletedPage { records, next: None }) => return Ok(deleted + records),
            Ok(DeletedPage { records, next }) => {
                deleted += records;
                after = next;
            }
            // Records with very many index entries fit fewer to a transaction.
            Err(error) if rows > 1 && error.kind() == ErrorKind::TooLarge => rows /= 2,
            Err(error) if deleted == 0 => return Err(error),
            Err(error) => {
                let done = counted(deleted, "record");
                return Err(reword(&error, |cause| format!("{cause}; deleted {done} before it")));
            }
        }
        progress.set_message(format!("Deleting ({deleted} so far)"));
    }
}

struct DeletedPage {
    records: u64,
    next: Option<Continuation>,
}

fn delete_page(tx: &mut Writer<'_>, query: Query) -> lodger::Result<DeletedPage> {
    let page = tx.query(query)?;
    let mut deleted = 0;
    for record in &page.items {
        deleted += u64::from(tx.delete::<AnyRecord>(record.key()?)?);
    }
    Ok(DeletedPage { records: deleted, next: page.next })
}
