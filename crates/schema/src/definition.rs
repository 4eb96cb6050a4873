//! A whole schema that has been checked, and the bytes and hash that it is stored under.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use prost_reflect::{DescriptorPool, FieldDescriptor, FileDescriptor, MessageDescriptor, Value};
use prost_types::FileDescriptorProto;

use crate::declare::{RecordDecl, SchemaDecl};
use crate::{
    Declared, Error, Index, MergeRule, RecordDef, RecordType, Site, digest, duty, merge, options,
    unknown,
};

/// A valid schema.
#[derive(Clone, Debug)]
pub struct Definition {
    records: Vec<RecordType>,
    pub(crate) whole: SchemaDecl,
    index_names: Vec<String>,
    hash: [u8; 16],
    encoded: Vec<u8>,
}

/// The form in which a schema is embedded in programs and kept in databases.
#[derive(Clone, PartialEq, prost::Message)]
struct Stored {
    /// Without comments or Lodger's options. Each follows those that it imports.
    #[prost(message, repeated, tag = "1")]
    files: Vec<FileDescriptorProto>,
    #[prost(message, repeated, tag = "2")]
    records: Vec<RecordDecl>,
    #[prost(message, required, tag = "3")]
    whole: SchemaDecl,
}

impl Definition {
    /// Gathers the record types in `roots` and the files that they import. There may be none.
    ///
    /// `declared` adds to the options. It may name messages of other files in the same pool.
    /// The first root's package is the schema's.
    pub fn collect(roots: &[FileDescriptor], declared: &Declared) -> Result<Self, Error> {
        let Some((pool, package)) =
            roots.first().map(|root| (root.parent_pool(), root.package_name()))
        else {
            return Err(Error::general("no .proto file was given"));
        };
        for RecordDef(decl) in &declared.records {
            find_message(pool, &decl.message)?;
        }
        let included = with_imports(roots);
        let mut records = Vec::new();
        let mut merge_rules = BTreeMap::new();
        for message in
            pool.all_messages().filter(|message| included.contains(message.parent_file().name()))
        {
            merge::read(&message, &mut merge_rules)?;
            let mut decl = options::read(&message)?;
            for RecordDef(more) in
                declared.records.iter().filter(|more| more.0.message == message.full_name())
            {
                decl.absorb(more.clone())
                    .map_err(|cause| Site::message(&more.message).error(cause))?;
            }
            let has_duties = !decl.references.is_empty() || !decl.expires.is_empty();
            if has_duties && decl.primary_key.is_empty() {
                let cause = "references and expires are for the fields of a record type, and it has no primary key";
                return Err(Site::message(message.full_name()).error(cause));
            }
            if !decl.primary_key.is_empty() || decl.zone.is_some() || !decl.indexes.is_empty() {
                records.push(decl);
            }
        }
        let files = || pool.files().filter(|file| included.contains(file.name()));
        let whole =
            SchemaDecl { merge_rules, ..options::read_package(package, files(), declared)? };
        let files = files().map(|file| FileDescriptorProto {
            source_code_info: None,
            ..file.file_descriptor_proto().clone()
        });
        Self::decode(&Stored { files: files.collect(), records, whole }.encode_to_vec())
    }

    /// Reads what [`encoded`](Self::encoded) returned.
    pub fn decode(encoded: &[u8]) -> Result<Self, Error> {
        let stored = Stored::decode(encoded).map_err(damaged)?;
        let pool = pool_of(stored.files)?;

        let resolve =
            |decl: &RecordDecl| RecordType::resolve(find_message(&pool, &decl.message)?, decl);
        let mut records: Vec<RecordType> =
            stored.records.iter().map(resolve).collect::<Result<_, _>>()?;
        duty::add_indexes(&mut records, &stored.records)?;
        records.sort_by(|a, b| a.message.full_name().cmp(b.message.full_name()));
        check_shared_names(&records)?;
        let whole = stored.whole;
        let is_removed = |record: &&RecordType| is_among(record, &whole.removed, &whole.package);
        if let Some(record) = records.iter().find(is_removed) {
            return Err(Site::message(record.message.full_name())
                .error("it is listed as removed, but is still a record type"));
        }
        let indexes = records.iter().flat_map(|record| &record.indexes);
        let index_names = BTreeSet::from_iter(indexes.map(|index| index.name.clone()));
        Ok(Self {
            hash: digest::of_schema(&whole, &records),
            index_names: index_names.into_iter().collect(),
            records,
            whole,
            encoded: encoded.to_vec(),
        })
    }

    /// Returns the name that all versions of the schema share.
    pub fn family(&self) -> &str {
        &self.whole.family
    }

    /// Returns whether a record type has been renamed from this full name.
    pub fn was_called(&self, record: &RecordType, name: &str) -> bool {
        let short = name.strip_prefix(&*self.whole.package).and_then(|rest| rest.strip_prefix('.'));
        record.renamed_from.iter().any(|former| former == name || Some(&**former) == short)
    }

    /// Returns how a device joins two edits of a field.
    pub fn merge_rule(&self, field: &FieldDescriptor) -> MergeRule {
        let number = self.whole.merge_rules.get(field.full_name());
        number.and_then(|&number| MergeRule::try_from(number).ok()).unwrap_or_default()
    }

    /// Returns the name of each index once, in order.
    pub fn index_names(&self) -> &[String] {
        &self.index_names
    }

    /// Returns the record types, by full name.
    pub fn records(&self) -> &[RecordType] {
        &self.records
    }

    /// Returns a hash of what the schema means.
    pub fn hash(&self) -> [u8; 16] {
        self.hash
    }

    /// Returns the stored form.
    pub fn encoded(&self) -> &[u8] {
        &self.encoded
    }
}

/// Whether `names`, each in full or relative to `package`, hold the name of `record`.
pub(crate) fn is_among(record: &RecordType, names: &[String], package: &str) -> bool {
    let full = record.message.full_name();
    let short = full.strip_prefix(package).and_then(|rest| rest.strip_prefix('.'));
    names.iter().any(|name| name == full || Some(&**name) == short)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::general(format!("the encoded schema is damaged: {cause}"))
}

/// Also refuses what no compiler makes, and prost-reflect would panic on.
fn pool_of(files: Vec<FileDescriptorProto>) -> Result<DescriptorPool, Error> {
    let mut syntaxes = files.iter().filter_map(|file| file.syntax.as_deref());
    if let Some(syntax) = syntaxes.find(|syntax| !["proto2", "proto3"].contains(syntax)) {
        return Err(damaged(format!("it has the unknown syntax {syntax:?}")));
    }
    let mut pool = DescriptorPool::new();
    pool.add_file_descriptor_protos(files).map_err(damaged)?;
    for entry in pool.all_messages().filter(MessageDescriptor::is_map_entry) {
        let key =
            entry.get_field(1).and_then(|key| Value::default_value(&key.kind()).into_map_key());
        if key.is_none() || entry.get_field(2).is_none() {
            return Err(damaged(format!("the map {} lacks a key or a value", entry.full_name())));
        }
    }
    Ok(pool)
}

fn find_message(pool: &DescriptorPool, name: &str) -> Result<MessageDescriptor, Error> {
    pool.get_message_by_name(name).ok_or_else(|| {
        let known = pool.all_messages().map(|message| message.full_name().to_owned());
        let own = known
            .filter(|name| !name.starts_with("google.protobuf.") && !name.starts_with("lodger."));
        Error::general(unknown("the schema", "message", name, own))
    })
}

fn with_imports(roots: &[FileDescriptor]) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let mut waiting = roots.to_vec();
    while let Some(file) = waiting.pop() {
        if names.insert(file.name().to_owned()) {
            waiting.extend(file.dependencies());
        }
    }
    names
}

/// An index's name is its identity in the whole schema.
fn check_shared_names(records: &[RecordType]) -> Result<(), Error> {
    let mut first_use: BTreeMap<&str, (&str, &Index)> = BTreeMap::new();
    for record in records {
        for index in &record.indexes {
            let Some((owner, first)) =
                first_use.insert(&index.name, (record.message.full_name(), index))
            else {
                continue;
            };
            let site = Site {
                index: Some(index.name.clone()),
                ..Site::message(record.message.full_name())
            };
            if !(first.shared && index.shared) {
                return Err(site.error(format!(
                    "{owner} uses that name too; rename one, or set shared: true on both"
                )));
            }
            if !first.can_share_with(index) {
                return Err(site.error(format!(
                    "it is shared with {owner}, so both need the same kind, column types and directions"
                )));
            }
        }
    }
    Ok(())
}
