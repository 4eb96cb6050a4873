//! The table of nodes, and this process's connections to them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lodger::kv::Subspace;
use lodger::kv::tuple::pack;
use lodger::{Database, Error, ErrorKind, Result, Schema, TenantPath, unstable};
use parking_lot::{Mutex, RwLock};

use super::Coordinator;
use crate::member::check_member;
use crate::{Node, NodeStatus, damaged, unavailable};

/// A node that took this long to fail isn't tried again for ten times as long.
const SLOW_FAILURE: Duration = Duration::from_secs(1);

pub(crate) type Table = BTreeMap<String, Node>;

#[derive(Default)]
pub(crate) struct Nodes {
    table: RwLock<Arc<Table>>,
    /// By name and location. Each has a lock of its own, since opening can take long.
    links: Mutex<HashMap<[String; 2], Arc<Mutex<Link>>>>,
    /// The nodes that are known to have a schema in their catalogs.
    shared: Mutex<HashSet<(String, [u8; 16])>>,
}

#[derive(Default)]
struct Link {
    db: Option<Database>,
    shunned: Option<(Instant, Error)>,
}

impl Nodes {
    pub(crate) fn all(&self) -> Arc<Table> {
        Arc::clone(&self.table.read())
    }
}

impl Coordinator {
    pub(crate) fn reload_nodes(&self) -> Result<Arc<Table>> {
        let space = Subspace::new(("cluster", "node"));
        let rows = self.directory.read(self.first_part(), |tx| Ok(tx.range(&space).rows()?))?;
        let mut table = Table::new();
        for (key, stored) in rows {
            let name: String = space.unpack(&key).map_err(damaged)?;
            table.insert(name.clone(), Node::decode(name, &stored)?);
        }
        *self.nodes.table.write() = Arc::new(table);
        Ok(self.nodes.all())
    }

    pub(crate) fn node(&self, name: &str) -> Result<Node> {
        let known = self.nodes.all().get(name).cloned();
        known.map_or_else(
            || self.reload_nodes()?.get(name).cloned().ok_or_else(|| unknown(name)),
            Ok,
        )
    }

    /// Runs a step on a node, unless that is down.
    pub(crate) fn on_node<T>(
        &self,
        name: &str,
        work: impl FnOnce(&Database) -> Result<T>,
    ) -> Result<T> {
        let node = self.node(name)?;
        if node.status == NodeStatus::Down {
            return Err(unavailable(format!("the node {name:?} is down")));
        }
        let link = self.link(&node);
        let began = Instant::now();
        let outcome = self.options().step(Some(name), || work(&self.connect(&node, &link)?));
        if let Err(error) = &outcome
            && error.kind() == ErrorKind::Unavailable
            && began.elapsed() > SLOW_FAILURE
        {
            link.lock().shunned = Some((Instant::now() + 10 * SLOW_FAILURE, error.clone()));
        }
        outcome
    }

    /// Returns the nodes that this process has open, and isn't avoiding.
    pub(crate) fn open_nodes(&self) -> Vec<(Node, Database)> {
        let open = |node: &Node| {
            let link = self.link(node);
            let link = link.try_lock()?;
            let is_shunned =
                link.shunned.as_ref().is_some_and(|(until, _)| Instant::now() < *until);
            link.db.clone().filter(|_| !is_shunned).map(|db| (node.clone(), db))
        };
        self.nodes.all().values().filter_map(open).collect()
    }

    /// Nodes would each put a family's versions in the order in which they met them, so the
    /// directory's order goes first.
    pub(crate) fn share_schema(&self, name: &str, schema: &Schema) -> Result<()> {
        let pair = (name.to_owned(), unstable::hash_of(schema)?);
        if !self.nodes.shared.lock().contains(&pair) {
            self.on_node(name, |db| unstable::share_schema(schema, self.first_part(), db))?;
            self.nodes.shared.lock().insert(pair);
        }
        Ok(())
    }

    /// Adds nodes to `chosen` until the tenant has all its copies, or no other node will take one.
    pub(crate) fn choose_nodes(
        &self,
        path: &TenantPath,
        chosen: &mut Vec<String>,
        shunned: &[String],
    ) {
        let table = self.nodes.all();
        let is_for_it = admits(&table, path);
        let is_open = |node: &&Node| {
            node.status == NodeStatus::Active && !shunned.contains(&node.name) && is_for_it(node)
        };
        while chosen.len() < self.settings.copies as usize {
            let holders = Vec::from_iter(chosen.iter().filter_map(|name| table.get(name)));
            let candidates = Vec::from_iter(
                table.values().filter(is_open).filter(|it| !chosen.contains(&it.name)),
            );
            let Some(node) = self.placement.choose(path, &candidates, &holders) else { return };
            chosen.push(node.name.clone());
        }
    }

    /// Returns the size of a new tenant that has been given `chosen` nodes. Those that are down count
    /// too, or losing them would make a majority of a single copy.
    pub(crate) fn size_for(&self, path: &TenantPath, chosen: usize) -> u32 {
        let table = self.nodes.all();
        let is_for_it = admits(&table, path);
        let down = table.values().filter(|node| node.status == NodeStatus::Down && is_for_it(node));
        self.settings.copies.min((chosen + down.count()) as u32)
    }

    /// Fails unless a node answers.
    pub(crate) fn probe(&self, name: &str) -> Result<()> {
        self.on_node(name, |db| check_member(db, &pack((self.settings.id, name))))
    }

    pub(crate) fn keep_connection(&self, node: &Node, db: Database) {
        self.link(node).lock().db = Some(db);
    }

    fn link(&self, node: &Node) -> Arc<Mutex<Link>> {
        Arc::clone(
            self.nodes.links.lock().entry([node.name.clone(), node.location.clone()]).or_default(),
        )
    }

    fn connect(&self, node: &Node, link: &Mutex<Link>) -> Result<Database> {
        let mut link = link.lock();
        if let Some((_, error)) = link.shunned.as_ref().filter(|(until, _)| Instant::now() < *until)
        {
            return Err(error.clone());
        }
        if let Some(db) = &link.db {
            return Ok(db.clone());
        }
        let opened = self.options().connect(&node.location, false);
        let member = |db| check_member(&db, &pack((self.settings.id, &node.name))).map(|()| db);
        let db = opened.and_then(member).map_err(|error| {
            let kind = match error.kind() {
                // These are faults of this process, and no reason to replace a home.
                kind @ (ErrorKind::Locked
                | ErrorKind::AccessDenied
                | ErrorKind::PermissionDenied) => kind,
                _ => ErrorKind::Unavailable,
            };
            Error::new(kind, format!("can't reach the node {:?}: {error}", node.name))
        })?;
        Ok(link.db.insert(db).clone())
    }
}

/// Returns a test of whether a node may hold a tenant, by the ID type that its path starts with.
fn admits(table: &Table, path: &TenantPath) -> impl Fn(&Node) -> bool {
    let is_its_own =
        |node: &Node| path.segments().first().is_some_and(|it| node.id_types.contains(it));
    let has_its_own = table.values().any(is_its_own);
    move |node| if has_its_own { is_its_own(node) } else { node.id_types.is_empty() }
}

pub(crate) fn no_room(path: &TenantPath) -> Error {
    unavailable(format!("no node has room for {:?}; add one, or set one active", path.to_string()))
}

pub(crate) fn unknown(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("the cluster has no node {name:?}"))
}
