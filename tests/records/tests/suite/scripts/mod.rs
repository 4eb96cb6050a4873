//! Scripts that read like transcripts. Each block has commands, `---`, and what they print.
//!
//! After a deliberate change, run them with `UPDATE_GOLDENFILES=1` and read the diff.

mod plans;
mod tokens;

fn run(mut runner: impl goldenscript::Runner, name: &str) {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts");
    goldenscript::run(&mut runner, format!("{folder}/{name}")).unwrap();
}
