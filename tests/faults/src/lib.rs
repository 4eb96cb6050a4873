//! Stages faults against a real database, and checks what is left.
//!
//! A [child] process commits a [`Workload`] from several threads and reports each commit that
//! returns. A [scenario](scenarios) kills it, cuts its power or fills its disk. The database is then
//! opened again, and must agree both with the reports and with a model of the workload.

mod audit;
pub mod child;
mod disk;
mod process;
mod report;
pub mod scenarios;
mod step;
mod workload;

pub use step::{Log, Step, WRITERS};
pub use workload::{Subject, Workload};

/// Returns the kind of the key-value error behind `error`, if there is one.
pub fn kind_of(error: &anyhow::Error) -> Option<lodger_kv::ErrorKind> {
    error.chain().find_map(|cause| cause.downcast_ref()).map(lodger_kv::Error::kind)
}
