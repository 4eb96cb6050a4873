//! Listing, deleting, checking and maintaining tenants.

use lodger::unstable::{self, Failures, FollowError, Replica};
use lodger::{Damage, Database, ErrorKind, RecordStore, Result, TenantPath, Tenants};

use crate::coordinator::{Coordinator, Removal};
use crate::directory::{not_found, tenants};
use crate::entry::TenantEntry;
use crate::{Cluster, NodeStatus, unavailable};

/// How often a copy of a busy tenant is looked at, to catch it level with its home.
const MOST_COMPARISONS: usize = 1000;

/// Something that is wrong with one copy of a tenant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CopyProblem {
    /// The copy's node.
    pub node: String,
    /// The index, if it lies in one.
    pub index: Option<String>,
    /// What is wrong.
    pub message: String,
}

impl Cluster {
    /// Returns the paths of the tenants whose first segments are `prefix`, in order for each database
    /// of the directory.
    pub fn tenants_under<P: IntoIterator<Item: AsRef<str>>>(
        &self,
        prefix: P,
    ) -> impl Iterator<Item = Result<TenantPath>> + use<P> {
        self.list(&TenantPath::new(prefix))
    }

    fn list(&self, prefix: &TenantPath) -> Tenants {
        // An entry that is damaged is for whoever opens the store to report.
        let exists =
            |stored: &[u8]| TenantEntry::decode(stored).ok().is_none_or(|entry| entry.exists());
        self.list_entries(prefix, exists)
    }

    /// Lists the paths whose entries in the directory pass `keeps`.
    pub(crate) fn list_entries(&self, prefix: &TenantPath, keeps: fn(&[u8]) -> bool) -> Tenants {
        unstable::list_tenants(&self.coordinator().directory.parts, tenants("place"), prefix, keeps)
    }

    /// Returns the paths of all tenants.
    pub fn tenants(&self) -> impl Iterator<Item = Result<TenantPath>> + use<> {
        self.list(&TenantPath::default())
    }

    /// Deletes a tenant with all its copies, and returns whether there was one.
    pub fn delete_tenant(&self, path: impl IntoIterator<Item = impl AsRef<str>>) -> Result<bool> {
        let coordinator = self.coordinator();
        let path = TenantPath::new(path);
        if coordinator.directory.entry(&path)?.is_some() {
            lodger::unstable::note_deletion(self.directory(), &path)?;
        }
        let existed =
            self.with_pointers_cleared(&path, || coordinator.remove(&path, Removal::Delete))?;
        coordinator.load.forget(&coordinator.directory, &path).map(|()| existed)
    }

    /// [Verifies](RecordStore::verify) each live copy of a tenant, and compares the others with its home.
    /// Nodes that are down are left out.
    pub fn verify(
        &self,
        path: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Vec<CopyProblem>> {
        self.check_copies(path, false)
    }

    /// [Repairs](RecordStore::repair) a tenant's home, and marks copies that differ as failed, so that a
    /// job replaces them. It returns the problems that remain.
    pub fn repair_tenant(
        &self,
        path: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Vec<CopyProblem>> {
        self.check_copies(path, true)
    }

    fn check_copies(
        &self,
        path: impl IntoIterator<Item = impl AsRef<str>>,
        repair: bool,
    ) -> Result<Vec<CopyProblem>> {
        let coordinator = self.coordinator();
        let path = TenantPath::new(path);
        if repair {
            self.existing_store(&path)?.repair()?;
        }
        let entry = coordinator.entry_with_home(&path, None)?.ok_or_else(|| not_found(&path))?;
        let is_up = |node: &&String| {
            coordinator.node(node).is_ok_and(|node| node.status != NodeStatus::Down)
        };
        let nodes = Vec::from_iter(entry.live.iter().filter(is_up));
        let mut problems = Vec::new();
        for &node in &nodes {
            let problem = |index, message| CopyProblem { node: node.clone(), index, message };
            let found =
                coordinator.on_node(node, |db| RecordStore::open_existing(db, &path)?.verify());
            let mut found = match found {
                Ok(found) => {
                    Vec::from_iter(found.into_iter().map(|it| problem(it.index, it.message)))
                }
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    // A copy that merely can't be reached isn't given up.
                    problems.push(problem(None, error.to_string()));
                    continue;
                }
                Err(error) => vec![problem(None, error.to_string())],
            };
            if found.is_empty()
                && node != nodes[0]
                && !coordinator.are_equal(&path, &entry, [nodes[0], node])?
            {
                found.push(problem(
                    None,
                    format!("the copy differs from the one on {:?}", nodes[0]),
                ));
            }
            let is_replaced =
                repair && !found.is_empty() && node != entry.home() && problems.is_empty();
            if !is_replaced || coordinator.mark_failed(&path, entry.epoch, &[node], &[])?.is_none()
            {
                problems.append(&mut found);
            }
        }
        coordinator.refresh()?;
        Ok(problems)
    }

    /// [Checks the files](Database::verify_files) of the directory, and of each node that isn't down.
    pub fn verify_files(&self) -> Result<Vec<Damage>> {
        Ok(self.on_each_database(Database::verify_files)?.concat())
    }

    /// [Compacts](Database::compact) the directory, and each node that isn't down.
    pub fn compact(&self) -> Result<()> {
        self.on_each_database(Database::compact).map(drop)
    }

    /// Returns the [space](Database::disk_bytes) that the directory takes, with the nodes that aren't down.
    pub fn disk_bytes(&self) -> Result<u64> {
        Ok(self.on_each_database(Database::disk_bytes)?.iter().sum())
    }

    pub(crate) fn on_each_database<T>(&self, work: fn(&Database) -> Result<T>) -> Result<Vec<T>> {
        let mut failures = Failures::default();
        let parts = self.coordinator().directory.parts.iter().map(work);
        let nodes = self.nodes()?.into_iter().filter(|node| node.status != NodeStatus::Down);
        let outcomes = parts.chain(nodes.map(|node| self.coordinator().on_node(&node.name, work)));
        let answers = outcomes.filter_map(|outcome| failures.pass(None, outcome)).collect();
        failures.finish()?;
        Ok(answers)
    }
}

impl Coordinator {
    fn are_equal(
        &self,
        path: &TenantPath,
        entry: &TenantEntry,
        nodes: [&String; 2],
    ) -> Result<bool> {
        let [first, second] = nodes.map(|node| self.on_node(node, |db| Replica::open(db, path)));
        let first = first?;
        let second = second?;
        for _ in 0..MOST_COMPARISONS {
            if let Some(are_equal) = first.equals(&second)? {
                return Ok(are_equal);
            }
            // A writer may have died before its commit reached either.
            let mut replicas = [
                (&**nodes[0], &first, first.position()?),
                (&**nodes[1], &second, second.position()?),
            ];
            replicas.sort_by_key(|(.., position)| *position);
            let [(behind, follower, _), (ahead, source, target)] = replicas;
            if let Err(FollowError::Source(_) | FollowError::Follower(_)) =
                self.follow((behind, follower), (ahead, source), entry.epoch, target)
                && behind != entry.home()
            {
                let is_current = self
                    .directory
                    .entry(path)?
                    .is_some_and(|now| now.epoch == entry.epoch && now.live == entry.live);
                return if is_current {
                    Ok(false)
                } else {
                    Err(unavailable("the tenant has moved while it was verified"))
                };
            }
        }
        Err(unavailable("the tenant is too busy for its copies to be compared"))
    }
}
