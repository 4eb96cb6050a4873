//! Saves, loads and pages on one PostgreSQL server, directly and then with added latency.

use std::time::Duration;

use anyhow::{Context, Result};
use lodger::Database;
use lodger_servers::{Postgres, Proxy};

use super::import;
use crate::runner::{Answer, Runner};
use crate::schema::Package;
use crate::sides::{Side, Store, ours, postgres};

const LATENCY: Duration = Duration::from_millis(5);

pub(super) fn run(runner: &mut Runner<'_>) -> Result<()> {
    let port = runner.server_port().context("no server has been started")?;
    let proxy = Proxy::start(port, LATENCY);
    let side = runner.side;
    let open = |port| -> Result<Box<dyn Store>> {
        let url = Postgres::url_of(&[port]);
        Ok(match side {
            Side::Postgres => Box::new(postgres::Packages::open(&url)?),
            _ => Box::new(ours::Packages::<Package>::new(ours::only_store(&Database::open(url)?)?)),
        })
    };
    let mut count = runner.size(runner.data.usual_count());
    let mut store = open(port)?;
    import(&mut *store, &runner.data, 0..count, 0)?;
    store.tidy()?;

    let mut rng = runner.data.rng(0);
    for (port, suffix, usual) in [(port, "", 2000), (proxy.port(), "-5ms", 60)] {
        let mut store = open(port)?;
        let operations = runner.operations(usual);
        let [save, get, page] =
            ["save", "get", "page"].map(|name| format!("postgres-{name}{suffix}"));
        for _ in 0..if runner.wants(&save) { runner.rounds() } else { 0 } {
            let records =
                (count..count + operations).map(|number| vec![runner.data.record(number, 0)]);
            runner.time(&save, records.collect(), |record| store.save(record), |()| None)?;
            count += operations;
        }
        type Read = fn(&dyn Store, Package) -> Result<Vec<Package>>;
        let reads: [(_, Read); 2] = [
            (get, |store, it| Ok(Vec::from_iter(store.get(&it.name)?))),
            (page, |store, it| store.page(&it.section, it.size)),
        ];
        for (id, read) in reads {
            for _ in 0..if runner.wants(&id) { runner.rounds() } else { 0 } {
                let inputs = (0..operations).map(|_| runner.data.original(rng.usize(..count)));
                let answer = |rows: Vec<Package>| Some(Answer::of_records(&rows));
                runner.time(&id, inputs.collect(), |it| read(&*store, it), answer)?;
            }
        }
    }
    Ok(())
}
