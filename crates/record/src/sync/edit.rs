//! A save or delete with conditions, as a device sends it.

use std::sync::Arc;

use lodger_schema::Value;
use prost_types::FieldMask;

use super::mask;
use crate::error::Result;
use crate::format::version::Version;
use crate::kv::tuple::Pack;
use crate::limits;
use crate::record::expr::Values;
use crate::record::wire::Fields;
use crate::schema::compiled::TypeRef;
use crate::store::{Expect, NewRecord, VersionSource, Writer};
use crate::typed::{Arg, Row, ToRecord, check_depth, values_of};

/// A save or delete with conditions, for [`Writer::edit`] or a [`Batch`](super::Batch).
#[derive(Clone, Debug)]
#[must_use]
pub struct Edit {
    action: Action,
    expect: Expect,
    fields: Option<Vec<String>>,
    counter: Option<u64>,
}

#[derive(Clone, Debug)]
enum Action {
    Save { name: String, shape: u64, encoded: Vec<u8> },
    Delete { record_type: Option<TypeRef<'static>>, key: Vec<Value> },
}

impl Edit {
    /// Stores a record, in place of any with the same primary key.
    pub fn save(record: &impl ToRecord) -> Self {
        let TypeRef { name, shape } = record.record_type();
        Self::new(Action::Save {
            name: name.to_owned(),
            shape,
            encoded: record.to_encoded().into_owned(),
        })
    }

    /// Stores a record that must be new. Otherwise `AlreadyExists` [has](crate::Error::current_record) the stored one.
    pub fn insert(record: &impl ToRecord) -> Self {
        Self { expect: Expect::Absent, ..Self::save(record) }
    }

    /// Deletes the record with this primary key, if there is one.
    pub fn delete<R: Row>(key: impl Arg<R::Key>) -> Self {
        Self::new(Action::Delete { record_type: R::TYPE, key: values_of(key) })
    }

    /// Goes ahead only if the stored record still has this change tag. Otherwise `RecordChanged`
    /// [has](crate::Error::current_record) the stored one, or none if that was deleted.
    pub fn if_unchanged(self, tag: Version) -> Self {
        Self { expect: Expect::Version(tag), ..self }
    }

    /// Saves only the fields in `mask`, into a record that must exist. A field that the given
    /// record leaves unset is cleared, and a list is replaced whole.
    pub fn only(self, mask: FieldMask) -> Self {
        Self { fields: Some(mask.paths), ..self }
    }

    /// Imports the edit from an older system, where it had this update counter. It sorts by the
    /// counter, before all changes made here, and does nothing if the record has a later change.
    ///
    /// Import before clients sync: an edit that lands behind the end of the feed expires all tokens.
    /// See [`Reader::token_at_counter`](crate::Reader::token_at_counter).
    pub fn at_counter(self, counter: u64) -> Self {
        Self { counter: Some(counter), ..self }
    }

    fn new(action: Action) -> Self {
        Self { action, expect: Expect::Anything, fields: None, counter: None }
    }
}

impl Writer<'_> {
    /// Makes an edit, if its conditions hold.
    pub fn edit(&mut self, edit: &Edit) -> Result<()> {
        self.edit_for_version(edit).map(drop)
    }

    /// Returns the record's version afterwards, or `None` if there is no record.
    pub(super) fn edit_for_version(&mut self, edit: &Edit) -> Result<Option<Version>> {
        let schema = Arc::clone(self.program_schema());
        let (record_type, key, given) = match &edit.action {
            Action::Save { name, shape, encoded } => {
                let record_type = schema.type_shaped(TypeRef { name, shape: *shape })?;
                check_depth(record_type, encoded)?;
                (record_type, record_type.key_of(&Fields::parse(encoded)?)?, Some(encoded))
            }
            Action::Delete { record_type, key } => {
                let (record_type, key) = schema.resolve_key(*record_type, key.clone())?;
                (record_type, key, None)
            }
        };
        if given.is_none() && edit.counter.is_none() && matches!(edit.expect, Expect::Anything) {
            return self.remove(record_type.id, &key).map(|_| None);
        }
        let is_partial = given.is_some() && edit.fields.is_some();
        let expect = if is_partial && matches!(edit.expect, Expect::Anything) {
            Expect::Present
        } else {
            edit.expect
        };
        let old = self.expect(record_type, &key, expect)?;
        let body = match (given, &edit.fields) {
            (Some(given), Some(paths)) => Some(mask::merge(
                record_type,
                &key,
                old.as_ref().map(|old| &*old.body),
                given,
                paths,
            )?),
            _ => given.cloned(),
        };
        let carried = body
            .as_ref()
            .map(|body| self.with_newer_fields(old.as_ref(), &key, body))
            .transpose()?;
        let body = carried.flatten().or(body);
        limits::check_bytes("record", body.as_ref().map_or(0, Vec::len), limits::RECORD_BYTES)?;
        let fields = body.as_deref().map(Fields::parse).transpose()?;
        let new =
            body.as_deref().zip(fields.as_ref()).map(|(body, fields)| NewRecord::new(body, fields));
        match edit.counter {
            Some(counter) => self.import(record_type, &key, old, new, counter),
            None if old.is_none() && new.is_none() => Ok(None),
            None => self
                .replace(record_type.id, &key, old, new, VersionSource::Now)
                .map(|version| new.and(Some(version))),
        }
    }
}

impl Edit {
    pub(super) fn is_insert(&self) -> bool {
        matches!(self.expect, Expect::Absent)
    }
}

/// With `is_insert`, what tells one request from another with the same id.
impl Pack for Edit {
    fn pack_into(&self, out: &mut Vec<u8>) {
        match &self.action {
            Action::Save { name, encoded, .. } => (true, name, encoded).pack_into(out),
            Action::Delete { record_type, key } => {
                (false, record_type.map(|it| it.name), Values(key)).pack_into(out)
            }
        }
        let tag = if let Expect::Version(tag) = self.expect { Some(tag) } else { None };
        (tag, &self.fields, self.counter).pack_into(out);
    }
}
