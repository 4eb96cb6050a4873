//! Moving a store to another database while it is in use.
//!
//! | Step | Source | Destination | Takes writes |
//! |---|---|---|---|
//! | 1. Begin | live | arriving | source |
//! | 2. Copy the feed until little is left | live | arriving | source |
//! | 3. Fence | fenced, for this arrival | arriving | nobody |
//! | 4. Copy the rest | fenced | arriving | nobody |
//! | 5. Activate | fenced | live | destination |
//! | 6. Depart | elsewhere | live | destination |
//!
//! Steps 1, 3, 5 and 6 are durable before the next begins, so the two states say where a move that
//! was cut off must go on. There is never a second writable home, because only the arrival that the
//! fence names is activated, and the fence is lifted only once that arrival is condemned.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::arrival::{Arrival, Replacing};
use super::export::{self, Cursor};
use crate::error::OrCorrupt;
use crate::kv::tuple::{pack, unpack};
use crate::store::Home;
use crate::sync::{Progress, head};
use crate::tenant::directory::{self, Listing};
use crate::{Database, Durability, Error, ErrorKind, Result, TenantPath, Version, kv, random};

/// A copy has caught up when a parcel is this small.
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

struct Mover<'a> {
    source: &'a Database,
    destination: &'a Database,
    path: TenantPath,
    before_step: &'a mut dyn FnMut() -> Result<()>,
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
        directory::check(&path)?;
        if Arc::ptr_eq(&source.0, &destination.0) {
            return Err(Error::invalid("a store can't move to the database that it is in"));
        }
        Ok(Self { source, destination, path, before_step })
    }

    fn run(&mut self) -> Result<Move> {
        let (home, arrived) =
            (self.source.0.kv.try_read(|tx| self.source_home(tx)), self.arrived()?);
        let home = match (home, &arrived) {
            (Err(error), Some(arrived)) if error.kind() == ErrorKind::Moved => {
                return Ok(Move { incarnation: arrived.header.incarnation, pause: Duration::ZERO });
            }
            (home, _) => home?,
        };
        if let Some(arrived) =
            arrived.filter(|arrived| home.header.successor == Some(arrived.header.incarnation_id))
        {
            return self.depart(&home, &arrived, Instant::now());
        }

        let mut arrival =
            match (Arrival::find(self.destination, &self.path)?, home.header.successor) {
                (Some(arrival), Some(_)) if arrival.is_condemned() => {
                    return Err(Error::new(
                        ErrorKind::Moved,
                        "the move's cancellation was cut off; cancel it again",
                    ));
                }
                (Some(arrival), Some(successor))
                    if arrival.home.header.incarnation_id == successor =>
                {
                    arrival
                }
                (_, Some(_)) => {
                    return Err(Error::new(
                        ErrorKind::Moved,
                        "the store is on its way to another database; finish or cancel that move",
                    ));
                }
                (Some(arrival), None)
                    if !arrival.is_condemned() && arrival.bookmark()?.is_some() =>
                {
                    arrival
                }
                (_, None) => self.begin(&home, random::id())?,
            };
        if home.header.successor.is_none() {
            self.catch_up(&mut arrival)?;
            self.destination.flush()?;
        }
        let paused = Instant::now();
        let home = self.fence(arrival.home.header.incarnation_id)?;
        while self.copy_parcel(&mut arrival, true)?.1 {}
        self.source.0.kv.try_read(|tx| {
            // The fence keeps out everything but a deletion, a restore or a cancellation.
            if !home.is_current(tx)? {
                return Err(Error::new(
                    ErrorKind::Conflict,
                    "the store was deleted or replaced while it was being moved",
                ));
            }
            export::last_parcels(tx, &home, |parcel| arrival.unpack(&parcel, None, true))
        })?;
        (self.before_step)()?;
        arrival.activate(&home.header, Replacing::Absence, Durability::Synced)?;
        self.depart(&home, &arrival.home, paused)
    }

    /// It condemns the arrival, lifts the fence and discards the arrival, so that it can be cut off too.
    fn cancel(&self) -> Result<()> {
        let home = self.source.0.kv.try_read(|tx| self.source_home(tx))?;
        let arrival = Arrival::find(self.destination, &self.path)?;
        let is_named = |arrival: &Arrival| {
            home.header.successor.is_none_or(|id| id == arrival.home.header.incarnation_id)
        };
        let Some(mut arrival) = arrival.filter(is_named) else {
            let message = "the store has gone live at its destination, or that is another database; finish the move";
            return home
                .header
                .successor
                .map_or(Ok(()), |_| Err(Error::new(ErrorKind::Moved, message)));
        };
        arrival.condemn()?;
        self.source.0.kv.try_transact(|tx| {
            tx.set_durability(Durability::Synced);
            let home = self.source_home(tx)?;
            let is_ours = home.header.successor == Some(arrival.home.header.incarnation_id);
            if is_ours {
                home.changed(|header| header.successor = None).write_header(tx)
            } else {
                Ok(())
            }
        })?;
        arrival.discard()
    }

    fn begin(&mut self, home: &Home, incarnation_id: u64) -> Result<Arrival> {
        (self.before_step)()?;
        Arrival::begin(
            self.destination,
            &export::manifest(&self.path, home),
            incarnation_id,
            Replacing::Absence,
        )
    }

    /// Copies until little is left, or until it is clear that writers are faster than the copy.
    fn catch_up(&mut self, arrival: &mut Arrival) -> Result<()> {
        let start = self.source.0.kv.try_read(|tx| head(tx, &*self.source_home(tx)?))?;
        let (mut backlog, mut since) = (0, 0);
        loop {
            let (changes, more, position) = self.copy_parcel(arrival, false)?;
            *(if position <= start { &mut backlog } else { &mut since }) += changes;
            if (!more && changes < FEW_CHANGES) || since > 3 * backlog + 100_000 {
                return Ok(());
            }
        }
    }

    /// Returns how many changes it copied, whether more are waiting, and the last one's version.
    ///
    /// The copy is a client of the feed, and its bookmark is a sync token. If that has expired, as
    /// after a power cut at a relaxed source, it starts again like any other client.
    fn copy_parcel(
        &mut self,
        arrival: &mut Arrival,
        is_urgent: bool,
    ) -> Result<(usize, bool, Version)> {
        loop {
            let bookmark = arrival.bookmark()?;
            let known: Option<(Progress, Version)> =
                bookmark.as_deref().map(unpack).transpose().or_corrupt("a move's bookmark")?;
            let (home, read) = self.source.0.kv.try_read(|tx| {
                let home = self.source_home(tx)?;
                let read = read_parcel(tx, &home, known, &arrival.home);
                Ok::<_, Error>((home, read))
            })?;
            match read {
                Err(error) if error.kind() == ErrorKind::TokenExpired => {
                    *arrival = self.begin(&home, arrival.home.header.incarnation_id)?
                }
                Err(error) => return Err(error),
                Ok((parcel, more, next)) => {
                    (self.before_step)()?;
                    arrival.unpack(&parcel, Some((bookmark.as_deref(), &pack(next))), is_urgent)?;
                    return Ok((parcel.changes.len(), more, next.0.position));
                }
            }
        }
    }

    fn fence(&mut self, successor: u64) -> Result<Arc<Home>> {
        (self.before_step)()?;
        self.source.0.kv.try_transact(|tx| {
            tx.set_durability(Durability::Synced);
            let home = self.source_home(tx)?;
            if home.header.successor.is_some_and(|other| other != successor) {
                return Err(Error::new(
                    ErrorKind::Moved,
                    "another move of the store has got ahead of this one",
                ));
            }
            let fenced = home.changed(|header| header.successor = Some(successor));
            fenced.write_header(tx).map(|()| fenced)
        })
    }

    fn depart(&mut self, fenced: &Home, arrived: &Home, paused: Instant) -> Result<Move> {
        (self.before_step)()?;
        self.source.0.kv.try_transact(|tx| {
            tx.set_durability(Durability::Synced);
            if fenced.is_current(tx)? {
                directory::discard(tx, fenced.id)?;
                directory::list(tx, &self.path, Listing::Elsewhere)?;
            }
            Ok::<_, Error>(())
        })?;
        Ok(Move { incarnation: arrived.header.incarnation, pause: paused.elapsed() })
    }

    fn source_home(&self, tx: &kv::Transaction) -> Result<Arc<Home>> {
        Home::find(self.source, tx, &self.path)?.ok_or_else(|| directory::not_found(&self.path))
    }

    /// Returns the store that is live at the destination, if there is one.
    fn arrived(&self) -> Result<Option<Arc<Home>>> {
        self.destination.0.kv.try_read(|tx| match directory::find(tx, &self.path)? {
            Some(Listing::Here(id)) => Home::load(self.destination, tx, id).map(Some),
            _ => Ok(None),
        })
    }
}

type Bookmark = (Progress, Version);

fn read_parcel(
    tx: &kv::Transaction,
    home: &Home,
    known: Option<Bookmark>,
    arrival: &Home,
) -> Result<(super::parcel::Parcel, bool, Bookmark)> {
    let (ours, theirs) = (&home.header, &arrival.header);
    if (ours.identity, ours.incarnation + 1, &ours.schema)
        != (theirs.identity, theirs.incarnation, &theirs.schema)
    {
        return Err(Error::new(
            ErrorKind::TokenExpired,
            "the store is no longer the one that was being copied",
        ));
    }
    known.map(|(progress, _)| progress.check(tx, home)).transpose()?;
    let seen = head(tx, home)?;
    let (progress, last_request) = known.unwrap_or((
        Progress { issuer: ours.incarnation_id, began: seen, ..Progress::default() },
        Version::default(),
    ));
    let mut cursor: Cursor = (progress.position, last_request);
    let (parcel, more) = export::next_parcel(tx, home, &mut cursor)?;
    Ok((parcel, more, (Progress { position: cursor.0, seen, ..progress }, cursor.1)))
}
