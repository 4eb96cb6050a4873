//! The versions of a schema, in the order in which a database first used them.
//!
//! Nobody numbers versions. Content that a family hasn't seen is newer than all that it has, and must
//! be able to follow the newest. Content that it has seen keeps its place for good, so a program that
//! is rolled back is known to be the older, and leaves stores as they are.
//!
//! A schema joins in the transaction that first gives it to a store, so one that was only tried out
//! binds nobody.

use std::sync::Arc;

use lodger_schema::{Definition, RecordType, Succession};

use super::Schema;
use super::catalog::{CATALOG, Catalog};
use crate::error::{OrCorrupt, Result};
use crate::format::layout::DatabaseArea;
use crate::format::spare;
use crate::kv;
use crate::kv::tuple::{pack, unpack};

/// How a program's schema stands to another version of it. The lists follow the program's types.
pub(crate) struct SchemaRelation {
    /// Whether the program's is the same or newer.
    pub(crate) is_current: bool,
    /// The place of each type in the other version.
    pub(crate) counterparts: Vec<Option<usize>>,
    /// A field that the other version has widened.
    pub(crate) widened: Vec<Option<String>>,
    /// What a type was last like, if a later version has removed it.
    pub(crate) last_forms: Vec<Option<RecordType>>,
}

impl SchemaRelation {
    pub(crate) fn of_older(succession: Succession) -> Self {
        let last_forms = vec![None; succession.places.len()];
        Self {
            is_current: false,
            counterparts: succession.places,
            widened: succession.widened,
            last_forms,
        }
    }

    pub(super) fn of_newer(succession: &Succession, ours: &Definition) -> Self {
        let types = ours.records().len();
        let origin = |place| succession.places.iter().position(|heir| *heir == Some(place));
        Self {
            is_current: true,
            counterparts: (0..types).map(origin).collect(),
            widened: vec![None; types],
            last_forms: vec![None; types],
        }
    }
}

impl Catalog {
    pub(crate) fn relate(
        &self,
        tx: &kv::Transaction,
        ours: &Arc<Definition>,
        theirs: &Arc<Definition>,
    ) -> Result<SchemaRelation> {
        let mut versions = self.versions(tx, ours.family())?;
        let place = |versions: &[Arc<Definition>], wanted: &Definition| {
            versions.iter().position(|version| version.hash() == wanted.hash())
        };
        let Some(their_place) = place(&versions, theirs) else {
            // It is of another family, or came with a store and fitted nowhere.
            return match (self.succession(theirs, ours), self.succession(ours, theirs)) {
                (Ok(succession), _) => Ok(SchemaRelation::of_newer(&succession, ours)),
                (_, Ok(succession)) => Ok(SchemaRelation::of_older(Succession::clone(&succession))),
                (Err(error), _) => Err(error),
            };
        };
        let our_place = place(&versions, ours).unwrap_or(versions.len());
        versions.push(Arc::clone(ours));
        let path = &versions[our_place.min(their_place)..=our_place.max(their_place)];
        let mut succession = Succession::identity(&path[0]);
        let mut last_forms = vec![None; succession.places.len()];
        for [old, new] in path.array_windows() {
            let next = self.succession(old, new)?;
            for (form, place) in last_forms.iter_mut().zip(&succession.places) {
                if let Some(removed) = place.filter(|&place| next.places[place].is_none()) {
                    *form = Some(old.records()[removed].clone());
                }
            }
            succession.extend(&next);
        }
        Ok(if our_place < their_place {
            SchemaRelation { last_forms, ..SchemaRelation::of_older(succession) }
        } else {
            SchemaRelation::of_newer(&succession, ours)
        })
    }

    /// Refuses a schema that couldn't join its family, and returns whether it is in it already.
    pub(crate) fn check(&self, tx: &kv::Transaction, definition: &Definition) -> Result<bool> {
        let hashes = hashes(tx.snapshot(), definition.family())?;
        if hashes.iter().any(|hash| *hash == definition.hash()) {
            return Ok(true);
        }
        if let Some(newest) = hashes.last() {
            self.succession(&*self.definition(tx, newest)?, definition)?;
        }
        Ok(false)
    }

    pub(crate) fn join(&self, tx: &mut kv::Transaction, definition: &Definition) -> Result<()> {
        if self.check(tx, definition)? {
            return Ok(());
        }
        let mut hashes = hashes(tx.reader(), definition.family())?;
        hashes.push(definition.hash().to_vec());
        Self::keep(tx, definition)?;
        spare::set_both(tx, &key(definition.family()), &pack(hashes))
    }

    /// Takes in the versions, oldest first, that came with a store from another database.
    ///
    /// Each new one goes in the earliest place after its predecessor where it fits, so that an old
    /// backup never makes the running program the older.
    pub(crate) fn adopt(
        &self,
        tx: &mut kv::Transaction,
        incoming: &[Arc<Definition>],
    ) -> Result<()> {
        let Some(family) = incoming.first().map(|first| first.family()) else { return Ok(()) };
        let mut versions = self.versions(tx, family)?;
        let mut earliest = 0;
        let mut has_grown = false;
        for import in incoming {
            if let Some(known) = versions.iter().position(|version| version.hash() == import.hash())
            {
                earliest = earliest.max(known + 1);
                continue;
            }
            Self::keep(tx, import)?;
            let fits = |&place: &usize| {
                versions[..place].last().is_none_or(|old| self.succession(old, import).is_ok())
                    && versions.get(place).is_none_or(|new| self.succession(import, new).is_ok())
            };
            if let Some(place) = (earliest..=versions.len()).find(fits) {
                versions.insert(place, Arc::clone(import));
                earliest = place + 1;
                has_grown = true;
            }
        }
        if has_grown {
            tx.add_read_conflict(kv::KeyRange::key(key(family)));
            let hashes = Vec::from_iter(versions.iter().map(|version| version.hash()));
            spare::set_both(tx, &key(family), &pack(hashes))?;
        }
        Ok(())
    }

    pub(crate) fn schemas(&self, tx: &kv::Transaction) -> Result<Vec<Schema>> {
        let families = DatabaseArea::Families.space();
        let mut schemas = Vec::new();
        for row in tx.range(&families) {
            let family: String = families.unpack(&row?.0).or_corrupt(CATALOG)?;
            schemas.extend(self.versions(tx, &family)?.into_iter().map(Schema::of));
        }
        Ok(schemas)
    }

    /// Returns a family, oldest first.
    pub(crate) fn versions(
        &self,
        tx: &kv::Transaction,
        family: &str,
    ) -> Result<Vec<Arc<Definition>>> {
        hashes(tx.snapshot(), family)?.iter().map(|hash| self.definition(tx, hash)).collect()
    }
}

fn hashes(reader: kv::Reader<'_>, family: &str) -> Result<Vec<Vec<u8>>> {
    unpack(reader.get(key(family))?.as_deref().unwrap_or_default()).or_corrupt(CATALOG)
}

fn key(family: &str) -> Vec<u8> {
    DatabaseArea::Families.space().pack(family)
}
