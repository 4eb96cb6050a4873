//! The record crate's modules import in one direction, as ARCHITECTURE.md says.

use std::fs;
use std::path::{Path, PathBuf};

/// Each may name only itself and those before it.
const ORDER: [&str; 17] = [
    "error",
    "limits",
    "steps",
    "background",
    "format",
    "record",
    "json",
    "indexing",
    "schema",
    "typed",
    "sql",
    "store",
    "query",
    "sync",
    "admin",
    "generated",
    "unstable",
];

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// Returns the first word of each path that starts at the crate's root, outside comments.
fn named_modules(source: &str) -> Vec<String> {
    let code =
        String::from_iter(source.lines().filter(|line| !line.trim_start().starts_with("//")));
    let first_word = |path: &str| {
        String::from_iter(
            path.trim_start().chars().take_while(|&c| c.is_alphanumeric() || c == '_'),
        )
    };
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => Vec::from_iter(list.split('}').next().unwrap().split(',')),
        None => vec![rest],
    });
    paths.map(first_word).filter(|word| !word.is_empty()).collect()
}

#[test]
fn no_module_of_the_record_crate_names_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../crates/record/src");
    let mut faults = Vec::new();
    for file in sources(root.clone()) {
        let inside = file.strip_prefix(&root).unwrap();
        let module = inside.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "fuzz", "unicode_tests"].contains(&module) {
            continue;
        }
        let place = ORDER.iter().position(|known| *known == module).expect(module);
        let source = fs::read_to_string(&file).unwrap();
        // The root's re-exports count as later, since they would hide where a thing is defined.
        for named in named_modules(&source) {
            if named != "kv" && !ORDER[..=place].contains(&named.as_str()) {
                faults.push(format!("{} names crate::{named}", inside.display()));
            }
        }
        let levels = inside.iter().count() - usize::from(inside.ends_with("mod.rs"));
        let to_root = format!("\nuse {}", "super::".repeat(levels));
        if source.contains(&to_root) {
            faults.push(format!("{} reaches the root through super", inside.display()));
        }
    }
    assert_eq!(faults, [] as [String; 0]);
}
