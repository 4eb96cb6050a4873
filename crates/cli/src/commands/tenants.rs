//! `lodger tenants`: lists and deletes stores.

use clap::Args;
use lodger::TenantPath;
use serde_json::json;

use crate::address::Db;
use crate::failure::{Result, invalid, reword};
use crate::output::{Output, counted, progress};
use crate::place::Place;

/// List the stores of a database, or delete some
///
/// Deleting frees their space. Their text leaves the files with the next `lodger maintain`.
#[derive(Args)]
#[command(after_help = "Examples:
  lodger tenants db user/42
  lodger tenants db --delete user/42/notes
  lodger tenants db --delete-under user/42")]
pub(crate) struct Tenants {
    #[command(flatten)]
    db: Db,

    /// List only the paths that start with these whole segments
    #[arg(value_parser = prefix)]
    prefix: Option<TenantPath>,

    /// Delete the store at exactly this path
    #[arg(long, value_name = "TENANT", conflicts_with = "prefix", allow_hyphen_values = true)]
    delete: Option<TenantPath>,

    /// Delete every store whose path starts with these whole segments
    #[arg(long, value_name = "PREFIX", value_parser = prefix)]
    #[arg(conflicts_with_all = ["prefix", "delete"], allow_hyphen_values = true)]
    delete_under: Option<TenantPath>,
}

impl Tenants {
    pub(crate) fn deletion(&self) -> Option<String> {
        let one = self.delete.as_ref().map(|tenant| format!("Delete the store {tenant}?"));
        one.or(self
            .delete_under
            .as_ref()
            .map(|prefix| format!("Delete every store under {prefix}?")))
    }

    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let db = self.db.open()?;
        if let Some(tenant) = &self.delete {
            return delete(&db, tenant, out);
        }
        if let Some(prefix) = &self.delete_under {
            return delete_under(&db, prefix, out);
        }
        let mut list = out.list("tenants");
        for tenant in db.tenants_under(&self.prefix.unwrap_or_default()) {
            list.push(&tenant?.to_string())?;
        }
        list.end(&[]).map(drop)
    }
}

fn delete(db: &Place, tenant: &TenantPath, out: &mut Output) -> Result<()> {
    let deleted = u64::from(db.delete_tenant(tenant)?);
    out.after_success(db.sweep_deleted())?;
    let mut sentence = format!("Deleted {}.", counted(deleted, "store"));
    let mut answer = json!({"deleted": deleted});
    let mut under = db.tenants_under(tenant);
    if let Some(first) = under.next().transpose()? {
        let count = 1 + under.count() as u64;
        let hint = format!(
            "Under that path lie {}, such as {:?}; to delete those, give --delete-under.",
            counted(count, "store"),
            first.to_string()
        );
        sentence = format!("{sentence} {hint}");
        answer["under"] = json!(count);
        answer["hint"] = json!(hint);
    }
    out.answer(&answer, sentence)
}

fn delete_under(db: &Place, prefix: &TenantPath, out: &mut Output) -> Result<()> {
    // It is what a script gives whose variable is unset.
    if prefix.segments().is_empty() {
        return Err(invalid("--delete-under needs at least one segment").into());
    }
    let progress = progress::spinner("Deleting".to_owned());
    let mut deleted = 0;
    for tenant in db.tenants_under(prefix) {
        let outcome = tenant.and_then(|tenant| db.delete_tenant(&tenant));
        let so_far = counted(deleted, "store");
        deleted += u64::from(outcome.map_err(|error| {
            reword(&error, |cause| format!("{cause}; deleted {so_far} before it"))
        })?);
        progress.set_message(format!("Deleting ({deleted} so far)"));
    }
    drop(progress);
    out.after_success(db.sweep_deleted())?;
    out.answer(&json!({"deleted": deleted}), format_args!("Deleted {}.", counted(deleted, "store")))
}

/// Whoever types `user/` means the stores under `user`, not those whose second segment is empty.
fn prefix(text: &str) -> lodger::Result<TenantPath> {
    match text.strip_suffix('/').unwrap_or(text) {
        "" => Ok(TenantPath::default()),
        segments => segments.parse(),
    }
}
