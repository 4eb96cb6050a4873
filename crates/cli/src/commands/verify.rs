//! `lodger verify`: checks files and stores, and repairs them.

use clap::Args;
use lodger::{Error, ErrorKind, TenantPath};
use lodger_cluster::{Cluster, CopyProblem, Work};
use serde::Serialize;
use serde_json::json;

use crate::address::Db;
use crate::escape;
use crate::failure::{Failure, Result};
use crate::output::{Output, counted, progress};
use crate::place::Place;

/// Recompute every index and the change feed from the records, and list what differs
///
/// With no TENANT it also compares every file with its checksums. In a cluster it checks each live copy on a node that isn't down, and that they are equal.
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

/// The last error names this many of the stores that have problems.
const STORES_NAMED: usize = 20;

#[derive(Default, PartialEq, Serialize)]
struct Problem {
    /// `None` for a file, or the list of tenants.
    tenant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<String>,
    index: Option<String>,
    message: String,
}

#[derive(Default)]
struct Tally {
    stores: u64,
    problems: u64,
    mended: u64,
    faulty_stores: Vec<String>,
    has_damaged_files: bool,
}

impl Verify {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        let db = self.db.open()?;
        let mut tally = Tally::default();
        match self.report(&db, out, &mut tally) {
            // A reader that has left doesn't make the database sound.
            Ok(()) | Err(Failure::PipeClosed) if tally.problems > 0 => Err(tally.verdict().into()),
            outcome => outcome,
        }
    }

    fn report(&self, db: &Place, out: &mut Output, tally: &mut Tally) -> Result<()> {
        let progress = progress::spinner("Verifying the files".to_owned());
        let mut list = out.list("problems");
        let mut show = |problems: Vec<Problem>, tally: &mut Tally| {
            tally.problems += problems.len() as u64;
            problems.iter().try_for_each(|problem| progress.suspend(|| list.push(problem)))
        };
        if self.tenant.is_none() {
            let problems = match db.verify_files() {
                Ok(damaged) => {
                    tally.has_damaged_files = !damaged.is_empty();
                    damaged.iter().map(Problem::saying).collect()
                }
                Err(error) => vec![Problem::saying(error)],
            };
            show(problems, tally)?;
        }
        for tenant in db.one_or_all(self.tenant.clone()) {
            let problems = match tenant {
                Ok(tenant) => {
                    progress
                        .set_message(format!("Verifying {}", escape::line(&tenant.to_string())));
                    self.check(db, &tenant, tally)?
                }
                Err(error) if error.kind() == ErrorKind::Corrupt => vec![Problem::saying(error)],
                Err(error) => return Err(error.into()),
            };
            show(problems, tally)?;
        }
        drop(progress);

        let out = list.end(&[("stores", json!(tally.stores)), ("mended", json!(tally.mended))])?;
        let mut summary = format!("Checked {}.", counted(tally.stores, "store"));
        if tally.mended > 0 {
            summary += &format!(" Mended {}.", counted(tally.mended, "problem"));
        }
        out.remark(summary)
    }

    /// A store that can't be read for a fault of its own has a problem, and the others still get checked.
    fn check(&self, db: &Place, tenant: &TenantPath, tally: &mut Tally) -> Result<Vec<Problem>> {
        use ErrorKind::{Corrupt, IncompatibleSchema, Storage, Unregistered, UnsupportedFormat};
        let checked = match db {
            Place::Single(_) => self.check_store(db, tenant),
            Place::Cluster(cluster) => self.check_copies(cluster, tenant),
        };
        let (found, mut remaining) = checked.or_else(|error| match error.kind() {
            Corrupt | IncompatibleSchema | Storage | Unregistered | UnsupportedFormat => {
                Ok((Vec::new(), vec![Problem::saying(error)]))
            }
            _ => Err(error),
        })?;
        tally.stores += 1;
        tally.mended += found.iter().filter(|found| !remaining.contains(found)).count() as u64;
        if !remaining.is_empty() && tally.faulty_stores.len() <= STORES_NAMED {
            tally.faulty_stores.push(format!("{:?}", tenant.to_string()));
        }
        remaining.iter_mut().for_each(|problem| problem.tenant = Some(tenant.to_string()));
        Ok(remaining)
    }

    fn check_store(&self, db: &Place, tenant: &TenantPath) -> lodger::Result<Checked> {
        let convert = |problems: Vec<lodger::Problem>| {
            let problem =
                |it: lodger::Problem| Problem { index: it.index, ..Problem::saying(it.message) };
            problems.into_iter().map(problem).collect()
        };
        let store = db.existing_store(tenant)?;
        if !self.repair {
            return Ok((Vec::new(), convert(store.verify()?)));
        }
        let repair = store.repair()?;
        Ok((convert(repair.found), convert(repair.remaining)))
    }

    fn check_copies(&self, cluster: &Cluster, tenant: &TenantPath) -> lodger::Result<Checked> {
        let convert = |problems: Vec<CopyProblem>| {
            let problem = |it: CopyProblem| Problem {
                tenant: None,
                node: Some(it.node),
                index: it.index,
                message: it.message,
            };
            problems.into_iter().map(problem).collect()
        };
        let found = cluster.verify(tenant)?;
        if !self.repair || found.is_empty() {
            return Ok((Vec::new(), convert(found)));
        }
        let remaining = cluster.repair_tenant(tenant)?;
        cluster.work(Work::new())?;
        Ok((convert(found), convert(remaining)))
    }
}

/// The problems that a repair has found, and those that there are now.
type Checked = (Vec<Problem>, Vec<Problem>);

impl Problem {
    fn saying(message: impl ToString) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }
}

impl Tally {
    fn verdict(mut self) -> Error {
        let problems = counted(self.problems, "problem");
        let stores = counted(self.stores, "store");
        let mut message = format!("found {problems} in {stores}");
        if let Some(others) = self.faulty_stores.get_mut(STORES_NAMED) {
            *others = "and others".to_owned();
        }
        if !self.faulty_stores.is_empty() {
            message += &format!("; at fault: {}", self.faulty_stores.join(", "));
        }
        if self.has_damaged_files {
            message += "; files are damaged, so copy what is intact with `lodger salvage`";
        }
        Error::new(ErrorKind::Corrupt, message)
    }
}
