//! The Rust names that prost gives to protobuf's.

use heck::{ToSnakeCase, ToUpperCamelCase};
use lodger_schema::{ASSET, Column, Scalar, Target};
use prost_build::Module;

/// Spells types as code in one package's module must.
pub(crate) struct Names {
    module: Module,
}

impl Names {
    pub(crate) fn new(package: &str) -> Self {
        Self { module: Module::from_protobuf_package_name(package) }
    }

    /// Returns the path of a message or enum.
    pub(crate) fn path(&self, full_name: &str) -> String {
        let (scope, name) = full_name.rsplit_once('.').unwrap_or(("", full_name));
        let name = match name.to_upper_camel_case() {
            name if name == "Self" => "Self_".to_owned(),
            name => name,
        };
        if full_name == "google.protobuf.Empty" {
            return "()".into();
        }
        if full_name == ASSET {
            return "::lodger::Asset".into();
        }
        // Enclosing messages become modules, named as packages are.
        let scope = Module::from_protobuf_package_name(scope);
        let parts: Vec<&str> = match &scope.parts().collect::<Vec<_>>()[..] {
            ["google", "protobuf", rest @ ..] => [&["::lodger::prost_types"], rest].concat(),
            parts => {
                let shared = self
                    .module
                    .parts()
                    .zip(parts)
                    .take_while(|(ours, theirs)| ours == *theirs)
                    .count();
                [&vec!["super"; self.module.len() - shared], &parts[shared..]].concat()
            }
        };
        parts.into_iter().chain([name.as_str()]).collect::<Vec<_>>().join("::")
    }

    pub(crate) fn target(&self, target: &Target) -> String {
        match target {
            Target::Scalar(scalar) => self.scalar(scalar),
            Target::Message(message) => self.path(message.full_name()),
        }
    }

    pub(crate) fn scalar(&self, scalar: &Scalar) -> String {
        let name = match scalar {
            Scalar::Bool => "bool",
            Scalar::Int32 | Scalar::Sint32 | Scalar::Sfixed32 => "i32",
            Scalar::Int64 | Scalar::Sint64 | Scalar::Sfixed64 => "i64",
            Scalar::Uint32 | Scalar::Fixed32 => "u32",
            Scalar::Uint64 | Scalar::Fixed64 => "u64",
            Scalar::Float => "f32",
            Scalar::Double => "f64",
            Scalar::String => "::std::string::String",
            Scalar::Bytes => "::std::vec::Vec<u8>",
            Scalar::Timestamp => "::lodger::prost_types::Timestamp",
            Scalar::Duration => "::lodger::prost_types::Duration",
            Scalar::Any => "::lodger::Value",
            Scalar::Enum(values) if values.package_name() == "google.protobuf" => "i32",
            Scalar::Enum(values) => return self.path(values.full_name()),
        };
        name.to_owned()
    }

    /// Returns the type of one column, or else a tuple.
    pub(crate) fn columns(&self, columns: &[Column]) -> String {
        match columns {
            [only] => self.scalar(&only.term.scalar),
            _ => format!(
                "({})",
                columns
                    .iter()
                    .map(|column| self.scalar(&column.term.scalar))
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
        }
    }
}

/// Returns the name of the constant for a field or index.
pub(crate) fn constant(name: &str) -> String {
    let constant = name.to_snake_case().to_uppercase();
    if constant.starts_with(|first: char| first.is_ascii_alphabetic()) {
        constant
    } else {
        format!("FIELD_{constant}")
    }
}
