//! The threads that drive the connections.
//!
//! Callers block on their own threads, and enter no runtime, so they may be inside one of their own.

use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::mpsc;

use crate::{Error, Result};

pub(super) struct Driver {
    pub(super) handle: Handle,
    runtime: Option<Runtime>,
    /// Ends when all connections have.
    connections: mpsc::Receiver<()>,
}

impl Driver {
    /// Also returns a token for each connection to hold a clone of.
    pub(super) fn start() -> Result<(Self, mpsc::Sender<()>)> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(cores.div_ceil(4)).thread_name("lodger-postgres").enable_all();
        let runtime = builder.build().map_err(Error::no_thread)?;
        let (alive, connections) = mpsc::channel(1);
        Ok((Self { handle: runtime.handle().clone(), runtime: Some(runtime), connections }, alive))
    }

    pub(super) fn block<T>(&self, work: impl Future<Output = T>) -> T {
        block_on(&self.handle, work)
    }

    /// Returns `None` after `timeout`.
    pub(super) fn block_for<T>(
        &self,
        timeout: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        self.block(within(timeout, work))
    }
}

async fn within<T>(timeout: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::time::timeout(timeout, work).await.ok()
}

fn block_on<T>(handle: &Handle, work: impl Future<Output = T>) -> T {
    let _context = handle.enter();
    // Inside a caller's task, tokio would ask us to yield to a scheduler that we are blocking.
    pollster::block_on(tokio::task::unconstrained(work))
}

impl Drop for Driver {
    fn drop(&mut self) {
        // The server logs each connection that ends without a goodbye.
        block_on(&self.handle, within(Duration::from_secs(1), self.connections.recv()));
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
