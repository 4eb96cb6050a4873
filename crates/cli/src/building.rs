//! Building indexes, with a progress bar.

use clap::Args;
use lodger::{Build, RecordStore, Result};

use crate::escape;
use crate::output::progress;

#[derive(Args)]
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
