//! Compiles the schema.

fn main() -> Result<(), lodger_build::Error> {
    lodger_build::compile(&["proto/notes.proto"], &["proto"])
}
