//! Compiles the schema, with types that serde can send.

fn main() -> Result<(), lodger_build::Error> {
    lodger_build::Builder::new()
        .type_attribute(".tasks", "#[derive(serde::Serialize, serde::Deserialize)]")
        .compile(&["proto/tasks.proto"], &["proto"])
}
