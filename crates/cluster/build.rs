//! Generates the records of the registry of names.

fn main() -> Result<(), lodger_build::Error> {
    lodger_build::compile(&["proto/names.proto"], &["proto"])
}
