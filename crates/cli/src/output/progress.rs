//! Progress on standard error. It shows only on a terminal, and is wiped when it is dropped.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Shows how many bytes of the input have been read, out of `total` if that is known.
pub(crate) fn bytes(total: Option<u64>) -> ProgressBar {
    match total {
        Some(total) => {
            start(ProgressBar::new(total), "{wide_bar} {bytes}/{total_bytes}, {eta} left {msg}")
        }
        None => start(ProgressBar::no_length(), "{spinner} {bytes} {msg}"),
    }
}

/// Shows how many records are done, once it has been given a length.
pub(crate) fn records() -> ProgressBar {
    start(ProgressBar::no_length(), "{msg} {wide_bar} {human_pos}/{human_len}, {eta} left")
}

/// Shows that work of unknown length goes on.
pub(crate) fn spinner(message: String) -> ProgressBar {
    start(ProgressBar::no_length().with_message(message), "{spinner} {wide_msg} {elapsed}")
}

fn start(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| bar.style());
    let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}
