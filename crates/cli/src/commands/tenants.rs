//! `lodger tenants`: lists and deletes stores.

use clap::Args;
use lodger::TenantPath;
use serde_json::json;

use crate::address::Db;
use crate::failure::Result;
use crate::output::{Output, counted};

/// List the stores of a database, or delete one
#[derive(Args)]
#[command(after_help = "Examples:
  lodger tenants db user/42
  lodger tenants db --delete user/42/notes")]
pub(crate) struct Tenants {
    #[command(flatten)]
    db: Db,

    /// List only the paths that start with these whole segments
    #[arg(value_parser = prefix)]
    prefix: Option<TenantPath>,

    /// Delete the store at exactly this path; maintain then frees its space
    #[arg(long, value_name = "TENANT", conflicts_with = "prefix", allow_hyphen_values = true)]
    delete: Option<TenantPath>,
}

impl Tenants {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let db = self.db.open()?;
        if let Some(tenant) = &self.delete {
            let deleted = u64::from(db.delete_tenant(tenant)?);
            let sentence = format!("Deleted {}.", counted(deleted, "store"));
            return out.answer(&json!({"deleted": deleted}), sentence);
        }
        let mut list = out.list("tenants");
        for tenant in db.tenants_under(&self.prefix.unwrap_or_default()) {
            list.push(&tenant?.to_string())?;
        }
        list.end(&[]).map(drop)
    }
}

/// Whoever types `user/` means the stores under `user`, not those whose second segment is empty.
fn prefix(text: &str) -> lodger::Result<TenantPath> {
    match text.strip_suffix('/').unwrap_or(text) {
        "" => Ok(TenantPath::default()),
        segments => segments.parse(),
    }
}
