//! The one loop over stores, for a database and for a cluster: it goes on past those that fail.

use crate::error::{Error, ErrorKind, Result};
use crate::format::tenants::TenantPath;
use crate::steps::Stepper;
use crate::store::failures::Failures;

/// Where a job notes what it had to leave out.
pub(crate) trait FailureLog {
    /// With no path, a part of the list of stores can't be read. Its error ends the job.
    fn note(&mut self, path: Option<&TenantPath>, error: Error) -> Result<()>;
}

impl FailureLog for Failures {
    fn note(&mut self, path: Option<&TenantPath>, error: Error) -> Result<()> {
        self.add(path, error);
        Ok(())
    }
}

pub(crate) fn for_each_store<L: FailureLog>(
    paths: impl IntoIterator<Item = Result<TenantPath>>,
    stepper: Stepper<'_>,
    log: &mut L,
    mut visit: impl FnMut(&mut L, &TenantPath) -> Result<()>,
) -> Result<()> {
    for path in paths {
        stepper.check()?;
        let path = match path {
            Ok(path) => path,
            Err(error) => {
                log.note(None, error)?;
                continue;
            }
        };
        match visit(log, &path) {
            Ok(()) => {}
            // It has been deleted since it was listed.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => {
                stepper.check()?;
                log.note(Some(&path), error)?;
            }
        }
    }
    Ok(())
}
