use std::fmt;

use super::{MOST_PROBLEMS, compare, for_each_record};
use crate::index::{Change, IndexKind, IndexModel, Update};
use crate::kv::Subspace;
use crate::kv::tuple::Pack;
use crate::schema::TypeModel;
use crate::store::Home;
use crate::{Error, Result, kv};

/// One index of one store, while its kind [verifies](IndexKind::verify) it.
pub struct Audit<'a> {
    tx: &'a kv::Transaction,
    home: &'a Home,
    space: Subspace,
    /// The index as each record type declares it. There are several if it is shared, and never none.
    members: Vec<(&'a TypeModel, &'a IndexModel)>,
    problems: Vec<String>,
}

impl<'a> Audit<'a> {
    pub(super) fn run(
        tx: &'a kv::Transaction,
        home: &'a Home,
        index: &IndexModel,
    ) -> Result<Vec<String>> {
        let members = home.model.indexes().filter(|(_, member)| member.id == index.id);
        let members = members.map(|(record_type, member)| (record_type, &**member)).collect();
        let mut audit =
            Self { tx, home, space: home.keys.numbered(index.id), members, problems: Vec::new() };
        index.kind()?.verify(&mut audit)?;
        Ok(audit.problems)
    }

    /// Returns the snapshot that is being checked.
    pub fn transaction(&self) -> &'a kv::Transaction {
        self.tx
    }

    /// Returns where the index lies.
    pub fn subspace(&self) -> &Subspace {
        &self.space
    }

    /// Notes a problem.
    pub fn report(&mut self, message: impl Into<String>) {
        if self.problems.len() < MOST_PROBLEMS {
            self.problems.push(message.into());
        }
    }

    /// Calls `visit` with the change that would save each record into an empty index.
    pub fn for_each_record(
        &mut self,
        mut visit: impl FnMut(&mut Self, &Change<'_>) -> Result<()>,
    ) -> Result<()> {
        let (tx, home) = (self.tx, self.home);
        for (record_type, index) in self.members.clone() {
            for_each_record(tx, home, record_type, |record| {
                visit(
                    self,
                    &Change {
                        home,
                        record_type,
                        index,
                        key: record.key,
                        old: None,
                        new: Some(record.fields),
                    },
                )
            })?;
        }
        Ok(())
    }

    /// Has `kind` prepare every record as new, and reports where the keys under the tuple `prefix`
    /// differ from what it would write.
    pub fn replay(&mut self, kind: &(impl IndexKind + ?Sized), prefix: impl Pack) -> Result<()> {
        let problems = compare(self.tx, &self.space.child(prefix), "entry", |emit| {
            self.for_each_record(|_, change| {
                let mut update = Update::default();
                change.prepare_as(kind, &mut update)?;
                let owner = || change.record_type.describe(change.key);
                update.writes.into_iter().try_for_each(|(key, write)| emit(key, write, &owner))
            })?;
            Ok::<_, Error>(())
        })?;
        problems.into_iter().for_each(|problem| self.report(problem));
        Ok(())
    }

    pub(crate) fn home(&self) -> &'a Home {
        self.home
    }

    pub(crate) fn first_member(&self) -> (&'a TypeModel, &'a IndexModel) {
        self.members[0]
    }
}

impl fmt::Debug for Audit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Audit").field("problems", &self.problems).finish_non_exhaustive()
    }
}
