//! Compiles the schema of the record workload.

fn main() -> Result<(), lodger_build::Error> {
    lodger_build::compile(&["proto/faults.proto"], &["proto"])
}
