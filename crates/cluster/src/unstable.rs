//! What the simulations of a cluster need. **Unstable:** any release may change all of it.

use std::sync::Arc;

use lodger::{Database, Result};

use crate::Options;

/// Stands between a cluster and its databases, for a simulation.
pub trait FaultHooks: Send + Sync {
    /// Takes the place of opening a database.
    fn open(&self, location: &str) -> Result<Database>;

    /// Comes before and after each step on a node, or with `None` on the directory. Its error is the step's.
    fn step(&self, node: Option<&str>) -> Result<()>;

    /// Without one, no process waits for another's claim or lease, and nodes are asked in turn.
    fn has_clock(&self) -> bool;
}

/// Returns options under which every step passes through `hooks`.
pub fn with_fault_hooks(mut options: Options, hooks: Arc<dyn FaultHooks>) -> Options {
    options.fault_hooks = Some(hooks);
    options
}
