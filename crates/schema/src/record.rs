//! A message that is stored as records: its primary key, zone and indexes.

use prost_reflect::MessageDescriptor;

use crate::declare::RecordDecl;
use crate::{Column, Error, Index, MAX_COLUMNS, Scalar, Site, shape};

/// A message with a primary key.
#[derive(Clone, Debug)]
pub struct RecordType {
    /// The message.
    pub message: MessageDescriptor,
    /// The primary key, zone first. Each column is a plain field, ascending.
    pub primary_key: Vec<Column>,
    /// Whether the first column of the key is a zone.
    pub has_zone: bool,
    /// Whether any type has a reference to this one.
    pub is_target: bool,
    /// The indexes, by name.
    pub indexes: Vec<Index>,
    /// Short or full names that earlier versions of the schema had for it.
    pub renamed_from: Vec<String>,
    /// A hash of the message and those inside it, which ties generated code to a schema.
    pub shape: u64,
}

impl RecordType {
    pub(crate) fn resolve(message: MessageDescriptor, decl: &RecordDecl) -> Result<Self, Error> {
        let site = Site::message(message.full_name());
        let mut paths = decl.primary_key.clone();
        if paths.is_empty() {
            return Err(site.error(
                "it has a zone or an index, but no primary key; mark a field with [(lodger.primary_key) = true]",
            ));
        }
        if let Some(zone) = decl.zone.as_ref().filter(|zone| **zone != paths[0]) {
            paths.insert(0, zone.clone());
        }
        if paths.len() > MAX_COLUMNS {
            return Err(site.error(format!("a primary key can have at most {MAX_COLUMNS} fields")));
        }

        let mut primary_key = Vec::new();
        for path in &paths {
            let is_zone = primary_key.is_empty() && decl.zone.is_some();
            let column = key_column(&message, path, is_zone, &primary_key);
            primary_key.push(column.map_err(|cause| site.clone().field(path).error(cause))?);
        }

        let mut indexes = Vec::new();
        for index in &decl.indexes {
            let site = Site {
                field: index.shorthand_of.clone(),
                index: Some(index.name.clone()),
                ..site.clone()
            };
            if indexes.iter().any(|other: &Index| other.name == index.name) {
                return Err(site.error("the name is used twice"));
            }
            indexes.push(Index::resolve(&message, index).map_err(|cause| site.error(cause))?);
        }
        indexes.sort_by(|a, b| a.name.cmp(&b.name));

        Ok(Self {
            shape: shape::of_message(&message),
            message,
            primary_key,
            has_zone: decl.zone.is_some(),
            is_target: false,
            renamed_from: decl.renamed_from.clone(),
            indexes,
        })
    }
}

fn key_column(
    message: &MessageDescriptor,
    path: &str,
    is_zone: bool,
    earlier: &[Column],
) -> Result<Column, String> {
    let column = Column::resolve(message, path)?;
    let cause = if column.descending || column.term.function.is_some() {
        "a primary key takes plain fields; for another order, add an index"
    } else if column.term.fans_out() {
        "a primary key can't be or lie in a repeated field"
    } else if is_zone && column.term.scalar != Scalar::String {
        "a zone must be a string"
    } else if earlier.contains(&column) {
        "it stands twice in the primary key, which the zone always leads"
    } else {
        return Ok(column);
    };
    Err(cause.into())
}
