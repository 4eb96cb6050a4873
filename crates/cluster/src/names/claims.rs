//! Claiming, releasing and renaming.
//!
//! A rename between two databases claims the new name with a note of the old one, releases that, and
//! drops the note. So after a crash the owner has both names, never neither, until a clean-up follows the note.

use std::sync::atomic::Ordering::Relaxed;

use lodger::{Error, ErrorKind, Result, Stored, Transaction, Writer};

use super::Names;
use super::registry::Registry;
use super::schema::Name;
use crate::{invalid, now, unavailable};

pub(super) const CLAIMED: u32 = 0;
pub(super) const HELD: u32 = 1;
pub(super) const RESERVED: u32 = 2;

const LONGEST_OWNER: usize = 255;
const CLEANED_AT_ONCE: usize = 256;

/// How a claim has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
#[non_exhaustive]
pub enum Claim {
    /// The name is the claimant's, or was already.
    Won,
    /// Somebody else has it.
    Taken,
    /// It has been released, and is held for its last owner.
    Held,
    /// Nobody may have it.
    Reserved,
}

/// A name and its owner.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// The name as its owner last spelled it.
    pub name: String,
    /// The owner.
    pub owner: String,
}

impl Name {
    pub(super) fn has_lapsed(&self) -> bool {
        self.state == HELD && self.due <= now()
    }

    fn is_owned_by(&self, owner: &str) -> bool {
        self.state == CLAIMED && self.owner == owner
    }

    fn into_holder(self) -> Option<Holder> {
        (self.state == CLAIMED).then_some(Holder { name: self.spelling, owner: self.owner })
    }
}

impl Names {
    /// Gives a name to `owner`, unless somebody else has it. Repeating a claim changes at most the spelling.
    ///
    /// An owner is any text of up to 255 bytes, such as a user's ID, and can have several names.
    pub fn claim(&self, name: &str, owner: &str) -> Result<Claim> {
        let (registry, wanted) = (&*self.registry, self.registry.wanted(name, owner)?);
        let claim = registry.admit(|| registry.store(&wanted.key).write(|tx| take(tx, &wanted)))?;
        registry.tell_cache(&wanted.key, true);
        Ok(claim)
    }

    /// Like [`claim`](Self::claim), as a part of a transaction on the registry's one database. The cache
    /// hears of it through the log.
    pub fn claim_in(&self, tx: &mut Transaction<'_>, name: &str, owner: &str) -> Result<Claim> {
        let ([store], wanted) = (&self.registry.log.stores[..], self.registry.wanted(name, owner)?)
        else {
            return Err(invalid(
                "the registry is split over several databases, so its claims can't share a transaction",
            ));
        };
        take(&mut tx.store(store)?, &wanted)
    }

    /// Gives up a name, and returns whether `owner` had it. It is [held](super::Options::hold) for them.
    pub fn release(&self, name: &str, owner: &str) -> Result<bool> {
        let (registry, key) = (&*self.registry, self.registry.key(name)?);
        let released = registry
            .store(&key)
            .write(|tx| registry.give_up(tx, &key, |it| it.is_owned_by(owner)))?;
        registry.tell_cache(&key, !released || !registry.hold.is_zero());
        Ok(released)
    }

    /// Claims `new` and releases `old`, or does neither. It fails with `NotFound` unless `owner` has one of them.
    pub fn rename(&self, old: &str, new: &str, owner: &str) -> Result<Claim> {
        let (registry, old_key) = (&*self.registry, self.registry.key(old)?);
        let mut wanted = registry.wanted(new, owner)?;
        let (from, to) = (registry.store(&old_key), registry.store(&wanted.key));
        // With the new name and not the old, an earlier call has done it.
        let repeat = |tx: &Writer<'_>, key: &str| match tx.load::<Name>(key)? {
            Some(it) if it.is_owned_by(owner) => Ok(Claim::Won),
            _ => Err(Error::new(
                ErrorKind::NotFound,
                format!("{owner:?} doesn't have the name {old:?}"),
            )),
        };
        let claim = registry.admit(|| {
            if std::ptr::eq(from, to) {
                return to.write(|tx| {
                    if !tx.load::<Name>(&old_key)?.is_some_and(|it| it.is_owned_by(owner)) {
                        return repeat(tx, &wanted.key);
                    }
                    let claim = take(tx, &wanted)?;
                    registry
                        .give_up(tx, &old_key, |_| claim == Claim::Won && old_key != wanted.key)
                        .map(|_| claim)
                });
            }
            let Some(held) =
                from.load::<Stored<Name>>(&old_key)?.filter(|it| it.is_owned_by(owner))
            else {
                return to.write(|tx| repeat(tx, &wanted.key));
            };
            (wanted.old_key, wanted.old_tag, wanted.due) =
                (old_key.clone(), held.version.to_string(), now());
            let claim = to.write(|tx| take(tx, &wanted))?;
            (claim == Claim::Won)
                .then(|| registry.finish_rename(&wanted))
                .transpose()
                .map(|_| claim)
        })?;
        registry.tell_cache(&wanted.key, true);
        registry.tell_cache(&old_key, true);
        Ok(claim)
    }

    /// Keeps a name from everybody. It loses, as a claim does, to an owner or a hold.
    pub fn reserve(&self, name: &str) -> Result<Claim> {
        let (registry, wanted) = (
            &*self.registry,
            Name { state: RESERVED, owner: String::new(), ..self.registry.wanted(name, "nobody")? },
        );
        let claim = registry.store(&wanted.key).write(|tx| take(tx, &wanted))?;
        registry.tell_cache(&wanted.key, true);
        Ok(claim)
    }

    /// Frees a name that is reserved or held, and returns whether it was.
    pub fn unreserve(&self, name: &str) -> Result<bool> {
        self.registry.free(&self.registry.key(name)?, |it| it.state != CLAIMED)
    }

    /// Returns who has a name, from the database.
    pub fn lookup(&self, name: &str) -> Result<Option<Holder>> {
        Ok(self.registry.load(&self.registry.key(name)?)?.and_then(Name::into_holder))
    }

    /// Returns the names that `owner` has, in order.
    pub fn names_of(&self, owner: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for store in &self.registry.log.stores {
            let found = store.query(Name::BY_OWNER.eq(owner))?.into_iter();
            names.extend(found.filter_map(Name::into_holder).map(|holder| holder.name));
        }
        names.sort();
        Ok(names)
    }
}

fn take(tx: &mut Writer<'_>, wanted: &Name) -> Result<Claim> {
    let stored = tx.load::<Name>(&wanted.key)?.filter(|it| !it.has_lapsed());
    let new = match stored {
        Some(it) if it.owner != wanted.owner => {
            return Ok([Claim::Taken, Claim::Held]
                .get(it.state as usize)
                .copied()
                .unwrap_or(Claim::Reserved));
        }
        // The note of an unfinished rename must stay.
        Some(it) if it.state == CLAIMED && wanted.due == 0 => (it.spelling != wanted.spelling)
            .then(|| Name { spelling: wanted.spelling.clone(), ..it }),
        _ => return tx.save(wanted).map(|()| Claim::Won),
    };
    new.iter().try_for_each(|new| tx.save(new)).map(|()| Claim::Won)
}

impl Registry {
    pub(super) fn clean_up(&self) -> Result<()> {
        for store in &self.log.stores {
            while let due = store.query(Name::BY_DUE.range(..=now()).limit(CLEANED_AT_ONCE))?.items
                && !due.is_empty()
            {
                for name in due {
                    if name.state == HELD {
                        self.free(&name.key, Name::has_lapsed).map(drop)
                    } else {
                        self.finish_rename(&name)
                    }?;
                }
            }
        }
        Ok(())
    }

    fn wanted(&self, name: &str, owner: &str) -> Result<Name> {
        if !self.exists {
            return Err(Error::new(ErrorKind::NotFound, "there is no registry of names here"));
        }
        if !(1..=LONGEST_OWNER).contains(&owner.len()) {
            return Err(invalid(format!("an owner has 1 to {LONGEST_OWNER} bytes")));
        }
        Ok(Name {
            key: self.key(name)?,
            spelling: name.to_owned(),
            owner: owner.to_owned(),
            ..Name::default()
        })
    }

    fn admit<T>(&self, claim: impl FnOnce() -> Result<T>) -> Result<T> {
        let (before, most) = (self.claims.fetch_add(1, Relaxed), self.most_claims.load(Relaxed));
        let outcome = if before < most {
            claim()
        } else {
            Err(unavailable(format!("{most} claims are under way already; try again later")))
        };
        self.claims.fetch_sub(1, Relaxed);
        outcome
    }

    /// Releases a name if it meets a condition.
    fn give_up(
        &self,
        tx: &mut Writer<'_>,
        key: &str,
        is_due: impl Fn(&Stored<Name>) -> bool,
    ) -> Result<bool> {
        let Some(name) = tx.load::<Stored<Name>>(key)?.filter(is_due) else { return Ok(false) };
        if self.hold.is_zero() {
            return tx.delete::<Name>(key);
        }
        let (due, Name { key, spelling, owner, .. }) = (
            now().saturating_add(self.hold.as_millis().try_into().unwrap_or(u64::MAX)),
            name.record,
        );
        tx.save(&Name { key, spelling, owner, state: HELD, due, ..Name::default() }).map(|()| true)
    }

    fn free(&self, key: &str, is_due: impl Fn(&Name) -> bool) -> Result<bool> {
        let free = |tx: &mut Writer<'_>| {
            tx.load::<Name>(key)?.filter(&is_due).map_or(Ok(false), |_| tx.delete::<Name>(key))
        };
        self.store(key).write(free).inspect(|is_freed| self.tell_cache(key, !is_freed))
    }

    /// The old name's change tag tells it from a later claim of the same name.
    fn finish_rename(&self, new: &Name) -> Result<()> {
        let is_the_same = |old: &Stored<Name>| old.version.to_string() == new.old_tag;
        self.store(&new.old_key).write(|tx| self.give_up(tx, &new.old_key, is_the_same))?;
        self.store(&new.key).write(|tx| {
            let noted = tx
                .load::<Name>(&new.key)?
                .filter(|it| it.state == CLAIMED && it.old_tag == new.old_tag);
            noted.map_or(Ok(()), |it| {
                tx.save(&Name { old_key: String::new(), old_tag: String::new(), due: 0, ..it })
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use lodger::Database;

    use super::*;

    #[test]
    fn a_rename_that_was_cut_off_is_finished_but_spares_a_later_claim() {
        let parts = [(); 2].map(|()| Database::temporary().unwrap());
        let names = Names::start(&parts, Names::options().without_cache()).unwrap();
        let registry = &*names.registry;
        for (old, new, is_claimed_again) in [("a", "b", false), ("c", "d", true)] {
            assert_eq!(names.claim(old, old).unwrap(), Claim::Won);
            let tag = registry.store(old).load::<Stored<Name>>(old).unwrap().unwrap().version;
            let noted = Name {
                old_key: old.into(),
                old_tag: tag.to_string(),
                due: 1,
                ..registry.wanted(new, old).unwrap()
            };
            registry.store(new).save(&noted).unwrap();
            if is_claimed_again {
                assert!(
                    names.release(old, old).unwrap()
                        && names.claim(old, old).unwrap() == Claim::Won
                );
            }
            assert_eq!(names.names_of(old).unwrap(), [old, new]);
        }
        names.clean_up().unwrap();
        assert_eq!(
            [names.names_of("a").unwrap(), names.names_of("c").unwrap()],
            [&["b"][..], &["c", "d"]]
        );
    }
}
