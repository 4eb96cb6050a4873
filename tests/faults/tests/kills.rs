//! The quick form of the kill loop, which needs no root.
#![cfg(test)]

use std::process::Command;

fn survives_kills(workload: &str) {
    let mut kills = Command::new(env!("CARGO_BIN_EXE_lodger-faults"));
    let output = kills.args(["kills", "24", "--workload", workload]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_kill_loses_no_acknowledged_key() {
    survives_kills("keys");
}

#[test]
fn a_kill_leaves_records_and_their_indexes_whole() {
    survives_kills("records");
}
