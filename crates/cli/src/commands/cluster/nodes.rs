//! The commands that add, change and list a cluster's nodes.

use clap::{Args, Subcommand};
use lodger_cluster::{Node, NodeStatus};
use serde_json::json;

use crate::address::Db;
use crate::failure::Result;
use crate::output::Output;

/// Add a node, or change one
#[derive(Subcommand)]
pub(crate) enum Nodes {
    /// Add a node, whose database is created if need be; it gets new tenants at once
    #[command(
        after_help = "Example:\n  lodger cluster node add shop b postgres://app@db2.example.com/shop --capacity 400"
    )]
    Add {
        #[command(flatten)]
        node: Settings,

        /// Its folder, or a postgres:// URL
        #[arg(value_name = "NODE_DB")]
        node_db: String,
    },
    /// Change a node; after draining or down, run cluster repair
    #[command(after_help = "Example:\n  lodger cluster node set shop b --status down")]
    Set {
        #[command(flatten)]
        node: Settings,

        /// Where its database now is
        #[arg(long = "location", value_name = "NODE_DB")]
        node_db: Option<String>,
    },
}

#[derive(Args)]
pub(crate) struct Settings {
    #[command(flatten)]
    db: Db,

    /// The node's name
    #[arg(value_name = "NODE")]
    name: String,

    /// active, full (no new tenants), draining, read-only or down
    #[arg(long)]
    status: Option<NodeStatus>,

    /// Its share of the tenants, beside the others' [a new node's: 100]
    #[arg(long, value_name = "N")]
    capacity: Option<u32>,

    /// Set a label, such as rack=2, or with no value remove it; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    label: Vec<String>,

    /// Keep it for the tenants whose paths start with this; may be repeated
    #[arg(long, value_name = "TYPE")]
    id_type: Vec<String>,
}

impl Nodes {
    pub(super) fn run(self, out: &mut Output) -> Result<()> {
        let (Self::Add { node: settings, .. } | Self::Set { node: settings, .. }) = &self;
        let cluster = settings.db.open_cluster()?;
        let name = &settings.name;
        match &self {
            Self::Add { node_db, .. } => {
                let mut node = Node::new(name, node_db);
                settings.apply(&mut node);
                cluster.add_node(node)?;
            }
            Self::Set { node_db, .. } => cluster.change_node(name, |node| {
                settings.apply(node);
                node_db.iter().for_each(|location| node.location.clone_from(location));
            })?,
        }
        let status = cluster
            .nodes()?
            .iter()
            .find(|node| node.name == *name)
            .map(|node| node.status.to_string());
        let sentence = format!("The node {name} is {}.", status.as_deref().unwrap_or_default());
        out.answer(&json!({"node": name, "status": status}), sentence)
    }
}

impl Settings {
    fn apply(&self, node: &mut Node) {
        node.status = self.status.unwrap_or(node.status);
        node.capacity = self.capacity.unwrap_or(node.capacity);
        for label in &self.label {
            match label.split_once('=').unwrap_or((label, "")) {
                (name, "") => node.labels.remove(name),
                (name, value) => node.labels.insert(name.to_owned(), value.to_owned()),
            };
        }
        if !self.id_type.is_empty() {
            node.id_types = self.id_type.iter().filter(|it| !it.is_empty()).cloned().collect();
        }
    }
}
