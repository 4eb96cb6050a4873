//! Reads `lodger/options.proto`'s extensions from a message.

use heck::ToSnakeCase;
use prost_reflect::{DynamicMessage, FieldDescriptor, FileDescriptor, MessageDescriptor, Value};

use crate::declare::{IndexDecl, RecordDecl, ReferenceDecl, SchemaDecl};
use crate::{Declared, Error, Kind, Site};

/// Returns what the files of one package, and Rust, declare about the schema as a whole.
pub(crate) fn read_package(
    package: &str,
    files: impl Iterator<Item = FileDescriptor>,
    declared: &Declared,
) -> Result<SchemaDecl, Error> {
    let mut families = Vec::from_iter(declared.family.clone());
    let mut removed = declared.removed.clone();
    for file in files.filter(|file| file.package_name() == package) {
        if let Some(option) = file.parent_pool().get_extension_by_name("lodger.schema")
            && let Value::Message(decl) = &*file.options().get_extension(&option)
        {
            let decl: SchemaDecl =
                decl.transcode_to().map_err(|error| Error::general(error.to_string()))?;
            families.extend(Some(decl.family).filter(|family| !family.is_empty()));
            removed.extend(decl.removed);
        }
    }
    if let Some([one, other]) = families.array_windows().find(|[one, other]| one != other) {
        return Err(Error::general(format!(
            "the schema's family is both {one:?} and {other:?}; keep one"
        )));
    }
    let family = families.pop().unwrap_or_else(|| package.to_owned());
    Ok(SchemaDecl { family, removed, package: package.to_owned(), ..SchemaDecl::default() })
}

/// Returns what the message's options declare, which may be nothing.
pub(crate) fn read(message: &MessageDescriptor) -> Result<RecordDecl, Error> {
    let site = Site::message(message.full_name());
    let extension = |options: &DynamicMessage, name: &str| {
        let extension = message.parent_pool().get_extension_by_name(name)?;
        options.has_extension(&extension).then(|| options.get_extension(&extension).into_owned())
    };

    let mut decl = match extension(&message.options(), "lodger.record") {
        Some(Value::Message(record)) => {
            record.transcode_to().map_err(|error| site.error(error.to_string()))?
        }
        _ => RecordDecl::default(),
    };
    decl.message = message.full_name().to_owned();

    let mut marked = RecordDecl::default();
    // Fields come in number order.
    for field in message.fields() {
        let options = field.options();
        let is_set = |name| extension(&options, name) == Some(Value::Bool(true));
        if is_set("lodger.zone") {
            let zone = RecordDecl { zone: Some(field.name().to_owned()), ..RecordDecl::default() };
            marked.absorb(zone).map_err(|cause| site.clone().field(field.name()).error(cause))?;
        }
        if is_set("lodger.primary_key") {
            marked.primary_key.push(field.name().to_owned());
        }
        if is_set("lodger.expires") {
            marked.expires.push(field.name().to_owned());
        }
        if let Some(Value::Message(option)) = extension(&options, "lodger.references") {
            let reference = option.transcode_to().map_err(|error| site.error(error.to_string()))?;
            marked.references.push(ReferenceDecl { field: field.name().to_owned(), ..reference });
        }
        if let Some(Value::List(kinds)) = extension(&options, "lodger.index") {
            marked.indexes.extend(
                kinds.iter().filter_map(Value::as_enum_number).map(|kind| shorthand(&field, kind)),
            );
        }
    }
    // A zone leads the key wherever its field stands.
    marked.primary_key.sort_by_key(|name| Some(name) != marked.zone.as_ref());
    decl.absorb(marked).map_err(|cause| site.error(cause))?;
    Ok(decl)
}

fn shorthand(field: &FieldDescriptor, kind: i32) -> IndexDecl {
    let kind_name = Kind::try_from(kind).map_or("unknown", Kind::name);
    let parts =
        [field.parent_message().name(), field.name(), kind_name].map(ToSnakeCase::to_snake_case);
    IndexDecl {
        name: parts.join("_"),
        kind,
        key: vec![field.name().to_owned()],
        shorthand_of: Some(field.name().to_owned()),
        ..IndexDecl::default()
    }
}
