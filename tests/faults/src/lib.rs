//! Stages faults against a real database, and checks what is left.
//!
//! A [child] process commits a [`Workload`] from several threads and reports each commit that
//! returns. A [scenario](scenarios) kills it, cuts its power or fills its disk. The database is then
//! opened again, and must agree both with the reports and with a model of the workload.
//! [`damage`] needs no child: it harms the files of a database that is closed.

mod audit;
pub mod child;
pub mod damage;
mod disk;
mod process;
mod report;
pub mod scenarios;
mod step;
pub mod users;
mod workload;

#[allow(dead_code, unreachable_pub, reason = "not every generated handle is needed")]
mod schema {
    lodger::include_schema!("faults");
}

/// What a disk writes, or loses, as one.
const SECTOR: usize = 512;

pub use step::{Log, Step, WRITERS};
pub use workload::{Subject, Workload};

/// Returns the kind of the database's error behind `error`, if there is one.
pub fn kind_of(error: &anyhow::Error) -> Option<lodger::ErrorKind> {
    let of_keys = error.downcast_ref().map(|error: &lodger_kv::Error| error.kind().into());
    of_keys.or(error.downcast_ref().map(lodger::Error::kind))
}
