use clap::Args;
use lodger::{Error, ErrorKind, RecordStore, TenantPath};
use lodger_cluster::{CopyProblem, Work};
use serde::Serialize;
use serde_json::json;

use crate::address::Db;
use crate::escape;
use crate::failure::{Failure, Result};
use crate::output::{Output, counted, progress};
use crate::place::Place;

/// Recompute every index and the change feed from the records, and list what differs
///
/// In a cluster it checks each live copy on a node that isn't down, and that they are equal.
/// It exits with 1 if it finds a problem.
#[derive(Args)]
#[command(after_help = "Examples:\n  lodger verify db\n  lodger verify db user/42 --repair")]
pub(crate) struct Verify {
    #[command(flatten)]
    db: Db,

    /// The store to check [default: all]
    tenant: Option<TenantPath>,

    /// Mend what can be computed from the records, and list what remains; mending the feed expires sync tokens
    #[arg(long)]
    repair: bool,
}

#[derive(Serialize)]
struct Problem {
    tenant: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<String>,
    index: Option<String>,
    message: String,
}

impl Verify {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let db = self.db.open()?;
        let (mut stores, mut found, mut mended) = (0, 0, 0);
        let report = |out: &mut Output| {
            let (mut list, progress) = (out.list("problems"), progress::spinner(String::new()));
            for tenant in db.one_or_all(self.tenant) {
                let tenant = tenant?;
                progress.set_message(format!("Verifying {}", escape::line(&tenant.to_string())));
                let problems = check(&db, &tenant, self.repair.then_some(&mut mended))?;
                (stores, found) = (stores + 1, found + problems.len() as u64);
                problems.iter().try_for_each(|problem| progress.suspend(|| list.push(problem)))?;
            }
            drop(progress);
            let out = list.end(&[("stores", json!(stores)), ("mended", json!(mended))])?;
            let mended = (mended > 0).then(|| format!(" Mended {}.", counted(mended, "problem")));
            out.remark(format_args!(
                "Checked {}.{}",
                counted(stores, "store"),
                mended.unwrap_or_default()
            ))
        };
        match report(out) {
            // A reader that has left doesn't make the database sound.
            Ok(()) | Err(Failure::PipeClosed) if found > 0 => {
                let (found, stores) = (counted(found, "problem"), counted(stores, "store"));
                Err(Error::new(ErrorKind::Corrupt, format!("found {found} in {stores}")).into())
            }
            outcome => outcome,
        }
    }
}

/// A store that can't be opened for a fault of its own is a problem, and the others still get checked.
/// With a count of those that were `mended`, it is repaired.
fn check(
    db: &Place,
    tenant: &TenantPath,
    mended: Option<&mut u64>,
) -> lodger::Result<Vec<Problem>> {
    let problem =
        |index, message| Problem { tenant: tenant.to_string(), node: None, index, message };
    if let Place::Cluster(cluster) = db {
        let mut found = cluster.verify(tenant)?;
        if let Some(mended) = mended.filter(|_| !found.is_empty()) {
            let before = std::mem::replace(&mut found, cluster.repair_tenant(tenant)?);
            cluster.work(Work::new())?;
            *mended += before.iter().filter(|it| !found.contains(it)).count() as u64;
        }
        let on_node =
            |it: CopyProblem| Problem { node: Some(it.node), ..problem(it.index, it.message) };
        return Ok(found.into_iter().map(on_node).collect());
    }
    let problems = |store: RecordStore| {
        let Some(mended) = mended else { return store.verify() };
        let repair = store.repair()?;
        *mended +=
            repair.found.iter().filter(|found| !repair.remaining.contains(found)).count() as u64;
        Ok(repair.remaining)
    };
    match db.existing_store(tenant).and_then(problems) {
        Ok(found) => {
            Ok(found.into_iter().map(|found| problem(found.index, found.message)).collect())
        }
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unregistered) => {
            Ok(vec![problem(None, error.to_string())])
        }
        Err(error) => Err(error),
    }
}
