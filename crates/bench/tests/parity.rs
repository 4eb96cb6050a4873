//! The comparison with FTS5, on a small generated corpus.
#![cfg(test)]

use std::process::{Command, Output};

fn parity(args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_lodger-bench")).arg("fts5-parity").args(args).output().unwrap()
}

#[test]
fn generated_queries_find_what_fts5_finds() {
    let output = parity(&["--texts", "3000", "--queries", "500"]);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[test]
fn a_difference_fails_the_run() {
    // Lodger folds ß and FTS5 doesn't.
    let corpus = format!("{}/sharp-s.jsonl", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(&corpus, "{\"description\":\"Straße\"}\n{\"description\":\"Strasse\"}\n")
        .unwrap();
    let output = parity(&["--corpus", &corpus, "--queries", "20"]);
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stdout).contains("only in Lodger"));
}
