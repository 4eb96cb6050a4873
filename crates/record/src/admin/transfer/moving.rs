//! Moving a store to another database while it is in use.
//!
//! | Step | Source | Destination | Takes writes |
//! |---|---|---|---|
//! | 1. Begin | live | arriving | source |
//! | 2. Copy the feed until little is left | live | arriving | source |
//! | 3. Fence | fenced, for this import | arriving | nobody |
//! | 4. Copy the rest | fenced | arriving | nobody |
//! | 5. Activate | fenced | live | destination |
//! | 6. Depart | elsewhere | live | destination |
//!
//! Steps 1, 3, 5 and 6 are durable before the next begins, so the two states say where a move that
//! was cut off must go on. An import either goes live or is abandoned, and its database remembers
//! which. Only the import that the fence names is activated, and the fence is lifted only if that
//! one was abandoned. So there is never a second writable store, and never none for good.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::export;
use super::import::{Checkpoints, Import, Replacing};
use crate::admin::imports::{discard_import, forget_outcome, outcome};
use crate::admin::transfer::bookmark::{Bookmark, Reading, read_chunk};
use crate::admin::transfer::export::NextChunk;
use crate::error::{Error, ErrorKind, Result};
use crate::format::ids::IncarnationId;
use crate::format::tenants::{self, Listing, TenantPath};
use crate::format::version::Version;
use crate::kv;
use crate::kv::Durability;
use crate::store::database::Database;
use crate::store::feed::head;
use crate::store::role::superseded;
use crate::store::shares;
use crate::store::state::StoreState;

/// A copy has caught up when a chunk is this small.
const FEW_CHANGES: usize = 50;

/// What [`Database::move_tenant`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Move {
    /// The store's incarnation now.
    pub incarnation: u32,
    /// How long this call kept writers waiting.
    pub pause: Duration,
}

/// What one chunk has brought.
struct Copied {
    changes: usize,
    more: bool,
    last_change: Version,
}

struct Mover<'a> {
    source: &'a Database,
    destination: &'a Database,
    path: TenantPath,
    before_step: &'a mut dyn FnMut() -> Result<()>,
    /// Takes the place of step 6, if the source is a home in a cluster.
    leave_cluster: Option<&'a dyn Fn() -> Result<()>>,
}

/// Moves a store from the handle of its home in a cluster. Its fence reaches the copies as any commit
/// does. Once the store is live at the destination, `leave_cluster` must remove them for good.
pub fn hand_over(
    home: &Database,
    path: &TenantPath,
    destination: &Database,
    leave_cluster: &dyn Fn() -> Result<()>,
) -> Result<Move> {
    let mut before_step = || Ok(());
    let mover = Mover::new(home, destination, path.clone(), &mut before_step)?;
    Mover { leave_cluster: Some(leave_cluster), ..mover }.run()
}

/// Answers a move that is run again after it has finished, if the store is at `destination`.
pub fn finished_move(destination: &Database, path: &TenantPath) -> Result<Move> {
    let arrived = destination.0.kv.try_read(|tx| match tenants::find(tx, path)? {
        Some(Listing::Here(id)) => StoreState::load(destination, tx, id),
        _ => Err(Error::new(ErrorKind::Moved, "the store has moved to another database")),
    })?;
    Ok(Move { incarnation: arrived.header.incarnation.0, pause: Duration::ZERO })
}

impl Database {
    /// Moves a store to the same path in another database. Its sync tokens and change tags stay valid.
    ///
    /// Writers wait only for the last step. From then on this database answers `Moved` for the path,
    /// until the store moves back or the path is [deleted](Self::delete_tenant).
    /// After an error or a crash, call it again to go on, or [cancel](Self::cancel_move).
    pub fn move_tenant(
        &self,
        path: impl IntoIterator<Item = impl AsRef<str>>,
        destination: &Database,
    ) -> Result<Move> {
        self.move_tenant_with(path, destination, || Ok(()))
    }

    /// Like [`move_tenant`](Self::move_tenant), and calls `before_step` before each of its commits,
    /// to show progress, to slow it down, or with an error to stop it as a crash would.
    pub fn move_tenant_with(
        &self,
        path: impl IntoIterator<Item = impl AsRef<str>>,
        destination: &Database,
        mut before_step: impl FnMut() -> Result<()>,
    ) -> Result<Move> {
        Mover::new(self, destination, TenantPath::new(path), &mut before_step)?.run()
    }

    /// Gives up a move that was cut off, so that the store takes writes here again.
    ///
    /// It fails with `Moved` if the move has got too far, and can only be finished.
    pub fn cancel_move(
        &self,
        path: impl IntoIterator<Item = impl AsRef<str>>,
        destination: &Database,
    ) -> Result<()> {
        Mover::new(self, destination, TenantPath::new(path), &mut || Ok(()))?.cancel()
    }
}

impl<'a> Mover<'a> {
    fn new(
        source: &'a Database,
        destination: &'a Database,
        path: TenantPath,
        before_step: &'a mut dyn FnMut() -> Result<()>,
    ) -> Result<Self> {
        tenants::check(&path)?;
        if Arc::ptr_eq(&source.0, &destination.0) {
            return Err(Error::invalid("a store can't move to the database that it is in"));
        }
        Ok(Self { source, destination, path, before_step, leave_cluster: None })
    }

    /// If the bookmark has expired, as after a power cut at a relaxed source, the copy starts again.
    fn run(&mut self) -> Result<Move> {
        loop {
            match self.attempt() {
                Err(error) if error.kind() == ErrorKind::TokenExpired => self.cancel()?,
                // It can't succeed as things are, and a fence would keep a repair out.
                Err(error) if error.kind() == ErrorKind::Corrupt => {
                    drop(self.cancel());
                    return Err(error.within(format_args!("the store {:?}", self.path.to_string())));
                }
                outcome => return outcome,
            }
        }
    }

    fn attempt(&mut self) -> Result<Move> {
        let state = match self.source.0.kv.try_read(|tx| self.source_state(tx)) {
            // A home in a cluster also says that when it has only been replaced.
            Err(error) if error.kind() == ErrorKind::Moved && self.leave_cluster.is_none() => {
                return finished_move(self.destination, &self.path);
            }
            state => state?,
        };
        let successor = state.header.successor;
        let mut is_fenced = successor.is_some();
        let import = match (Import::find(self.destination, &self.path)?, self.outcome(successor)?) {
            (_, Some(true)) => return self.depart(&state, Instant::now()),
            (Some(import), None) if successor == Some(import.state.header.incarnation_id) => import,
            (_, None) if is_fenced => return Err(bound_elsewhere()),
            (Some(import), None) if import.bookmark()?.is_some() => import,
            _ => {
                self.lift_fence()?;
                is_fenced = false;
                (self.before_step)()?;
                let describe = |tx: &_| {
                    export::manifest(self.source, tx, &self.path, &state, &mut Default::default())
                };
                Import::begin(
                    self.destination,
                    &self.source.0.kv.try_read(describe)?,
                    Replacing::Absence,
                )?
            }
        };
        if !is_fenced {
            self.catch_up(&import)?;
            self.destination.flush()?;
        }

        let paused = Instant::now();
        let state = self.fence(import.state.header.incarnation_id)?;
        match self.finish_copy(&state, &import) {
            Ok(()) => self.depart(&state, paused),
            // If somebody has abandoned the import, writers needn't wait for the next attempt.
            Err(error) if error.kind() == ErrorKind::Conflict => self.lift_fence().and(Err(error)),
            Err(error) => Err(error),
        }
    }

    fn finish_copy(&mut self, fenced: &StoreState, import: &Import) -> Result<()> {
        while self.copy_chunk(import, true)?.more {}
        self.source.0.kv.try_read(|tx| {
            if !fenced.is_current(tx)? {
                return Err(replaced());
            }
            import.check_count(Some(export::count_records(tx, fenced)?))?;
            export::last_chunks(tx, fenced, |chunk| import.unpack(&chunk, None))
        })?;
        (self.before_step)()?;
        import.activate(&fenced.header, Replacing::Absence, Durability::Synced)
    }

    fn cancel(&self) -> Result<()> {
        self.destination
            .0
            .kv
            .try_transact(|tx| discard_import(self.destination, tx, &self.path))?;
        self.lift_fence()?;
        let successor = self.source.0.kv.try_read(|tx| self.source_state(tx))?.header.successor;
        match self.outcome(successor)? {
            Some(true) => Err(Error::new(
                ErrorKind::Moved,
                "the store has gone live at its destination; finish the move",
            )),
            _ => successor.map_or(Ok(()), |_| Err(bound_elsewhere())),
        }
    }

    /// Does nothing unless the fence names an import that the destination has abandoned.
    fn lift_fence(&self) -> Result<()> {
        self.source.0.kv.try_transact(|tx| {
            let state = self.source_state(tx)?;
            if self.outcome(state.header.successor)? != Some(false) {
                return Ok(());
            }
            self.destination.flush()?;
            state.changed(|header| header.successor = None).write_header(tx)
        })
    }

    fn outcome(&self, successor: Option<IncarnationId>) -> Result<Option<bool>> {
        successor.map_or(Ok(None), |id| self.destination.0.kv.try_read(|tx| outcome(tx, id)))
    }

    /// Copies until little is left, or until it is clear that writers are faster than the copy.
    fn catch_up(&mut self, import: &Import) -> Result<()> {
        let start = self.source.0.kv.try_read(|tx| head(tx, &*self.source_state(tx)?))?;
        let mut backlog = 0;
        let mut since = 0;
        loop {
            let Copied { changes, more, last_change } = self.copy_chunk(import, false)?;
            if last_change <= start {
                backlog += changes;
            } else {
                since += changes;
            }
            if (!more && changes < FEW_CHANGES) || since > 3 * backlog + 100_000 {
                return Ok(());
            }
        }
    }

    fn copy_chunk(&mut self, import: &Import, is_urgent: bool) -> Result<Copied> {
        let before = import.bookmark()?;
        let known = before.as_deref().map(Bookmark::decode).transpose()?;
        let read = |tx: &_| read_chunk(tx, &*self.source_state(tx)?, known, &import.state);
        let Reading { next: NextChunk { chunk, more }, during, after } =
            self.source.0.kv.try_read(read)?;
        (self.before_step)()?;
        let checkpoints = Checkpoints {
            before: before.as_deref(),
            during: &during.encode(),
            after: &after.encode(),
            is_urgent,
        };
        import.unpack(&chunk, Some(checkpoints))?;
        Ok(Copied { changes: chunk.changes.len(), more, last_change: after.progress.position })
    }

    fn fence(&mut self, successor: IncarnationId) -> Result<Arc<StoreState>> {
        (self.before_step)()?;
        self.source.0.kv.try_transact(|tx| {
            tx.set_durability(Durability::Synced);
            let state = self.source_state(tx)?;
            if state.header.successor.is_some_and(|other| other != successor) {
                return Err(bound_elsewhere());
            }
            let fenced = state.changed(|header| header.successor = Some(successor));
            fenced.write_header(tx).map(|()| fenced)
        })
    }

    fn depart(&mut self, fenced: &StoreState, paused: Instant) -> Result<Move> {
        (self.before_step)()?;
        match self.leave_cluster {
            Some(leave) => leave(),
            None => self.source.0.kv.try_transact(|tx| self.discard_source(tx, fenced)),
        }?;
        let pause = paused.elapsed();
        forget_outcome(self.destination, fenced.header.successor.unwrap_or_default())?;
        Ok(Move { incarnation: fenced.header.incarnation.0 + 1, pause })
    }

    fn discard_source(&self, tx: &mut kv::Transaction, fenced: &StoreState) -> Result<()> {
        tx.set_durability(Durability::Synced);
        match tenants::find(tx, &self.path)? {
            Some(Listing::Elsewhere) => Ok(()),
            _ if fenced.is_current(tx)? => {
                shares::remove_pointers(tx, fenced.id, &self.path)?;
                tenants::discard(tx, fenced.id, self.source.now())?;
                tenants::list(tx, &self.path, Listing::Elsewhere)
            }
            _ => Err(replaced()),
        }
    }

    fn source_state(&self, tx: &kv::Transaction) -> Result<Arc<StoreState>> {
        let state = match StoreState::find(self.source, tx, &self.path)? {
            Some(state) => state,
            None if self.leave_cluster.is_some() => return Err(superseded()),
            None => return Err(tenants::not_found(&self.path)),
        };
        state.check_role(tx)?;
        state.role.check_writable().map_err(|error| Error::invalid(error.to_string()))?;
        Ok(state)
    }
}

fn bound_elsewhere() -> Error {
    Error::new(
        ErrorKind::Moved,
        "the store is on its way to another database; finish or cancel that move",
    )
}

fn replaced() -> Error {
    Error::new(
        ErrorKind::Conflict,
        "the store was restored while it was being moved; check both databases",
    )
}
