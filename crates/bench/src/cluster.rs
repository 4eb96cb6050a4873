//! What a cluster costs, and a run through all that can happen to one.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use lodger::{Database, ErrorKind, RecordStore, SyncToken};
use lodger_cluster::{Cluster, CopyStatus, Node, NodeStatus, Work};
use lodger_servers::{Postgres, Proxy};

use crate::data::Data;
use crate::report::{bytes, figure, percentile};
use crate::schema::{self, FullPackage};
use crate::sides::ours::Shape;

const TENANTS: usize = 500;
const ROUNDS: usize = 9;
const LATENCY: Duration = Duration::from_millis(5);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Debian's packages as JSON lines. Without it, the records are generated
    #[arg(long, value_name = "FILE")]
    corpus: Option<PathBuf>,
}

type Opener = Box<dyn Fn([&str; 2]) -> lodger::Result<RecordStore>>;

/// The microseconds that each call has taken on one side.
#[derive(Default)]
struct Times {
    first_saves: Vec<f64>,
    loads: Vec<f64>,
    saves: Vec<f64>,
}

pub(crate) fn costs() -> Result<ExitCode> {
    let folder = tempfile::tempdir()?;
    let server = Postgres::start("");
    println!("With folders");
    compare_costs(TENANTS, |name| folder.path().join(name).display().to_string())?;
    println!("With schemas of one PostgreSQL server");
    compare_costs(TENANTS, |name| format!("{}?schema={name}", server.url()))?;
    println!("The same, {LATENCY:?} away");
    let link = Proxy::start(server.port(), LATENCY);
    let far = Postgres::url_of(&[link.port()]);
    compare_costs(TENANTS / 50, |name| format!("{far}?schema=far_{name}"))?;
    Ok(ExitCode::SUCCESS)
}

fn compare_costs(tenants: usize, location: impl Fn(&str) -> String) -> Result<()> {
    let db = Database::open(location("single"))?;
    let mut sides: Vec<Opener> =
        vec![Box::new(move |path| RecordStore::open(&db, path, schema::schema()))];
    for copies in [1, 3] {
        let cluster = Cluster::options().create(location(&format!("directory{copies}")))?;
        for name in (0..copies).map(|number| format!("node{copies}{number}")) {
            cluster.add_node(Node::new(&name, location(&name)))?;
        }
        sides.push(Box::new(move |path| cluster.store(path, schema::schema())));
    }
    let data = Data::new(None, 1, false)?;
    let mut times: [Times; 3] = Default::default();
    for round in 0..=ROUNDS {
        for (open, times) in sides.iter().zip(&mut times) {
            time_round(open, &data, tenants, round, times)?;
        }
    }
    let line = |name: &str, [single, one, three]: [String; 3]| {
        println!("{name:<22} {single:>14} {one:>14} {three:>14}");
    };
    line("median µs", ["one database", "one copy", "three copies"].map(String::from));
    let median = |calls: &mut Vec<f64>| figure(percentile(calls, 50));
    line("first save, synced", times.each_mut().map(|it| median(&mut it.first_saves)));
    line("warm open and load", times.each_mut().map(|it| median(&mut it.loads)));
    line("save, synced", times.each_mut().map(|it| median(&mut it.saves)));
    Ok(())
}

fn time_round(
    open: &Opener,
    data: &Data,
    tenants: usize,
    round: usize,
    times: &mut Times,
) -> Result<()> {
    let open = |tenant: usize| open(["user", &tenant.to_string()]);
    for tenant in 0..tenants {
        let record = FullPackage::from_package(data.record(round * tenants + tenant, 0));
        let store = open(tenant)?;
        let began = Instant::now();
        store.save(&record)?;
        if round == 0 { &mut times.first_saves } else { &mut times.saves }.push(micros(began));
    }
    for tenant in (0..tenants).cycle().take(10 * tenants) {
        let name = data.original(tenant).name;
        let began = Instant::now();
        ensure!(open(tenant)?.load::<FullPackage>(&name)?.is_some(), "{name} is missing");
        times.loads.push(micros(began));
    }
    Ok(())
}

/// What a tenant should hold, and a device that syncs it.
#[derive(Default)]
struct Tenant {
    acknowledged: BTreeMap<String, FullPackage>,
    synced: BTreeMap<String, FullPackage>,
    token: Option<SyncToken>,
}

impl Tenant {
    /// Returns whether the token had expired.
    fn sync(&mut self, store: &RecordStore) -> Result<bool> {
        let mut has_expired = false;
        loop {
            let batch = match store.changes(self.token.as_ref()) {
                Err(error) if error.kind() == ErrorKind::TokenExpired => {
                    self.synced = BTreeMap::new();
                    self.token = None;
                    has_expired = true;
                    continue;
                }
                batch => batch?,
            };
            for record in batch.changes.iter().filter_map(|change| change.record.as_ref()) {
                let record: FullPackage = record.decode()?;
                self.synced.insert(record.name.clone(), record);
            }
            self.token = Some(batch.token);
            if !batch.more {
                return Ok(has_expired);
            }
        }
    }
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let folder = tempfile::tempdir()?;
    let data = Data::new(args.corpus.as_deref(), 1, false)?;
    let server = Postgres::start("");
    let cluster = Cluster::local(folder.path(), 2)?;
    cluster.add_node(Node::new("server", server.url() + "?timeout=2"))?;
    let open =
        |maintainer: &u32| cluster.store(["maintainer", &maintainer.to_string()], schema::schema());

    let (mut tenants, began) = (BTreeMap::<u32, Tenant>::new(), Instant::now());
    for record in
        (0..data.usual_count()).map(|number| FullPackage::from_package(data.record(number, 0)))
    {
        tenants
            .entry(record.maintainer)
            .or_default()
            .acknowledged
            .insert(record.name.clone(), record);
    }
    for (maintainer, tenant) in &mut tenants {
        let store = open(maintainer)?;
        store.write(|tx| tx.save_all(tenant.acknowledged.values()))?;
        tenant.sync(&store)?;
    }
    println!(
        "{} records in {} tenants: {:.1?}",
        data.usual_count(),
        tenants.len(),
        began.elapsed()
    );

    let stop = AtomicBool::new(false);
    let maintainers = Vec::from_iter(tenants.keys().copied());
    let mut write = || {
        let mut rng = data.rng(0);
        let mut latencies = Vec::new();
        let mut in_doubt = 0;
        let mut expired = 0;
        while let Some(maintainer) = rng.choice(&maintainers).filter(|_| !stop.load(Relaxed))
            && let Some(tenant) = tenants.get_mut(maintainer)
            && let Some(record) = tenant.acknowledged.values_mut().next()
        {
            record.size += 1;
            let began = Instant::now();
            let store = open(maintainer)?;
            // A save can safely be repeated.
            while let Err(error) = store.save(record) {
                ensure!(error.kind() == ErrorKind::OutcomeUnknown, "a save failed: {error}");
                in_doubt += 1;
            }
            latencies.push(micros(began) / 1000.0);
            expired += u32::from(tenant.sync(&store)?);
        }
        let [p50, p99, most] =
            [50, 99, 100].map(|percent| figure(percentile(&mut latencies, percent)));
        println!(
            "{} saves: p50 {p50} ms, p99 {p99} ms, longest {most} ms; {in_doubt} in doubt, {expired} tokens expired",
            latencies.len()
        );
        anyhow::Ok(())
    };
    let work = |name: &str| {
        let began = Instant::now();
        let done = cluster.work(Work::new())?;
        println!(
            "{name}: {} jobs, {} copies, {} in {:.1?}",
            done.jobs,
            done.copies,
            bytes(done.bytes),
            began.elapsed()
        );
        anyhow::Ok(())
    };
    let operate = || {
        cluster.add_node(Node::new("node3", folder.path().join("node3").to_string_lossy()))?;
        cluster.rebalance()?;
        work("rebalance")?;
        server.crash();
        // The writer finds out for itself, before anybody says so.
        std::thread::sleep(std::time::Duration::from_secs(5));
        cluster.change_node("server", |node| node.status = NodeStatus::Down)?;
        work("repair")
    };
    std::thread::scope(|scope| {
        let writer = scope.spawn(&mut write);
        let operated = operate();
        stop.store(true, Relaxed);
        operated.and(writer.join().map_err(|_| anyhow!("the writer panicked"))?)
    })?;

    for (maintainer, tenant) in &mut tenants {
        let store = open(maintainer)?;
        let copies = cluster.locate(store.path())?.copies;
        ensure!(
            copies.len() == 3
                && copies.iter().all(|it| it.status == CopyStatus::Live && it.node != "server"),
            "{maintainer}: {copies:?}"
        );
        ensure!(cluster.verify(store.path())?.is_empty(), "{maintainer} has problems");
        let stored = store.query(FullPackage::query())?.into_iter().map(|it| (it.name.clone(), it));
        tenant.sync(&store)?;
        ensure!(
            tenant.acknowledged == stored.collect() && tenant.synced == tenant.acknowledged,
            "{maintainer} differs"
        );
    }
    println!(
        "every tenant has three equal copies that verify, all that was acknowledged, and a device in step"
    );
    Ok(ExitCode::SUCCESS)
}

fn micros(began: Instant) -> f64 {
    began.elapsed().as_secs_f64() * 1e6
}
