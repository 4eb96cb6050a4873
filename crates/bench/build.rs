//! Compiles the quickstart's schema, which has an index of each main kind.

fn main() -> Result<(), lodger_build::Error> {
    let folder = std::path::Path::new("../../examples/quickstart/proto");
    lodger_build::compile(&[folder.join("notes.proto")], &[folder])
}
