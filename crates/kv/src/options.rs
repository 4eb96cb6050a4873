//! How to open a database, and what its commits survive.

use std::io;
use std::time::Duration;

use crate::{Error, Login, PasswordSource, Result};

/// What a commit that has returned can survive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// A power cut: the commit is on disk before anyone can see it.
    #[default]
    Synced,
    /// The death of the process, but not of the machine. A power cut can take back the commits
    /// since the last synced one, newest first and each one whole. PostgreSQL syncs these too.
    Relaxed,
}

/// How to open a [`Database`](crate::Database).
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) create: bool,
    /// Set for a database that is deleted when it closes, and so needs no sync then.
    pub(crate) is_temporary: bool,
    pub(crate) is_read_only: bool,
    pub(crate) is_exclusive: bool,
    pub(crate) owner_timeout: Duration,
    pub(crate) durability: Durability,
    pub(crate) cache_bytes: u64,
    pub(crate) write_buffer_bytes: u64,
    pub(crate) max_age: Duration,
    pub(crate) max_retries: u32,
    pub(crate) retry_timeout: Duration,
    pub(crate) password: Option<PasswordSource>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            create: true,
            is_temporary: false,
            is_read_only: false,
            is_exclusive: false,
            owner_timeout: Duration::from_secs(10),
            durability: Durability::Synced,
            cache_bytes: 64 << 20,
            write_buffer_bytes: 32 << 20,
            max_age: Duration::from_secs(30),
            max_retries: 100,
            retry_timeout: Duration::from_secs(60),
            password: None,
        }
    }
}

impl Options {
    /// Sets whether a missing database is created. The default is `true`.
    pub fn create(mut self, create: bool) -> Self {
        self.create = create;
        self
    }

    /// Sets whether every commit and compaction fails with `PermissionDenied`. The default is `false`.
    ///
    /// It binds this handle alone: other processes can still write, also through this one.
    pub fn read_only(mut self, is_read_only: bool) -> Self {
        self.is_read_only = is_read_only;
        self
    }

    /// Sets whether a folder is kept to this process. The default is `false`.
    ///
    /// Other processes then get `Locked`, and so does this one if another has the folder open.
    pub fn exclusive(mut self, is_exclusive: bool) -> Self {
        self.is_exclusive = is_exclusive;
        self
    }

    /// Sets how long to wait for the process that owns a folder, if it gives no sign of life. The default
    /// is 10 seconds. Work that merely takes long isn't cut off.
    pub fn owner_timeout(mut self, timeout: Duration) -> Self {
        self.owner_timeout = timeout;
        self
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.is_read_only { Err(Error::read_only()) } else { Ok(()) }
    }

    /// Sets the durability of commits that don't choose their own. The default is synced.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.durability = durability;
        self
    }

    /// Sets the size of the read caches together. The default is 64 MiB.
    pub fn cache_bytes(mut self, bytes: u64) -> Self {
        self.cache_bytes = bytes;
        self
    }

    /// Sets how much is written in memory before it goes to a sorted file. The default is 32 MiB.
    /// It is fixed when the database is created.
    pub fn write_buffer_bytes(mut self, bytes: u64) -> Self {
        self.write_buffer_bytes = bytes;
        self
    }

    /// Sets how long a transaction may stay open. The default is 30 seconds.
    ///
    /// An open transaction keeps in memory whatever is written after it began.
    pub fn max_age(mut self, age: Duration) -> Self {
        self.max_age = age;
        self
    }

    /// Sets how often [`transact`](crate::Database::transact) runs a closure again. The default is
    /// 100.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.max_retries = retries;
        self
    }

    /// Sets the time after which [`transact`](crate::Database::transact) retries no conflict. The
    /// default is a minute.
    pub fn retry_timeout(mut self, timeout: Duration) -> Self {
        self.retry_timeout = timeout;
        self
    }

    /// Sets where the password comes from if a PostgreSQL URL has none.
    ///
    /// `source` is asked for each new connection, on a thread where it may block, so it can hand out
    /// passwords that expire. After `None`, `PGPASSWORD` and the password file are tried.
    pub fn password(
        mut self,
        source: impl Fn(&Login) -> io::Result<Option<String>> + Send + Sync + 'static,
    ) -> Self {
        self.password = Some(PasswordSource::new(source));
        self
    }
}
