//! Listing, adding and changing nodes.

use lodger::kv::tuple::pack;
use lodger::{Error, ErrorKind, Result};

use crate::coordinator::unknown;
use crate::directory::{self, cluster_key};
use crate::member::enlist;
use crate::{Cluster, Node, invalid, queue};

impl Cluster {
    /// Returns the nodes, by name.
    pub fn nodes(&self) -> Result<Vec<Node>> {
        Ok(self.core().reload_nodes()?.values().cloned().collect())
    }

    /// Adds a node, and creates its database if need be. It gets its share of new tenants at once,
    /// and of the others when the cluster is [rebalanced](Self::rebalance).
    pub fn add_node(&self, mut node: Node) -> Result<()> {
        let (core, key) = (self.core(), cluster_key(("node", &node.name)));
        node.check()?;
        node.location = core.options().absolute(&node.location)?;
        let taken = |name: &str| {
            Error::new(
                ErrorKind::AlreadyExists,
                format!("the cluster has the node {name:?} already"),
            )
        };
        if let Some(known) = core
            .reload_nodes()?
            .values()
            .find(|it| it.name == node.name || it.location == node.location)
        {
            return Err(taken(&known.name));
        }
        let db = core.options().connect(&node.location, true)?;
        enlist(&db, &pack((core.settings.id, &node.name)))?;
        core.keep_connection(&node, db);
        core.directory.write(core.first_part(), |tx| {
            tx.get(&key)?.map_or(Ok(()), |_| Err(taken(&node.name)))?;
            tx.set(&key, node.encode())?;
            directory::raise_alarm(tx)
        })?;
        core.refresh()
    }

    /// Changes a node, apart from its name. Other processes follow within a second.
    ///
    /// If its tenants have to leave, that becomes [work](Self::work) to do.
    pub fn change_node(&self, name: &str, mut change: impl FnMut(&mut Node)) -> Result<()> {
        let (core, key) = (self.core(), cluster_key(("node", name)));
        core.directory.write(core.first_part(), |tx| {
            let mut node =
                Node::decode(name.to_owned(), &tx.get(&key)?.ok_or_else(|| unknown(name))?)?;
            change(&mut node);
            if node.name != name {
                return Err(invalid("a node can't be renamed"));
            }
            node.location = core.options().absolute(&node.location)?;
            node.check()?;
            tx.set(&key, node.encode())?;
            directory::raise_alarm(tx)
        })?;
        core.refresh()?;
        queue::request_survey(&core.directory, false)
    }
}
