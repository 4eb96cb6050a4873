//! Building indexes, with a progress bar.

use clap::Args;
use lodger::{Build, ErrorKind, IndexState, RecordStore, Result};

use crate::escape;
use crate::output::{Output, progress};

#[derive(Args, Default)]
pub(crate) struct Throttle {
    /// Index at most this many records a second
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
}

impl Throttle {
    pub(crate) fn run(&self, store: &RecordStore, build: Build<'_>) -> Result<()> {
        let mut bar = None;
        let tenant = escape::line(&store.path().to_string()).to_string();
        let build = build.on_progress(|status| {
            let bar = bar.get_or_insert_with(progress::records);
            bar.set_message(format!("{tenant}: {}", status.name));
            bar.set_length(status.records);
            bar.set_position(status.built);
            Ok(())
        });
        store.build(match self.rate {
            Some(rate) => build.records_per_second(rate),
            None => build,
        })
    }
}

/// Runs `call`, and if that runs out of budget on an index which is being built, builds that first.
pub(crate) fn patiently<T>(store: &RecordStore, call: impl Fn() -> Result<T>) -> Result<T> {
    match call() {
        Err(error) if error.kind() == ErrorKind::IndexUnavailable => {
            // If a build fails, the call will say so, unless it didn't need that one.
            drop(Throttle::default().run(store, Build::pending()));
            call()
        }
        outcome => outcome,
    }
}

/// Returns the names of the indexes that have yet to be built.
pub(crate) fn unbuilt(store: &RecordStore) -> Result<Vec<String>> {
    let mut indexes = store.read(|tx| tx.indexes())?;
    indexes.retain(|index| index.state == IndexState::WriteOnly);
    Ok(indexes.into_iter().map(|index| index.name).collect())
}

/// Finishes the builds and sweeps that a command has caused.
pub(crate) fn finish(store: &RecordStore, out: &mut Output) -> crate::failure::Result<()> {
    out.after_success(Throttle::default().run(store, Build::pending()))
}
