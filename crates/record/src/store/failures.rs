//! Going on past the stores that fail, in a job over all of them.

use crate::error::{Error, Result};
use crate::format::tenants::TenantPath;

/// An error names this many stores beside the first, and counts the rest.
const MOST_NAMED: usize = 20;

/// The failures of a job so far, for one error at its end.
#[derive(Debug, Default)]
pub struct Failures {
    first: Option<Error>,
    /// The stores that failed after the first error.
    named: Vec<String>,
    unnamed: u64,
}

impl Failures {
    /// Notes that the job has failed for a store, or with `None`, in a part that belongs to no store.
    pub fn add(&mut self, store: Option<&TenantPath>, error: Error) {
        let name = store.map(|path| format!("{:?}", path.to_string()));
        match (&self.first, name) {
            (None, Some(name)) => self.first = Some(error.within(format_args!("the store {name}"))),
            (None, None) => self.first = Some(error),
            (Some(_), Some(name)) if self.named.contains(&name) => {}
            (Some(_), Some(name)) if self.named.len() < MOST_NAMED => self.named.push(name),
            (Some(_), _) => self.unnamed += 1,
        }
    }

    /// Returns the value of `outcome`, or notes its error.
    pub fn pass<T>(&mut self, store: Option<&TenantPath>, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.add(store, error)).ok()
    }

    /// Fails with the first error, which then also names the other stores.
    pub fn finish(self) -> Result<()> {
        let Self { first, mut named, unnamed } = self;
        let Some(first) = first else { return Ok(()) };
        if unnamed > 0 {
            named.push(format!("{unnamed} more"));
        }
        if named.is_empty() {
            Err(first)
        } else {
            Err(first.followed_by(format_args!("also failed: {}", named.join(", "))))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_has_the_first_cause_and_a_bounded_list_of_other_stores() {
        let mut failures = Failures::default();
        for number in 0..1000 {
            failures.add(Some(&TenantPath::new([number.to_string()])), Error::invalid("no"));
        }
        let message = failures.finish().unwrap_err().to_string();
        assert!(message.starts_with(r#"the store "0": no; also failed: "1", "2","#), "{message}");
        assert!(message.ends_with(r#""20", 979 more"#), "{message}");
    }
}
