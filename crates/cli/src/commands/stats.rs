//! `lodger stats`: how much each store holds.

use clap::Args;
use lodger::TenantPath;
use serde::Serialize;

use crate::address::Db;
use crate::failure::Result;
use crate::output::Output;

/// Show how many records and bytes each store holds of each type, and its quota
#[derive(Args)]
#[command(after_help = "Examples:\n  lodger stats db\n  lodger stats db user/42")]
pub(crate) struct Stats {
    #[command(flatten)]
    db: Db,

    /// The store to show [default: all]
    tenant: Option<TenantPath>,
}

#[derive(Serialize)]
struct Row<'a> {
    tenant: String,
    r#type: &'a str,
    records: u64,
    bytes: u64,
    /// For the whole store.
    quota: Option<u64>,
}

impl Stats {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let db = self.db.open()?;
        let mut list = out.list("sizes");
        for tenant in db.one_or_all(self.tenant) {
            let store = db.existing_store(&tenant?)?;
            let (sizes, quota) = store.read(|tx| Ok((tx.sizes()?, tx.quota())))?;
            for size in &sizes {
                let tenant = store.path().to_string();
                list.push(&Row {
                    tenant,
                    r#type: &size.record_type,
                    records: size.records,
                    bytes: size.bytes,
                    quota,
                })?;
            }
        }
        list.end(&[]).map(drop)
    }
}
