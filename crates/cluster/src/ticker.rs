//! A thread that does something at intervals, and once more when it is stopped.

use std::time::Duration;

use lodger::Result;
use lodger::unstable::Background;

/// Starts a thread that does something from time to time.
///
/// `work` gets the number of each tick, from 1, and at the end `None`. Its errors go to `tracing`.
pub(crate) fn start(
    name: &'static str,
    period: Duration,
    mut work: impl FnMut(Option<u32>) -> Result<()> + Send + 'static,
) -> Result<Background> {
    Background::start(name, move |stop| {
        let ticks = (1..=u32::MAX).cycle().take_while(|_| stop.sleep(period));
        for tick in ticks.map(Some).chain([None]) {
            if let Err(error) = work(tick) {
                tracing::warn!(%error, thread = name, "work in the background has failed");
            }
        }
    })
}
