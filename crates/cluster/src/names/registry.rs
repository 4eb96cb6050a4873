//! The handle, its checks, its levers and its thread.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use lodger::unstable::Background;
use lodger::{Database, RecordStore, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::schema::{self, Charter, Name};
use super::{Log, Options, Tier, spelling};
use crate::{invalid, ticker};

pub(super) const PATH: [&str; 1] = ["$names"];
const FOLLOW_PERIOD: Duration = Duration::from_millis(100);
const FOLLOWS_A_CLEANUP: u32 = 100;

/// A registry of unique names. Clones share it.
#[derive(Clone)]
pub struct Names {
    pub(super) registry: Arc<Registry>,
    _ticker: Option<Arc<Background>>,
}

pub(super) struct Registry {
    pub(super) log: Log,
    pub(super) tier: Option<Arc<dyn Tier>>,
    pub(super) hold: Duration,
    pub(super) joins_look_alikes: bool,
    pub(super) exists: bool,
    pub(super) claims: AtomicUsize,
    pub(super) most_claims: AtomicUsize,
    pub(super) suggests: AtomicBool,
    is_paused: AtomicBool,
}

impl Names {
    /// Opens or creates the registry of one database, and fills a cache in this process with its names.
    pub fn open(db: &Database) -> Result<Self> {
        Self::options().open(db)
    }

    /// Returns the default options, to be changed and then opened.
    pub fn options() -> Options {
        Options::default()
    }

    /// Returns whether each name is valid and free, from the cache alone.
    ///
    /// This handle's claims show at once. Others, and those of [`claim_in`](Self::claim_in), take about a
    /// tenth of a second.
    pub fn check(&self, names: &[impl AsRef<str>]) -> Result<Vec<bool>> {
        let registry = &*self.registry;
        let mut key = String::with_capacity(64);
        let mut answers = Vec::with_capacity(names.len());
        let mut digests = Vec::with_capacity(names.len());
        for name in names {
            let is_valid =
                spelling::key_into(name.as_ref(), registry.joins_look_alikes, &mut key).is_ok();
            answers.push(
                is_valid
                    && (registry.tier.is_some()
                        || registry.load(&key)?.is_none_or(|it| it.has_lapsed())),
            );
            digests.extend(is_valid.then(|| registry.log.digest(&key)));
        }
        if let Some(tier) = &registry.tier {
            answers
                .iter_mut()
                .filter(|is_valid| **is_valid)
                .zip(tier.contains(&digests)?)
                .for_each(|(is_free, is_taken)| *is_free = !is_taken);
        }
        Ok(answers)
    }

    /// Fails with the reason if a name is invalid.
    pub fn validate(name: &str) -> Result<()> {
        spelling::key(name, false).map(drop)
    }

    /// Brings the cache up to date now, and fills any node of it that has been lost.
    pub fn catch_up(&self) -> Result<()> {
        self.registry.catch_up()
    }

    /// Frees the names whose holds have ended, and finishes renames that were cut off.
    ///
    /// With a cache, a thread does that every ten seconds.
    pub fn clean_up(&self) -> Result<()> {
        self.registry.clean_up()
    }

    /// Sets how many claims may be under way in this process. Any more fail at once with `Unavailable`.
    /// The default is 1,024.
    pub fn limit_claims(&self, most: usize) {
        self.registry.most_claims.store(most, Relaxed);
    }

    /// Sets whether [`suggest`](Self::suggest) gives anything.
    pub fn allow_suggestions(&self, are_allowed: bool) {
        self.registry.suggests.store(are_allowed, Relaxed);
    }

    /// Stops or resumes the thread that follows the log and cleans up. Meanwhile the cache hears only
    /// of this process's claims.
    pub fn pause_jobs(&self, are_paused: bool) {
        self.registry.is_paused.store(are_paused, Relaxed);
    }

    pub(super) fn start(parts: &[Database], options: Options) -> Result<Self> {
        let open = |db| RecordStore::open(db, PATH, schema::schema());
        let stores: Vec<RecordStore> = parts.iter().map(open).collect::<Result<_>>()?;
        let new = Charter {
            only: 0,
            id: fastrand::Rng::new().u64(..),
            joins_look_alikes: options.joins_look_alikes == Some(true),
        };
        let mut charter = stores[0].load::<Charter>(0u32)?;
        if charter.is_none() && options.create {
            charter = Some(
                stores[0]
                    .write(|tx| tx.load(0u32)?.map_or_else(|| tx.save(&new).map(|()| new), Ok))?,
            );
        }
        let Charter { id, joins_look_alikes, .. } = charter.unwrap_or(new);
        if joins_look_alikes != options.joins_look_alikes.unwrap_or(joins_look_alikes) {
            return Err(invalid(
                "whether look-alikes count as one name was fixed when the registry was created",
            ));
        }
        let registry = Arc::new(Registry {
            log: Log { stores, id },
            tier: options.tier.filter(|_| charter.is_some()),
            hold: options.hold,
            joins_look_alikes,
            exists: charter.is_some(),
            claims: 0.into(),
            most_claims: 1024.into(),
            suggests: true.into(),
            is_paused: false.into(),
        });
        registry.catch_up()?;
        let followed = Arc::clone(&registry);
        let tick = move |tick: Option<u32>| match tick.filter(|_| !followed.is_paused.load(Relaxed))
        {
            Some(tick) if tick % FOLLOWS_A_CLEANUP == 0 => followed.clean_up(),
            Some(_) => followed.catch_up(),
            None => Ok(()),
        };
        let ticker =
            registry.tier.is_some().then(|| ticker::start("lodger-names", FOLLOW_PERIOD, tick));
        Ok(Self { _ticker: ticker.transpose()?.map(Arc::new), registry })
    }
}

impl Registry {
    pub(super) fn key(&self, name: &str) -> Result<String> {
        spelling::key(name, self.joins_look_alikes)
    }

    pub(super) fn store(&self, key: &str) -> &RecordStore {
        &self.log.stores[self.part_of(key)]
    }

    pub(super) fn part_of(&self, key: &str) -> usize {
        (xxh3_64(key.as_bytes()) % self.log.stores.len() as u64) as usize
    }

    pub(super) fn load(&self, key: &str) -> Result<Option<Name>> {
        self.store(key).load(key)
    }

    /// Tells the cache whether a name is taken: what a transaction has `seen`, or else what it is now.
    ///
    /// By then that may be out of date, and the cache may have heard so already. So the database is
    /// asked again afterwards: any change that this misses reaches the cache later.
    pub(super) fn tell_cache(&self, key: &str, seen: Option<bool>) {
        let Some(tier) = &self.tier else { return };
        let look = || self.load(key).ok().map(|name| name.is_some());
        let digest = self.log.digest(key);
        let mut news = seen.or_else(look);
        while let Some(is_taken) = news {
            tier.note(digest, is_taken);
            news = look().filter(|&now| now != is_taken);
        }
    }

    fn catch_up(&self) -> Result<()> {
        self.tier.as_ref().map_or(Ok(()), |tier| tier.catch_up(&self.log))
    }
}

impl fmt::Debug for Names {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Names")
            .field("parts", &self.registry.log.stores.len())
            .finish_non_exhaustive()
    }
}
