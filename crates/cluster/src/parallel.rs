//! Asking several nodes at once.

use std::panic::resume_unwind;
use std::thread;

use crate::Options;

/// Returns the outcome of `work` for each item, in their order.
///
/// The first runs on this thread. So do the others in a simulation, which needs one order of steps.
pub(crate) fn each<I: Sync, T: Send>(
    options: &Options,
    items: &[I],
    work: impl Fn(&I) -> T + Sync,
) -> Vec<T> {
    let Some((first, others)) = items.split_first().filter(|_| options.has_clock()) else {
        return items.iter().map(work).collect();
    };
    let work = &work;
    thread::scope(|scope| {
        let start = |item| (item, thread::Builder::new().spawn_scoped(scope, move || work(item)));
        let started = Vec::from_iter(others.iter().map(start));
        let mut outcomes = vec![work(first)];
        outcomes.extend(started.into_iter().map(|(item, thread)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
            Err(_) => work(item),
        }));
        outcomes
    })
}
