use std::time::{Duration, Instant};

use crate::{Error, ErrorKind, Options, Result};

/// Decides whether a failed attempt is followed by another, and waits in between.
pub(crate) struct Retry<'a> {
    options: &'a Options,
    began: Instant,
    retries: u32,
}

impl<'a> Retry<'a> {
    const FIRST_PAUSE: Duration = Duration::from_micros(50);
    const LONGEST_PAUSE: Duration = Duration::from_millis(20);

    pub(crate) fn new(options: &'a Options) -> Self {
        Self { options, began: Instant::now(), retries: 0 }
    }

    /// Returns when the next attempt is due, or with the error that ends the transaction.
    pub(crate) fn after(&mut self, error: Error) -> Result<()> {
        if error.kind() != ErrorKind::Conflict {
            return Err(error);
        }
        if self.retries >= self.options.max_retries
            || self.began.elapsed() >= self.options.retry_timeout
        {
            let message =
                format!("the transaction still conflicted after {} retries", self.retries);
            return Err(Error::caused_by(ErrorKind::Conflict, message, error));
        }
        // The winner is visible by the time a loser hears of it, so the first retry needn't wait.
        if let Some(doublings) = self.retries.checked_sub(1) {
            let pause = (Self::FIRST_PAUSE * (1 << doublings.min(16))).min(Self::LONGEST_PAUSE);
            std::thread::sleep(pause.mul_f32(fastrand::f32()));
        }
        self.retries += 1;
        Ok(())
    }
}
