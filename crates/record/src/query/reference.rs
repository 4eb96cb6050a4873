//! Loading along a reference, in either direction.

use std::borrow::Cow;
use std::marker::PhantomData;

use crate::error::{Error, Result};
use crate::record::expr::Name;
use crate::record::wire::Fields;
use crate::schema::compiled::CompiledType;
use crate::store::Reader;
use crate::store::references::Relation;
use crate::typed::page::Budget;
use crate::typed::{AnyRecord, Arg, Loaded, Row, Stored, ToRecord, values_of};

/// A field of the type `S` that refers to records of the type `T`.
///
/// Generated code has one for each such field, as `Attachment::ATTACHMENT_NOTE_REFERENCE`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Reference<S = AnyRecord, T = AnyRecord>(Name, PhantomData<fn() -> (S, T)>);

impl Reference {
    /// Names a reference by its index, which is `<message>_<field>_reference` in snake case.
    pub fn named(name: impl Into<Cow<'static, str>>) -> Self {
        Self(name.into(), PhantomData)
    }
}

impl<S, T> Reference<S, T> {
    pub(crate) const fn declared(name: &'static str) -> Self {
        Self(Cow::Borrowed(name), PhantomData)
    }

    /// Has the records come with their system fields.
    pub fn stored(self) -> Reference<Stored<S>, Stored<T>> {
        Reference(self.0, PhantomData)
    }
}

impl Reader<'_> {
    /// Returns for each of `records` those that it refers to, in the order of their keys. It loads all in one request.
    pub fn targets<'r, S: Row, T: Row, R: ToRecord + 'r>(
        &self,
        reference: Reference<S, T>,
        records: impl IntoIterator<Item = &'r R>,
    ) -> Result<Vec<Vec<T>>> {
        let (source, index) = self.find_index::<S>(&reference.0)?;
        let relation = Relation::of(self.program_schema(), source, index)?;
        let mut keys = Vec::new();
        for record in records {
            check_type(self.program_schema().type_shaped(record.record_type())?, source)?;
            let links = relation.links_in(&[], &Fields::parse(&record.to_encoded())?)?;
            keys.push(Vec::from_iter(links.into_iter().map(|link| link.target.1)));
        }
        self.load_groups(relation.target, &keys)
    }

    /// Returns for each primary key the records that refer to it, in the order of their own keys.
    ///
    /// To page through many, query their zone and field, which uses the same index.
    pub fn referrers<S: Row, T: Row>(
        &self,
        reference: Reference<S, T>,
        keys: impl IntoIterator<Item = impl Arg<T::Key>>,
    ) -> Result<Vec<Vec<S>>> {
        let keys = Vec::from_iter(keys.into_iter().map(values_of));
        self.with_index::<S, _>(&reference.0, Budget::new(), |tx| {
            let (source, index) = tx.resolve_index::<S>(&reference.0)?;
            let relation = Relation::of(tx.program_schema(), source, index)?;
            let mut targets = Vec::new();
            for key in keys {
                let (record_type, key) = tx.resolve_key::<T>(key)?;
                check_type(record_type, relation.target)?;
                targets.push(key);
            }
            let targets = Vec::from_iter(targets.iter().map(Vec::as_slice));
            tx.load_groups(source, &tx.referrer_keys(&relation, &targets, usize::MAX)?)
        })
    }

    /// On a device, a target may be missing for a time.
    fn load_groups<R: Row>(
        &self,
        record_type: &CompiledType,
        groups: &[Vec<Vec<u8>>],
    ) -> Result<Vec<Vec<R>>> {
        let mut found =
            self.fetch(groups.iter().flatten().map(|key| (record_type, &key[..])))?.into_iter();
        groups
            .iter()
            .map(|keys| found.by_ref().take(keys.len()).flatten().map(Loaded::decode).collect())
            .collect()
    }
}

fn check_type(given: &CompiledType, wanted: &CompiledType) -> Result<()> {
    if given.id == wanted.id {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the reference takes a {} there, and not a {}",
        wanted.name(),
        given.name()
    )))
}
