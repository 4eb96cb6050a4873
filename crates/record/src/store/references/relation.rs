//! Going from a record to its targets, and back.
//!
//! The index of a reference has the target's primary key, and then that of the record which refers to it.

use lodger_schema::{Duty, OnDelete, Term};

use crate::error::{OrCorrupt, Result};
use crate::indexing::{CompiledIndex, Entry};
use crate::kv::tuple::{Packed, Unpacker, pack};
use crate::record::stored::StoredRecord;
use crate::record::wire::{Datum, Fields};
use crate::schema::IndexState;
use crate::schema::compiled::{CompiledSchema, CompiledType};
use crate::store::Reader;
use crate::store::outbox::Id;

/// Packed primary keys.
pub(crate) type Keys = Vec<Vec<u8>>;

/// One field that is a reference.
#[derive(Clone, Copy)]
pub(crate) struct Relation<'s> {
    pub(crate) source: &'s CompiledType,
    pub(crate) target: &'s CompiledType,
    pub(crate) index: &'s CompiledIndex,
    pub(crate) on_delete: OnDelete,
}

/// One value of such a field.
pub(crate) struct Link {
    pub(crate) source: Id,
    pub(crate) target: Id,
    pub(super) on_delete: OnDelete,
}

impl<'s> Relation<'s> {
    pub(crate) fn of(
        schema: &'s CompiledSchema,
        source: &'s CompiledType,
        index: &'s CompiledIndex,
    ) -> Result<Self> {
        let Some(Duty::Reference { target, on_delete }) = &index.def.duty else {
            return Err(index.wrong_kind("reference's"));
        };
        Ok(Self { source, target: schema.type_named(target)?, index, on_delete: *on_delete })
    }

    pub(super) fn field(&self) -> Result<&'s Term> {
        Ok(&self.index.def.columns.last().or_corrupt("a reference")?.term)
    }

    /// Returns what the field holds in order to refer to `target`, packed.
    pub(super) fn value_for<'k>(&self, target: &'k [u8]) -> Result<&'k [u8]> {
        let mut key = Unpacker::new(target);
        key.skip(self.target.def().has_zone.into()).or_corrupt("a primary key")?;
        Ok(key.rest())
    }

    /// A field with no presence refers to nothing while it has its default value.
    pub(super) fn can_refer_to(&self, target: &[u8]) -> bool {
        let is_default = |field: &Term| {
            self.value_for(target).is_ok_and(|it| it == pack(Datum::default_of(&field.scalar)))
        };
        self.field()
            .is_ok_and(|field| field.is_nullable() || field.fans_out() || !is_default(field))
    }

    /// Takes the primary key of a record, and some of its entries in the index.
    pub(crate) fn links(&self, key: &[u8], entries: &[Entry]) -> Vec<Link> {
        let targets = entries.iter().map(|entry| entry.columns().0);
        targets
            .filter(|target| self.can_refer_to(target))
            .map(|target| self.link(key, target))
            .collect()
    }

    pub(crate) fn links_in(&self, key: &[u8], record: &Fields<'_>) -> Result<Vec<Link>> {
        Ok(self.links(key, &self.index.entries(Some(record))?))
    }

    /// Takes a key of the index, without its prefix.
    pub(super) fn link_at(&self, entry: &[u8]) -> Result<Link> {
        let mut source = Unpacker::new(entry);
        source.skip(self.target.key_columns().len()).or_corrupt("a reference")?;
        Ok(self.link(source.rest(), &entry[..entry.len() - source.rest().len()]))
    }

    pub(super) fn link(&self, source: &[u8], target: &[u8]) -> Link {
        let on_delete = self.on_delete;
        Link {
            source: (self.source.id, source.to_vec()),
            target: (self.target.id, target.to_vec()),
            on_delete,
        }
    }
}

/// Returns the references of a schema whose indexes pass `test`.
pub(crate) fn relations(
    schema: &CompiledSchema,
    test: impl Fn(&CompiledIndex) -> bool,
) -> Result<Vec<Relation<'_>>> {
    let references = schema
        .indexes()
        .filter(|(_, index)| matches!(index.def.duty, Some(Duty::Reference { .. })));
    references
        .filter(|(_, index)| test(index))
        .map(|(source, index)| Relation::of(schema, source, index))
        .collect()
}

impl Reader<'_> {
    /// Returns the references that the store enforces, given its own schema.
    pub(crate) fn relations<'s>(&self, schema: &'s CompiledSchema) -> Result<Vec<Relation<'s>>> {
        relations(schema, |index| self.state_of(index) != IndexState::Disabled)
    }

    /// Returns none if there is no such record.
    pub(crate) fn links_of(&self, (type_id, key): &Id) -> Result<Vec<Link>> {
        if self.state.type_numbered(*type_id)?.duties().next().is_none() {
            return Ok(Vec::new());
        }
        let Some(stored) = self.kv().get(self.state.keys.record(*type_id, key))? else {
            return Ok(Vec::new());
        };
        let record = StoredRecord::open(&stored)?;
        let fields = record.fields()?;
        let mut links = Vec::new();
        for relation in
            self.relations(&self.state.stored_schema)?.iter().filter(|it| it.source.id == *type_id)
        {
            links.extend(relation.links_in(key, &fields)?);
        }
        Ok(links)
    }

    /// Returns for each target the primary keys of the records that refer to it: all, or at least `most`.
    pub(crate) fn referrer_keys(
        &self,
        relation: &Relation<'_>,
        targets: &[&[u8]],
        most: usize,
    ) -> Result<Vec<Keys>> {
        let mut unindexed = Vec::new();
        if !targets.is_empty() && self.state_of(relation.index) == IndexState::WriteOnly {
            for (type_id, key) in self.refused_by(relation.index)? {
                let Some(stored) = self.kv().get(self.state.keys.record(type_id, &key))? else {
                    continue;
                };
                let links = StoredRecord::visit_intact(&stored, |_, fields| {
                    Ok(relation.links_in(&key, fields).ok())
                })?;
                unindexed.extend(links.flatten().unwrap_or_default());
            }
        }

        let index = self.state.keys.index(relation.index.id);
        let spaces = Vec::from_iter(targets.iter().map(|target| index.child(Packed(target))));
        let scans = Vec::from_iter(
            spaces.iter().map(|space| self.kv().range(space).limit(most).prefetch()),
        );
        let mut found = Vec::with_capacity(targets.len());
        for ((scan, space), target) in scans.into_iter().zip(&spaces).zip(targets) {
            let indexed = scan
                .take_while(|_| relation.can_refer_to(target))
                .map(|row| Ok(space.strip(&row?.0)?.to_vec()));
            let others = unindexed.iter().filter(|link| link.target.1 == *target);
            found.push(
                indexed
                    .chain(others.map(|link| Ok(link.source.1.clone())))
                    .collect::<Result<_>>()?,
            );
        }
        Ok(found)
    }
}
