use clap::Args;
use lodger::{Database, Error, ErrorKind, RecordStore, TenantPath};
use serde::Serialize;
use serde_json::json;

use crate::address::{Db, one_or_all};
use crate::failure::{Failure, Result};
use crate::output::{Output, counted, escape, progress};

/// Recompute every index and the change feed from the records, and list what differs
///
/// It exits with 1 if it finds a problem.
#[derive(Args)]
#[command(after_help = "Examples:\n  lodger verify db\n  lodger verify db user/42")]
pub(crate) struct Verify {
    #[command(flatten)]
    db: Db,

    /// The store to check [default: all]
    tenant: Option<TenantPath>,
}

#[derive(Serialize)]
struct Problem {
    tenant: String,
    index: Option<String>,
    message: String,
}

impl Verify {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let db = self.db.open()?;
        let (mut stores, mut found) = (0, 0);
        let report = |out: &mut Output| {
            let (mut list, progress) = (out.list("problems"), progress::spinner(String::new()));
            for tenant in one_or_all(&db, self.tenant) {
                let tenant = tenant?;
                progress.set_message(format!("Verifying {}", escape::line(&tenant.to_string())));
                let problems = check(&db, &tenant)?;
                (stores, found) = (stores + 1, found + problems.len() as u64);
                problems.iter().try_for_each(|problem| progress.suspend(|| list.push(problem)))?;
            }
            drop(progress);
            list.end(&[("stores", json!(stores))]).map(drop)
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
fn check(db: &Database, tenant: &TenantPath) -> lodger::Result<Vec<Problem>> {
    let problem = |index, message| Problem { tenant: tenant.to_string(), index, message };
    match RecordStore::open_existing(db, tenant).and_then(|store| store.verify()) {
        Ok(found) => {
            Ok(found.into_iter().map(|found| problem(found.index, found.message)).collect())
        }
        Err(error) if matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unregistered) => {
            Ok(vec![problem(None, error.to_string())])
        }
        Err(error) => Err(error),
    }
}
