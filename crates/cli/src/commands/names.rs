//! `lodger names`: claims, releases and looks up unique names.

use std::time::Duration;

use clap::{Args, Subcommand};
use lodger_cluster::names::{self, Claim, Memcached, Options};
use serde_json::json;

use crate::address::Db;
use crate::failure::Result;
use crate::output::{Output, counted, progress};
use crate::place::Place;

/// Claim and look up unique names, in a database or a cluster
#[derive(Subcommand)]
#[command(after_help = "Examples:
  lodger names claim db Ada user/42
  lodger names check db ada grace --memcached cache1:11211,cache2:11211")]
pub(crate) enum Names {
    /// Give a name to an owner; a claim that loses is an answer, and no error
    Claim {
        #[command(flatten)]
        registry: Registry,
        /// The name, as its owner spells it
        name: String,
        /// Any text, such as a user's ID
        owner: String,
        /// If this creates the registry: count names that look alike as one
        #[arg(long)]
        look_alikes: bool,
    },
    /// Say whether each name is valid and free
    Check {
        #[command(flatten)]
        registry: Registry,
        /// The names
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
    /// List free names that are made from a person's
    Suggest {
        #[command(flatten)]
        registry: Registry,
        /// Such as "Ada Lovelace"
        person: String,
        /// How many, up to 100
        #[arg(long, value_name = "N", default_value_t = 5)]
        limit: usize,
    },
    /// Give up a name
    Release {
        #[command(flatten)]
        registry: Registry,
        /// The name
        name: String,
        /// Its owner
        owner: String,
        /// Keep it for this owner so long
        #[arg(long, value_name = "DAYS", default_value_t = 30)]
        hold_days: u32,
    },
    /// Show who has a name, or the names of an owner
    Lookup {
        #[command(flatten)]
        registry: Registry,
        /// The name
        #[arg(required_unless_present = "owner", conflicts_with = "owner")]
        name: Option<String>,
        /// List this owner's names
        #[arg(long)]
        owner: Option<String>,
    },
    /// Count the names
    Stats {
        #[command(flatten)]
        registry: Registry,
        /// Print the counts and the rate of claims every second
        #[arg(long)]
        follow: bool,
    },
    /// End old holds, finish renames that were cut off, and fill the memcached nodes anew
    Rebuild {
        #[command(flatten)]
        registry: Registry,
    },
}

#[derive(Args)]
pub(crate) struct Registry {
    #[command(flatten)]
    db: Db,

    /// The memcached nodes that cache the names; without any, the database answers
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
    memcached: Vec<String>,
}

impl Registry {
    fn options(&self) -> Options {
        self.options_with(Memcached::new(&self.memcached))
    }

    fn options_with(&self, nodes: Memcached) -> Options {
        let options = names::Names::options().create(false);
        if self.memcached.is_empty() { options.without_cache() } else { options.tier(nodes) }
    }

    fn open(&self, options: Options) -> lodger::Result<names::Names> {
        open(&self.db.open()?, options)
    }
}

fn open(place: &Place, options: Options) -> lodger::Result<names::Names> {
    match place {
        Place::Single(db) => options.open(db),
        Place::Cluster(cluster) => options.open_in(cluster),
    }
}

impl Names {
    pub(crate) fn run(self, out: &mut Output) -> Result<()> {
        match self {
            Self::Claim { registry, name, owner, look_alikes } => {
                // A claim that is refused must not leave a new database behind.
                names::Names::validate(&name)?;
                names::Names::validate_owner(&owner)?;
                let options = registry.options().create(true);
                let options = if look_alikes { options.look_alikes(true) } else { options };
                let (reason, sentence) =
                    match open(&registry.db.open_or_create()?, options)?.claim(&name, &owner)? {
                        Claim::Won => {
                            return out.answer(
                                &json!({"claimed": true}),
                                format!("{name} belongs to {owner}."),
                            );
                        }
                        Claim::Held => ("held", "is held for its last owner"),
                        Claim::Reserved => ("reserved", "is reserved"),
                        _ => ("taken", "is taken"),
                    };
                out.answer(
                    &json!({"claimed": false, "reason": reason}),
                    format!("{name} {sentence}."),
                )
            }
            Self::Check { registry, names } => {
                let available = registry.open(registry.options())?.check(&names)?;
                let verdict = |(name, is_free): (&String, &bool)| match names::Names::validate(name)
                {
                    Ok(()) => format!("{name} is {}.", if *is_free { "free" } else { "taken" }),
                    Err(error) => format!("{error}."),
                };
                let verdicts = Vec::from_iter(names.iter().zip(&available).map(verdict));
                out.answer(&json!({"available": available}), verdicts.join("\n"))
            }
            Self::Suggest { registry, person, limit } => {
                list(&registry.open(registry.options())?.suggest(&person, limit)?, out)
            }
            Self::Release { registry, name, owner, hold_days } => {
                let hold = Duration::from_secs(u64::from(hold_days) * 24 * 3600);
                let released =
                    registry.open(registry.options().hold(hold))?.release(&name, &owner)?;
                let sentence = if released {
                    format!("Released {name}.")
                } else {
                    format!("{owner} doesn't have {name}.")
                };
                out.answer(&json!({"released": released}), sentence)
            }
            Self::Lookup { registry, name: None, owner } => {
                list(&registry.open(registry.options())?.names_of(&owner.unwrap_or_default())?, out)
            }
            Self::Lookup { registry, name: Some(name), .. } => match registry
                .open(registry.options())?
                .lookup(&name)?
            {
                Some(it) => out.answer(
                    &json!({"name": it.name, "owner": it.owner}),
                    format!("{} belongs to {}.", it.name, it.owner),
                ),
                None => out
                    .answer(&json!({"name": name, "owner": null}), format!("{name} has no owner.")),
            },
            Self::Stats { registry, follow } => {
                stats(&registry.open(registry.options())?, follow, out)
            }
            Self::Rebuild { registry } => {
                let spinner = progress::spinner("Rebuilding".to_owned());
                let afresh = Memcached::new(&registry.memcached).afresh();
                let names = registry.open(registry.options_with(afresh))?;
                names.clean_up()?;
                drop(spinner);
                stats(&names, false, out)
            }
        }
    }
}

fn list(names: &[String], out: &mut Output) -> Result<()> {
    let mut list = out.list("names");
    names.iter().try_for_each(|name| list.push(name))?;
    list.end(&[]).map(drop)
}

fn stats(names: &names::Names, follow: bool, out: &mut Output) -> Result<()> {
    let mut meter = names.meter()?;
    loop {
        std::thread::sleep(Duration::from_secs(follow.into()));
        let names::Stats { claimed, held, reserved, claims_per_second, .. } = meter.read()?;
        let mut counts = json!({"claimed": claimed, "held": held, "reserved": reserved});
        let sentence =
            format!("{} claimed, {held} held, {reserved} reserved", counted(claimed, "name"));
        if !follow {
            return out.answer(&counts, format!("{sentence}."));
        }
        counts["claims_per_second"] = json!(claims_per_second.round());
        out.answer(&counts, format!("{sentence}; {claims_per_second:.0} claims a second."))?;
        out.flush()?;
    }
}
