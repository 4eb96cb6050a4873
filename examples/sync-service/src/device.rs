//! A device that works offline, and merges field by field when it syncs.

use std::collections::{BTreeMap, BTreeSet};

use lodger::{SyncToken, Version};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::protocol::{Pulled, Push, Pushed, PushedEdit, Tagged};
use crate::tasks::Task;

pub(crate) struct Device {
    name: &'static str,
    url: String,
    /// What the user sees and edits.
    pub(crate) tasks: BTreeMap<String, Task>,
    /// What the service had when we last heard.
    synced: BTreeMap<String, (Task, Version)>,
    token: Option<SyncToken>,
    requests: u64,
    pub(crate) conflicts: u64,
}

impl Device {
    pub(crate) fn new(name: &'static str, url: String) -> Self {
        Self {
            name,
            url,
            tasks: BTreeMap::new(),
            synced: BTreeMap::new(),
            token: None,
            requests: 0,
            conflicts: 0,
        }
    }

    pub(crate) fn sync(&mut self) -> Result<(), ureq::Error> {
        while self.push()? {}
        loop {
            let Pulled::Changes { changes, token, more } = self.post("pull", &self.token)? else {
                // Everything has been pushed, so nothing is lost.
                (self.tasks, self.synced, self.token) = Default::default();
                continue;
            };
            changes.into_iter().for_each(|(id, theirs)| self.merge(id, theirs));
            self.token = Some(token);
            if !more {
                return Ok(());
            }
        }
    }

    /// Returns whether a conflict has left something to push again.
    fn push(&mut self) -> Result<bool, ureq::Error> {
        let ids: BTreeSet<&String> = self.tasks.keys().chain(self.synced.keys()).collect();
        let edit = |id: &String| match (self.tasks.get(id), self.synced.get(id)) {
            (Some(ours), None) => Some(PushedEdit::Insert(ours.clone())),
            (Some(ours), Some((base, tag))) if ours != base => {
                Some(PushedEdit::Update(ours.clone(), *tag))
            }
            (None, Some((_, tag))) => Some(PushedEdit::Delete(id.clone(), *tag)),
            _ => None,
        };
        let (mut ids, edits): (Vec<String>, Vec<PushedEdit>) =
            ids.into_iter().filter_map(|id| Some((id.clone(), edit(id)?))).unzip();
        if edits.is_empty() {
            return Ok(false);
        }
        self.requests += 1;
        match self
            .post("push", &Push { request_id: format!("{}-{}", self.name, self.requests), edits })?
        {
            Pushed::Tags(tags) => {
                for (id, tag) in ids.into_iter().zip(tags) {
                    self.note_synced(self.tasks.get(&id).cloned().zip(tag), id);
                }
                Ok(false)
            }
            Pushed::Conflict { item, theirs } => {
                self.conflicts += 1;
                self.merge(ids.swap_remove(item), theirs);
                Ok(true)
            }
        }
    }

    /// Keeps each field that we changed, and takes their others. An edit beats a deletion.
    fn merge(&mut self, id: String, theirs: Tagged) {
        let base = self.synced.get(&id).map(|(task, _)| task);
        let ours = self.tasks.remove(&id);
        let merged = match (base, ours, theirs.clone().map(|(task, _)| task)) {
            (base, ours, theirs) if ours.as_ref() == base => theirs,
            (Some(base), Some(ours), Some(theirs)) => Some(Task {
                title: if ours.title == base.title { theirs.title } else { ours.title },
                done: if ours.done == base.done { theirs.done } else { ours.done },
                ..ours
            }),
            (_, ours, theirs) => ours.or(theirs),
        };
        self.tasks.extend(merged.map(|task| (id.clone(), task)));
        self.note_synced(theirs, id);
    }

    fn note_synced(&mut self, state: Tagged, id: String) {
        self.synced.remove(&id);
        self.synced.extend(state.map(|state| (id, state)));
    }

    fn post<T: DeserializeOwned>(
        &self,
        action: &str,
        body: &impl Serialize,
    ) -> Result<T, ureq::Error> {
        // The service is on this machine, whatever proxy the environment names.
        let request = ureq::post(format!("{}/{action}", self.url)).config().proxy(None).build();
        let reply = request
            .content_type("application/json")
            .send(serde_json::to_vec(body).map_err(std::io::Error::from)?)?;
        Ok(serde_json::from_reader(reply.into_body().into_reader())
            .map_err(std::io::Error::from)?)
    }
}
