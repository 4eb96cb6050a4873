//! `lodger stats`: how much each store holds.

use clap::Args;
use lodger::TenantPath;
use serde::Serialize;
use serde_json::json;

use crate::address::Db;
use crate::failure::Result;
use crate::output::Output;

/// Show how many records and bytes each store holds of each type, its quota, and what maintenance fails at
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
        for tenant in db.one_or_all(self.tenant.clone()) {
            let store = db.existing_store(&tenant?)?;
            let (mut sizes, assets, quota) =
                store.read(|tx| Ok((tx.sizes()?, tx.size_of_assets()?, tx.quota())))?;
            sizes.extend(Some(assets).filter(|size| size.records > 0 || size.bytes > 0));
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
        let mut failures = db.maintenance_failures()?;
        failures.retain(|failure| self.tenant.is_none() || failure.tenant == self.tenant);
        let rows = failures.iter().map(|failure| {
            let tenant = failure.tenant.as_ref().map(TenantPath::to_string);
            json!({"tenant": tenant, "attempts": failure.attempts, "message": failure.message})
        });
        let out = list.end(&[("maintenance_failures", rows.collect())])?;
        failures
            .iter()
            .try_for_each(|failure| out.remark(format_args!("Maintenance fails: {failure}")))
    }
}
