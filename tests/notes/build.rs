//! Compiles the quickstart's schema.

fn main() -> Result<(), lodger_build::Error> {
    let folder = "../../examples/quickstart/proto";
    lodger_build::compile(&[format!("{folder}/notes.proto")], &[folder])
}
