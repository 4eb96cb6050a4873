use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use lodger::{Error, ErrorKind, Result};

/// A thread that does something from time to time, until this is dropped.
pub(crate) struct Ticker(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Ticker {
    /// `work` gets the number of each tick, from 1, and at the end `None`. Its errors go to `tracing`.
    pub(crate) fn start(
        name: &'static str,
        period: Duration,
        mut work: impl FnMut(Option<u32>) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let run = move || {
            let goes_on = |_: &u32| stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout);
            for tick in (1..=u32::MAX).cycle().take_while(goes_on).map(Some).chain([None]) {
                if let Err(error) = work(tick) {
                    tracing::warn!(%error, thread = name, "work in the background has failed");
                }
            }
        };
        let thread = std::thread::Builder::new().name(name.into()).spawn(run);
        let failed =
            |error| Error::new(ErrorKind::Storage, format!("can't start a thread: {error}"));
        Ok(Self(Some((stop, thread.map_err(failed)?))))
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            // A panic there has already been reported.
            drop(thread.join());
        }
    }
}
