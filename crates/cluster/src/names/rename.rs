//! Renaming, which is one transaction unless the two names lie in different databases.
//!
//! Then it notes the new name on the old one, claims that, and releases the old one if the note still
//! stands. The note keeps a second rename out. After a crash the owner has the old name or both,
//! never neither, and whoever finds an overdue note looks which it is.

use lodger::{Error, ErrorKind, Result, Writer};

use super::Names;
use super::claims::{Claim, take};
use super::registry::Registry;
use super::schema::Name;
use crate::clock::Moment;

/// How long a note keeps others out, in milliseconds.
const PATIENCE: u64 = 10_000;
const ATTEMPTS: usize = 10;

impl Names {
    /// Claims `new` and releases `old`, or does neither.
    ///
    /// It fails with `NotFound` unless `owner` has one of them, and with `Conflict` during another
    /// rename of `old`.
    pub fn rename(&self, old: &str, new: &str, owner: &str) -> Result<Claim> {
        let registry = &*self.registry;
        let old_key = registry.key(old)?;
        let wanted = registry.wanted(new, owner)?;
        let claim = registry.admit(|| {
            if std::ptr::eq(registry.store(&old_key), registry.store(&wanted.key)) {
                registry.store(&old_key).write(|tx| registry.rename_at_once(tx, &old_key, &wanted))
            } else {
                registry.rename_in_steps(&old_key, &wanted)
            }
        })?;
        let claim = match claim {
            Some(claim) => claim,
            // With the new name and not the old, an earlier call has done it.
            None if registry.load(&wanted.key)?.is_some_and(|it| it.is_owned_by(owner)) => {
                Claim::Won
            }
            None => {
                return Err(Error::new(
                    ErrorKind::NotFound,
                    format!("{owner:?} doesn't have the name {old:?}"),
                ));
            }
        };
        registry.tell_cache(&wanted.key, Some(true));
        registry.tell_cache(&old_key, None);
        Ok(claim)
    }
}

impl Registry {
    /// Ends a rename that was cut off. `noted` is the old name.
    pub(super) fn settle_rename(&self, noted: &Name) -> Result<()> {
        // A name that is itself being given up can't take this one's place.
        let has_won = |new: Name| new.is_owned_by(&noted.owner) && new.successor.is_empty();
        self.end_rename(noted, self.load(&noted.successor)?.is_some_and(has_won)).map(drop)
    }

    /// Returns `None` unless the owner has the old name, as does the next function.
    fn rename_at_once(
        &self,
        tx: &mut Writer<'_>,
        old_key: &str,
        wanted: &Name,
    ) -> Result<Option<Claim>> {
        let Some(old) = tx.load::<Name>(old_key)?.filter(|it| it.is_owned_by(&wanted.owner)) else {
            return Ok(None);
        };
        if !old.successor.is_empty() {
            return Err(under_way(&old));
        }
        let claim = take(tx, wanted)?;
        self.give_up(tx, old_key, |_| claim == Claim::Won && old_key != wanted.key)
            .map(|_| Some(claim))
    }

    fn rename_in_steps(&self, old_key: &str, wanted: &Name) -> Result<Option<Claim>> {
        for _ in 0..ATTEMPTS {
            let Some(noted) = self.note_rename(old_key, wanted)? else { return Ok(None) };
            let claim = self.store(&wanted.key).write(|tx| take(tx, wanted))?;
            if self.end_rename(&noted, claim == Claim::Won)? || claim != Claim::Won {
                return Ok(Some(claim));
            }
        }
        Err(Error::new(ErrorKind::Conflict, "the old name keeps being claimed again"))
    }

    fn note_rename(&self, old_key: &str, wanted: &Name) -> Result<Option<Name>> {
        self.store(old_key).write(|tx| {
            match tx.load::<Name>(old_key)?.filter(|it| it.is_owned_by(&wanted.owner)) {
                Some(old) if old.successor.is_empty() => {
                    let noted = Name {
                        successor: wanted.key.clone(),
                        due: Moment::now().0 + PATIENCE,
                        ..old
                    };
                    tx.save(&noted).map(|()| Some(noted))
                }
                Some(old) if old.successor != wanted.key => Err(under_way(&old)),
                same => Ok(same),
            }
        })
    }

    /// Returns whether the note still stood.
    fn end_rename(&self, noted: &Name, has_won: bool) -> Result<bool> {
        self.store(&noted.key).write(|tx| {
            match tx.load::<Name>(&noted.key)?.filter(|it| it == noted) {
                Some(_) if has_won => self.give_up(tx, &noted.key, |_| true),
                Some(old) => {
                    tx.save(&Name { successor: String::new(), due: 0, ..old }).map(|()| true)
                }
                None => Ok(false),
            }
        })
    }
}

fn under_way(old: &Name) -> Error {
    let message = format!(
        "{:?} is being renamed already; if that was cut off, a clean-up ends it",
        old.spelling
    );
    Error::new(ErrorKind::Conflict, message)
}

#[cfg(test)]
mod tests {
    use lodger::Database;

    use super::*;

    #[test]
    fn a_rename_that_is_cut_off_keeps_out_a_second_and_is_settled() {
        let parts = [(); 2].map(|()| Database::temporary().unwrap());
        let names = Names::start(&parts, Names::options().without_cache()).unwrap();
        let registry = &*names.registry;
        let cases: [(&str, &[&str], &[&str]); 3] =
            [("a", &[], &["a"]), ("b", &["b2"], &["b2"]), ("c", &["c2", "c"], &["c", "c2"])];
        for (old, claimed_next, left) in cases {
            assert_eq!(names.claim(old, old).unwrap(), Claim::Won);
            let noted =
                registry.note_rename(old, &registry.wanted(&format!("{old}2"), old).unwrap());
            registry.store(old).save(&Name { due: 1, ..noted.unwrap().unwrap() }).unwrap();
            for other in ["x", "y", "z", "w"] {
                assert_eq!(names.rename(old, other, old).unwrap_err().kind(), ErrorKind::Conflict);
            }
            claimed_next
                .iter()
                .for_each(|name| assert_eq!(names.claim(name, old).unwrap(), Claim::Won));
            names.clean_up().unwrap();
            assert_eq!(names.names_of(old).unwrap(), left);
        }
        assert_eq!(names.rename("a", "x", "a").unwrap(), Claim::Won);
    }
}
