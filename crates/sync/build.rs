//! Compiles the protocol, whose descriptor the server needs for JSON.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    #[cfg(feature = "server")]
    {
        let mut compiler = protox::Compiler::new(["proto"])?;
        compiler.include_imports(true).open_file("lodger/sync.proto")?;
        let out = std::path::Path::new(&std::env::var("OUT_DIR")?).join("sync.bin");
        std::fs::write(out, compiler.encode_file_descriptor_set())?;
    }
    Ok(())
}
