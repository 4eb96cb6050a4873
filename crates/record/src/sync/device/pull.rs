//! Taking in a batch of the server's changes. The token is saved in the commit that applies them.

use std::sync::Arc;

use super::receive::Intake;
use super::recovery::Sweep;
use super::state::State;
use super::{Session, Transport};
use crate::error::{Error, ErrorKind, Result};
use crate::format::areas::StoreArea;
use crate::kv::Subspace;
use crate::sync::messages::{PullRequest, PullResponse, ResetReason};

/// With their index entries, so many may be too much for one transaction. Then it asks for fewer.
pub(super) const CHANGES: u32 = 1000;

enum Next {
    More,
    Done(Option<Sweep>),
    Revoked,
}

impl Session {
    pub(super) fn pull(
        &mut self,
        server: &mut dyn Transport,
        state: &State,
        zone: Option<String>,
    ) -> Result<()> {
        let feed = state.feeds.iter().find(|feed| feed.zone == zone).cloned().unwrap_or_default();
        let types = self
            .store
            .read(|tx| Ok(Vec::from_iter(tx.schema().record_types().map(str::to_owned))))?;
        let mut request = PullRequest {
            tenant: state.tenant.clone(),
            history: state.history.clone(),
            token: feed.token,
            held: feed.held,
            zone,
            types,
            limit: CHANGES,
        };
        let next = loop {
            let response = server.pull(&request)?;
            if response.more {
                let (history, token) = (response.history.clone(), response.token.clone());
                server.expect_pull(PullRequest {
                    history,
                    token,
                    limit: CHANGES,
                    ..request.clone()
                });
            }
            match self.commit(Some(state), |_, intake| intake.take_in(&request, &response)) {
                Err(error) if error.kind() == ErrorKind::TooLarge && request.limit > 1 => {
                    request.limit /= 2
                }
                // What this device can't take in must not keep it from sending.
                Err(error) if !error.is_about_storage() => {
                    self.held_up = Some(error);
                    break Some(Next::Done(None));
                }
                taken => break taken?,
            }
        };
        match next {
            None | Some(Next::More) => {}
            Some(Next::Done(sweep)) => {
                self.to_pull.pop_front();
                self.revoked.remove(&request.zone);
                self.sweep = sweep;
            }
            Some(Next::Revoked) => self.revoked.extend(self.to_pull.pop_front()),
        }
        Ok(())
    }
}

impl Intake<'_, '_> {
    fn take_in(&mut self, request: &PullRequest, response: &PullResponse) -> Result<Next> {
        if let Some(reset) = &response.reset {
            if reset.reason() == ResetReason::Revoked {
                return self
                    .note_revoke(|zone| Some(zone) == request.zone.as_ref())
                    .map(|()| Next::Revoked);
            }
            if reset.reason() == ResetReason::Purged {
                self.state.feed(&request.zone).restart();
                return Ok(Next::More);
            }
            return self.note_loss(reset, &response.history).map(|()| Next::More);
        }

        self.note_sharing(request.zone.as_ref(), response.is_shared);

        // A pull from the start brings no deletions, so it is followed by a sweep.
        let store = Arc::clone(&self.store);
        if request.token.is_empty() && self.has_rows(&store.keys.area(StoreArea::Tags))? {
            self.state.generation += 1;
            self.state.feed(&request.zone).unswept = Some(self.state.generation);
        }
        let named = |name: &str| store.stored_schema.types.iter().find(|it| it.name() == name);
        let served = Vec::from_iter(response.types.iter().filter_map(|it| Some(named(it)?.id)));
        let feed = self.state.feed(&request.zone);
        if served.iter().any(|id| feed.withheld.contains(&id.0)) {
            feed.restart();
            return Ok(Next::More);
        }
        for change in &response.changes {
            // The store has been upgraded while the call was on its way.
            let upgraded =
                || Error::new(ErrorKind::Conflict, "the device's schema has changed; try again");
            let record_type = named(&change.r#type).ok_or_else(upgraded)?;
            if response.schema != store.header.schema.hash {
                self.check(record_type, change)?;
            }
            self.receive(record_type, change)?;
        }
        self.state.history.clone_from(&response.history);
        let feed = self.state.feed(&request.zone);
        feed.token.clone_from(&response.token);
        if response.more {
            return Ok(Next::More);
        }
        feed.held.clear();
        let Some(generation) = feed.unswept else { return Ok(Next::Done(None)) };

        let mut withheld = Vec::new();
        for other in store.stored_schema.types.iter().filter(|it| !served.contains(&it.id)) {
            let tags = store.keys.area(StoreArea::Tags).child(other.id);
            withheld.extend(self.has_rows(&tags)?.then_some(other.id.0));
        }
        self.state.feed(&request.zone).withheld = withheld;
        let zone = request.zone.clone();
        Ok(Next::Done(Some(Sweep { generation, zone, types: served, after: None })))
    }

    fn has_rows(&self, space: &Subspace) -> Result<bool> {
        Ok(self.tx.kv().range(space).limit(1).next().transpose()?.is_some())
    }
}
