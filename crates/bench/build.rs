//! Compiles the workloads' schema, and the quickstart's, which has an index of each main kind.

use std::path::Path;

fn main() -> Result<(), lodger_build::Error> {
    let folder = Path::new("../../examples/quickstart/proto");
    lodger_build::compile(&[folder.join("notes.proto")], &[folder])?;
    lodger_build::compile(&["proto/bench.proto"], &["proto"])
}
