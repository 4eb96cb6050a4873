//! Removes the passwords that format 1 stored in the directory.
//!
//! Each goes once a process finds the same one elsewhere, so that an upgrade locks nobody out.

use lodger::Result;
use lodger::kv::unstable::{finds_password_of, without_password};
use lodger::unstable::storage_options;

use crate::Node;
use crate::coordinator::Coordinator;
use crate::directory::{self, Settings, cluster_key};

pub(crate) fn remove_stored(coordinator: &Coordinator) -> Result<()> {
    let is_spare = |location: &String| {
        let has_password = without_password(location) != *location;
        let storage = storage_options(&coordinator.options().databases);
        let is_known = has_password && finds_password_of(storage, location);
        if has_password && !is_known {
            let location = without_password(location);
            tracing::warn!(location, "the directory holds a password; supply it as for psql");
        }
        is_known
    };
    let nodes = coordinator.nodes.all();
    let locations = nodes.values().map(|node| &node.location).chain(&coordinator.settings.parts);
    let spare = Vec::from_iter(locations.filter(|location| is_spare(location)));
    if spare.is_empty() {
        return Ok(());
    }
    let strip = |location: &mut String| {
        if spare.contains(&&*location) {
            *location = without_password(location);
        }
    };
    coordinator.directory.write(coordinator.first_part(), |tx| {
        for name in nodes.keys() {
            let key = cluster_key(("node", name));
            let Some(stored) = tx.get(&key)? else { continue };
            let mut node = Node::decode(name.clone(), &stored)?;
            strip(&mut node.location);
            tx.set(key, node.encode())?;
        }
        let mut settings = Settings::load(tx)?;
        settings.parts.iter_mut().for_each(strip);
        settings.save(tx)?;
        directory::raise_alarm(tx)
    })?;
    coordinator.refresh()?;
    // Until then the old values lie in its files.
    coordinator.first_part().compact()
}
