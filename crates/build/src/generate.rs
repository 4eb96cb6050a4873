//! Writes one Rust file for each proto package.

use std::collections::BTreeMap;
use std::path::Path;

use lodger_schema::{ASSET, Declared, Definition, OPTIONS_PROTO};
use prost_build::Module;
use prost_reflect::{FileDescriptor, MessageDescriptor};

use crate::names::Names;
use crate::sources::Sources;
use crate::{Error, handles};

pub(crate) fn write(
    sources: &Sources,
    declared: &Declared,
    attributes: &[(String, String)],
    out_dir: &Path,
) -> Result<(), Error> {
    let mut packages: BTreeMap<String, Vec<FileDescriptor>> = BTreeMap::new();
    for file in sources.pool.files().filter(is_generated) {
        packages.entry(file.package_name().to_owned()).or_default().push(file);
    }
    let schemas: Vec<Definition> =
        packages.values().map(|files| sources.schema(files, declared)).collect::<Result<_, _>>()?;
    if schemas.iter().all(|schema| schema.records().is_empty()) {
        return Err(sources.no_records());
    }

    let messages = generate_messages(sources, attributes)?;
    for ((package, files), schema) in packages.iter().zip(schemas) {
        let stem = if package.is_empty() { "_" } else { package };
        let mut code =
            messages.get(&Module::from_protobuf_package_name(package)).cloned().unwrap_or_default();
        code += &generate_handles(package, files, &schema);
        if !schema.records().is_empty() {
            let encoded = format!("{stem}.lodger.bin");
            write_file(&out_dir.join(&encoded), schema.encoded())?;
            code += &format!(
                "/// Returns the schema of this package's record types, and of those that it imports.\n\
                 #[allow(dead_code)]\n\
                 pub fn schema() -> ::lodger::Schema {{\n    \
                     static SCHEMA: ::lodger::__private::EmbeddedSchema = ::lodger::__private::EmbeddedSchema::new(include_bytes!({encoded:?}));\n    \
                     SCHEMA.get()\n\
                 }}\n"
            );
        }
        write_file(&out_dir.join(format!("{stem}.lodger.rs")), code.as_bytes())?;
    }
    Ok(())
}

/// The options need no Rust types, and `prost-types` has the well-known ones.
fn is_generated(file: &FileDescriptor) -> bool {
    file.name() != OPTIONS_PROTO.0 && file.package_name() != "google.protobuf"
}

fn generate_messages(
    sources: &Sources,
    attributes: &[(String, String)],
) -> Result<std::collections::HashMap<Module, String>, Error> {
    let mut config = prost_build::Config::new();
    // With hash maps, equal records would encode differently from one run to the next.
    config.btree_map(["."]).prost_path("::lodger::prost").prost_types_path("::lodger::prost_types");
    config.extern_path(format!(".{ASSET}"), "::lodger::Asset");
    // For a map, prost's own `Debug` names `::prost` whatever the path above, and the application
    // needn't depend on that. Both settings reach the types inside a message too.
    let mut without_debug = Vec::new();
    let has_map = |message: &MessageDescriptor| message.fields().any(|field| field.is_map());
    for message in sources.pool.all_messages().filter(has_map) {
        let mut outer =
            std::iter::successors(message.parent_message(), MessageDescriptor::parent_message);
        if !outer.any(|outer| has_map(&outer)) {
            let path = format!(".{}", message.full_name());
            config.type_attribute(&path, "#[derive(Debug)]");
            without_debug.push(path);
        }
    }
    config.skip_debug(without_debug);
    for (path, attribute) in attributes {
        config.type_attribute(path, attribute);
    }
    let requests = sources.pool.files().map(|file| {
        (
            Module::from_protobuf_package_name(file.package_name()),
            file.file_descriptor_proto().clone(),
        )
    });
    config
        .generate(requests.collect())
        .map_err(|error| Error::new(format!("can't generate Rust types: {error}")))
}

fn generate_handles(package: &str, files: &[FileDescriptor], schema: &Definition) -> String {
    let names = Names::new(package);
    let mut code = String::new();
    let mut enums: Vec<_> = files.iter().flat_map(FileDescriptor::enums).collect();
    let mut waiting: Vec<_> = files.iter().flat_map(FileDescriptor::messages).collect();
    while let Some(message) = waiting.pop() {
        let record = schema
            .records()
            .iter()
            .find(|record| record.message.full_name() == message.full_name());
        code += &handles::for_message(&names, &message, record);
        enums.extend(message.child_enums());
        waiting.extend(message.child_messages().filter(|child| !child.is_map_entry()));
    }
    code.extend(enums.iter().map(|values| handles::for_enum(&names, values)));
    code
}

fn write_file(path: &Path, content: &[u8]) -> Result<(), Error> {
    std::fs::write(path, content)
        .map_err(|error| Error::new(format!("can't write {}: {error}", path.display())))
}
