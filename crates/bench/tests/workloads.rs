//! Every workload at a tiny size, for its comparison of answers. Nothing here depends on a time.
#![cfg(test)]

use std::process::{Command, Output};

use serde_json::Value;

fn bench(args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_lodger-bench")).args(args).output().unwrap()
}

fn printed(args: &[&str]) -> String {
    let output = bench(args);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn tiny(args: &[&str]) -> Vec<Value> {
    let json = printed(&[&["--json", "--scale", "0.005", "--rounds", "1"], args].concat());
    serde_json::from_str(&json).unwrap()
}

fn ids(outcomes: &[Value]) -> Vec<&str> {
    outcomes.iter().map(|outcome| outcome["id"].as_str().unwrap()).collect()
}

fn scratch(name: &str) -> String {
    format!("{}/{name}", env!("CARGO_TARGET_TMPDIR"))
}

#[test]
fn all_sides_agree_and_every_ratio_is_charted() {
    let outcomes = tiny(&[]);
    let (json, svg) = (scratch("results.json"), scratch("results.svg"));
    std::fs::write(&json, serde_json::to_string(&outcomes).unwrap()).unwrap();
    let table = printed(&["chart", &json, "--svg", &svg]);
    let chart = std::fs::read_to_string(svg).unwrap();
    assert_eq!(outcomes.len(), 27);
    for (outcome, id) in outcomes.iter().zip(ids(&outcomes)) {
        assert!(outcome["ratio"].is_f64() && outcome["target"].is_f64(), "{outcome}");
        assert!(table.contains(&format!("`{id}`")) && chart.contains(&format!(">{id}<")), "{id}");
    }
}

#[test]
fn the_sides_agree_on_long_updated_records_and_a_small_cache() {
    let only = ["save-full", "page", "search", "changes"].map(|id| ["--only", id]).concat();
    tiny(&[&["--long", "--updated", "2", "--cache-mib", "1"], &only[..]].concat());
}

#[test]
fn a_corpus_is_repeated_when_more_records_are_needed() {
    let line = |number| {
        format!(
            r#"{{"name":"p{number}","version":"1","section":"s","maintainer":1,"size":{number},"description":"tool {number}"}}"#
        )
    };
    let corpus = scratch("packages.jsonl");
    std::fs::write(&corpus, (0..10).map(line).collect::<Vec<_>>().join("\n")).unwrap();
    assert_eq!(ids(&tiny(&["--corpus", &corpus, "--only", "bulk"])), ["bulk"]);
}

#[test]
fn an_id_selects_its_variants_but_no_other_row() {
    let outcomes = tiny(&["--lodger-only", "--only", "save", "--only", "search-word"]);
    assert_eq!(ids(&outcomes), ["save", "save-update", "search-word-common", "search-word-rare"]);
    assert!(outcomes[0]["ratio"].is_null());

    let refusal = bench(&["--only", "sav"]);
    assert!(!refusal.status.success());
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("save-durable"));
}

#[test]
fn every_cliff_is_measured() {
    let report = printed(&["cliffs", "--scale", "0.001"]);
    assert_eq!(report.lines().filter(|line| !line.starts_with(' ')).count(), 15, "{report}");
}

#[test]
fn lodgers_side_of_sync_runs() {
    let outcomes = tiny(&["--lodger-only", "--only", "sync"]);
    assert_eq!(ids(&outcomes), ["sync-first", "sync-push", "sync-live"]);
}
