//! A thread that lives as long as its handle.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::error::{Error, Result};

/// A thread that is told to stop, and waited for, when this is dropped.
#[derive(Debug)]
pub struct Background(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Background {
    /// `work` gets a function that sleeps for up to some time, and returns whether to go on.
    pub fn start(
        name: &str,
        work: impl FnOnce(&dyn Fn(Duration) -> bool) + Send + 'static,
    ) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let sleep = move |time| stopped.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        let thread = std::thread::Builder::new().name(name.into()).spawn(move || work(&sleep));
        let failed = |error| Error::io(&format!("can't start the thread {name}"), error);
        Ok(Self(Some((stop, thread.map_err(failed)?))))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            // A panic there has already been reported.
            drop(thread.join());
        }
    }
}
