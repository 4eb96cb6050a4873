//! Compiles the quickstart's schema, and one with references and assets.

fn main() -> Result<(), lodger_build::Error> {
    let folder = "../../examples/quickstart/proto";
    let notes = format!("{folder}/notes.proto");
    lodger_build::compile(&[&*notes, "proto/albums.proto"], &[folder, "proto"])
}
