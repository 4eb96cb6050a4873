//! Tasks that have to wait: because they have failed, can't be done yet, or another process is at them.

use std::fmt;
use std::time::Duration;

use crate::error::{Error, OrCorrupt, Result};
use crate::format::agenda::{AGENDA, Task};
use crate::format::ids::{StoreId, Timestamp};
use crate::format::layout::DatabaseArea;
use crate::format::tenants::TenantPath;
use crate::kv;
use crate::kv::tuple::{pack, unpack};
use crate::store::database::Database;

/// The pause doubles with each attempt, from a second up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// Work of [maintenance](Database::maintain) whose last attempt has failed. It is tried again.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MaintenanceFailure {
    /// Whose it is, unless it is the database's own.
    pub tenant: Option<TenantPath>,
    /// How often it has been tried.
    pub attempts: u32,
    /// Why it has failed.
    pub message: String,
}

/// It holds for all tasks of one chore and one store.
#[derive(Default)]
pub(super) struct Setback {
    pub(super) until: Timestamp,
    pub(super) attempts: u32,
    /// `None` unless the last attempt has failed.
    pub(super) message: Option<String>,
    pub(super) tenant: Option<TenantPath>,
    /// When an erasure that is held up may next have the files rewritten.
    pub(super) next_rewrite: Timestamp,
}

impl Database {
    /// Returns the work of maintenance that keeps failing, in this process or another.
    pub fn maintenance_failures(&self) -> Result<Vec<MaintenanceFailure>> {
        self.0.kv.try_read(|tx| {
            let mut failures = Vec::new();
            for row in tx.range(&DatabaseArea::Setbacks.space()) {
                let Setback { attempts, message, tenant, .. } = Setback::decode(&row?.1)?;
                failures.extend(message.map(|message| MaintenanceFailure {
                    tenant,
                    attempts,
                    message,
                }));
            }
            Ok(failures)
        })
    }
}

impl Setback {
    pub(super) fn read(tx: &kv::Transaction, task: Task) -> Result<Self> {
        tx.get(key(task))?.map_or(Ok(Self::default()), |stored| Self::decode(&stored))
    }

    /// Returns what holds after one more attempt.
    pub(super) fn followed_by(
        self,
        now: Timestamp,
        tenant: Option<TenantPath>,
        error: Option<&Error>,
    ) -> Self {
        let pause = Duration::from_secs(2_u64.saturating_pow(self.attempts)).min(LONGEST_PAUSE);
        Self {
            until: now.saturating_add(pause),
            attempts: self.attempts.saturating_add(1),
            message: error.map(Error::to_string),
            tenant,
            ..self
        }
    }

    pub(super) fn write(&self, tx: &mut kv::Transaction, task: Task) -> Result<()> {
        let segments = self.tenant.as_ref().map_or(&[][..], TenantPath::segments);
        Ok(tx.set(
            key(task),
            pack((self.until, self.attempts, &self.message, self.next_rewrite, segments)),
        )?)
    }

    pub(super) fn clear(tx: &mut kv::Transaction, task: Task) -> Result<()> {
        if tx.get(key(task))?.is_some() {
            tx.clear(key(task))?;
        }
        Ok(())
    }

    pub(super) fn clear_all(tx: &mut kv::Transaction, store: StoreId) -> Result<()> {
        Ok(tx.clear_range(&DatabaseArea::Setbacks.space().child(store))?)
    }

    fn decode(stored: &[u8]) -> Result<Self> {
        let (until, attempts, message, next_rewrite, segments): (_, _, _, _, Vec<String>) =
            unpack(stored).or_corrupt(AGENDA)?;
        let tenant = (!segments.is_empty()).then(|| TenantPath::new(segments));
        Ok(Self { until, attempts, message, tenant, next_rewrite })
    }
}

fn key(task: Task) -> Vec<u8> {
    DatabaseArea::Setbacks.space().pack((task.store, task.chore as u32))
}

impl fmt::Display for MaintenanceFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.tenant {
            Some(tenant) => write!(f, "the store {:?}: {}", tenant.to_string(), self.message),
            None => f.write_str(&self.message),
        }
    }
}
