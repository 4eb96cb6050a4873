//! Claiming and releasing.

use std::sync::atomic::Ordering::Relaxed;

use lodger::{Error, ErrorKind, Result, Transaction, Writer};

use super::Names;
use super::registry::Registry;
use super::schema::Name;
use crate::clock::Moment;
use crate::{invalid, unavailable};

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
        self.state == HELD && self.due <= Moment::now().0
    }

    pub(super) fn is_owned_by(&self, owner: &str) -> bool {
        self.state == CLAIMED && self.owner == owner
    }

    fn into_holder(self) -> Option<Holder> {
        (self.state == CLAIMED).then_some(Holder { name: self.spelling, owner: self.owner })
    }
}

impl Names {
    /// Fails with the reason if an owner is invalid.
    pub fn validate_owner(owner: &str) -> Result<()> {
        if !(1..=LONGEST_OWNER).contains(&owner.len()) {
            return Err(invalid(format!("an owner has 1 to {LONGEST_OWNER} bytes")));
        }
        Ok(())
    }

    /// Gives a name to `owner`, unless somebody else has it. Repeating a claim changes at most the spelling.
    ///
    /// An owner is any text of up to 255 bytes, such as a user's ID, and can have several names.
    pub fn claim(&self, name: &str, owner: &str) -> Result<Claim> {
        let registry = &*self.registry;
        let wanted = self.registry.wanted(name, owner)?;
        let claim = registry.admit(|| registry.store(&wanted.key).write(|tx| take(tx, &wanted)))?;
        registry.tell_cache(&wanted.key, Some(true));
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
        let registry = &*self.registry;
        let key = self.registry.key(name)?;
        let released = registry
            .store(&key)
            .write(|tx| registry.give_up(tx, &key, |it| it.is_owned_by(owner)))?;
        registry.tell_cache(&key, None);
        Ok(released)
    }

    /// Keeps a name from everybody. It loses, as a claim does, to an owner or a hold.
    pub fn reserve(&self, name: &str) -> Result<Claim> {
        let registry = &*self.registry;
        let wanted =
            Name { state: RESERVED, owner: String::new(), ..self.registry.wanted(name, "nobody")? };
        let claim = registry.store(&wanted.key).write(|tx| take(tx, &wanted))?;
        registry.tell_cache(&wanted.key, Some(true));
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

pub(super) fn take(tx: &mut Writer<'_>, wanted: &Name) -> Result<Claim> {
    match tx.load::<Name>(&wanted.key)?.filter(|it| !it.has_lapsed()) {
        Some(it) if it.owner != wanted.owner => Ok(match it.state {
            CLAIMED => Claim::Taken,
            HELD => Claim::Held,
            _ => Claim::Reserved,
        }),
        Some(it) if it == *wanted => Ok(Claim::Won),
        // This also calls off an unfinished rename, which would release the name.
        _ => tx.save(wanted).map(|()| Claim::Won),
    }
}

impl Registry {
    pub(super) fn clean_up(&self) -> Result<()> {
        for store in &self.log.stores {
            while let due =
                store.query(Name::BY_DUE.range(..=Moment::now().0).limit(CLEANED_AT_ONCE))?.items
                && !due.is_empty()
            {
                for name in due {
                    if name.state == HELD {
                        self.free(&name.key, Name::has_lapsed).map(drop)
                    } else {
                        self.settle_rename(&name)
                    }?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn wanted(&self, name: &str, owner: &str) -> Result<Name> {
        if !self.exists {
            return Err(Error::new(ErrorKind::NotFound, "there is no registry of names here"));
        }
        Names::validate_owner(owner)?;
        Ok(Name {
            key: self.key(name)?,
            spelling: name.to_owned(),
            owner: owner.to_owned(),
            ..Name::default()
        })
    }

    pub(super) fn admit<T>(&self, claim: impl FnOnce() -> Result<T>) -> Result<T> {
        let before = self.claims.fetch_add(1, Relaxed);
        let most = self.most_claims.load(Relaxed);
        let outcome = if before < most {
            claim()
        } else {
            Err(unavailable(format!("{most} claims are under way already; try again later")))
        };
        self.claims.fetch_sub(1, Relaxed);
        outcome
    }

    /// Releases a name if it meets a condition.
    pub(super) fn give_up(
        &self,
        tx: &mut Writer<'_>,
        key: &str,
        is_due: impl Fn(&Name) -> bool,
    ) -> Result<bool> {
        let Some(name) = tx.load::<Name>(key)?.filter(is_due) else { return Ok(false) };
        if self.hold.is_zero() {
            return tx.delete::<Name>(key);
        }
        let due =
            Moment::now().0.saturating_add(self.hold.as_millis().try_into().unwrap_or(u64::MAX));
        let Name { key, spelling, owner, .. } = name;
        tx.save(&Name { key, spelling, owner, state: HELD, due, ..Name::default() })?;
        Ok(true)
    }

    fn free(&self, key: &str, is_due: impl Fn(&Name) -> bool) -> Result<bool> {
        let free = |tx: &mut Writer<'_>| {
            tx.load::<Name>(key)?.filter(&is_due).map_or(Ok(false), |_| tx.delete::<Name>(key))
        };
        self.store(key).write(free).inspect(|_| self.tell_cache(key, None))
    }
}
