//! Many people want the same few names at once.
//!
//! Each looks at 20 names, whose popularity follows Zipf's law, and claims the first that is free.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use fastrand::Rng;
use lodger::Database;
use lodger_cluster::names::{self, Claim, InProcess, Names, Tier};
use lodger_servers::Memcached;
use parking_lot::Mutex;
use rusqlite::Connection;

use crate::footprint;
use crate::report::{bytes, figure, percentile};
use crate::sides::sqlite;

const THREADS: u64 = 64;
const CHECKS_A_CLAIM: usize = 20;
const POSSIBLE_NAMES: f64 = 1e8;
const ROUNDS: u64 = 5;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The names that are taken before the rush
    #[arg(long, default_value_t = 1_000_000)]
    names: u64,
    /// The people in each round
    #[arg(long, default_value_t = 12_800)]
    people: u64,
    /// The names for which the cache's memory is measured
    #[arg(long, default_value_t = 50_000_000)]
    cached: u64,
    /// Rush in this folder until killed, and print each claim that is won.
    #[arg(long, hide = true)]
    victim: Option<PathBuf>,
}

trait Registry: Sync {
    fn check(&self, names: &[String]) -> Result<Vec<bool>>;

    fn claim(&self, name: &str, owner: &str) -> Result<bool>;

    fn owner(&self, name: &str) -> Result<Option<String>>;
}

impl Registry for Names {
    fn check(&self, names: &[String]) -> Result<Vec<bool>> {
        Ok(self.check(names)?)
    }

    fn claim(&self, name: &str, owner: &str) -> Result<bool> {
        Ok(self.claim(name, owner)? == Claim::Won)
    }

    fn owner(&self, name: &str) -> Result<Option<String>> {
        Ok(self.lookup(name)?.map(|holder| holder.owner))
    }
}

/// One connection writes, and others read beside it, a batch in one transaction.
struct Table {
    writer: Mutex<Connection>,
    readers: [Mutex<Connection>; 2],
}

impl Table {
    fn open(folder: &Path, names: u64) -> Result<Self> {
        let connect = || -> Result<_> {
            let db = sqlite::connect(&folder.join("names.sqlite"))?;
            db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -65536; PRAGMA mmap_size = 1000000000")?;
            Ok(Mutex::new(db))
        };
        let writer = connect()?;
        writer.lock().execute_batch(&format!(
            "CREATE TABLE names(key TEXT PRIMARY KEY, spelling TEXT, owner TEXT) WITHOUT ROWID;
             CREATE INDEX by_owner ON names(owner);
             INSERT INTO names WITH RECURSIVE ranks(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM ranks WHERE n + 1 < {names})
             SELECT 'name' || (n * 7), 'Name' || (n * 7), 'early' || n FROM ranks;
             PRAGMA wal_checkpoint(TRUNCATE)"
        ))?;
        Ok(Self { writer, readers: [connect()?, connect()?] })
    }
}

impl Registry for Table {
    fn check(&self, names: &[String]) -> Result<Vec<bool>> {
        let db = self.readers[0].try_lock().unwrap_or_else(|| self.readers[1].lock());
        db.prepare_cached("BEGIN")?.execute([])?;
        let mut find = db.prepare_cached("SELECT 1 FROM names WHERE key = ?")?;
        let free =
            names.iter().map(|name| Ok(!find.exists([name.to_ascii_lowercase()])?)).collect();
        db.prepare_cached("COMMIT")?.execute([])?;
        free
    }

    fn claim(&self, name: &str, owner: &str) -> Result<bool> {
        let db = self.writer.lock();
        let row = (name.to_ascii_lowercase(), name, owner);
        Ok(db.prepare_cached("INSERT OR IGNORE INTO names VALUES (?, ?, ?)")?.execute(row)? == 1)
    }

    fn owner(&self, name: &str) -> Result<Option<String>> {
        let db = self.writer.lock();
        let sql = "SELECT (SELECT owner FROM names WHERE key = ?)";
        Ok(db.query_row(sql, [name.to_ascii_lowercase()], |row| row.get(0))?)
    }
}

fn wishes(rng: &mut Rng) -> Vec<String> {
    (0..CHECKS_A_CLAIM).map(|_| format!("Name{}", POSSIBLE_NAMES.powf(rng.f64()) as u64)).collect()
}

/// Returns the claims that were won in each second, having checked that each stands.
fn rush(
    registry: &dyn Registry,
    round: u64,
    people: u64,
    on_win: &(dyn Fn(&str, &str) + Sync),
) -> Result<f64> {
    let run = |thread: u64| -> Result<Vec<(String, String)>> {
        let mut rng = Rng::with_seed(round * THREADS + thread);
        let mut won = Vec::new();
        for person in 0..people / THREADS {
            let wishes = wishes(&mut rng);
            let owner = format!("{round}.{thread}.{person}");
            if let Some(free) = registry.check(&wishes)?.iter().position(|is_free| *is_free)
                && registry.claim(&wishes[free], &owner)?
            {
                on_win(&wishes[free], &owner);
                won.push((wishes[free].clone(), owner));
            }
        }
        Ok(won)
    };
    let began = Instant::now();
    let won = std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..THREADS).map(|thread| scope.spawn(move || run(thread))));
        threads
            .into_iter()
            .map(|thread| thread.join().map_err(|_| anyhow!("a thread panicked"))?)
            .collect::<Result<Vec<_>>>()
    })?;
    let elapsed = began.elapsed();
    let won = won.concat();
    check_stand(registry, &won)?;
    Ok(won.len() as f64 / elapsed.as_secs_f64())
}

fn check_stand(registry: &dyn Registry, won: &[(String, String)]) -> Result<()> {
    ensure!(
        HashMap::<_, _>::from_iter(won.iter().cloned()).len() == won.len(),
        "a name was won twice"
    );
    for (name, owner) in won {
        ensure!(registry.owner(name)?.as_ref() == Some(owner), "the claim of {name} is lost");
    }
    let names = Vec::from_iter(won.iter().map(|(name, _)| name.clone()));
    for names in names.chunks(100) {
        ensure!(!registry.check(names)?.contains(&true), "a name that was won is offered");
    }
    Ok(())
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    if let Some(folder) = &args.victim {
        rush(&Names::open(&Database::open(folder)?)?, 0, u64::MAX, &|name, owner| {
            println!("{name} {owner}")
        })?;
    }
    let before = footprint::reset_peak_memory();
    let tier = InProcess::default();
    let mut rng = Rng::with_seed(1);
    (0..args.cached).for_each(|_| tier.note(rng.u128(..), true));
    let memory = footprint::peak_memory()
        .zip(before)
        .map_or(0, |(peak, before)| peak.saturating_sub(before));
    println!("{} names in the cache: {} at the peak", args.cached, bytes(memory));
    drop(tier);

    let folder = tempfile::tempdir()?;
    race(folder.path(), args)?;
    lose_a_cache_node(folder.path(), args)?;
    kill(&folder.path().join("killed"), args)?;
    Ok(ExitCode::SUCCESS)
}

fn race(folder: &Path, args: &Args) -> Result<()> {
    let db = Database::open(folder.join("lodger"))?;
    let uncached = Names::options().without_cache().open(&db)?;
    for first in (0..args.names).step_by(1000) {
        let ranks = first..args.names.min(first + 1000);
        let claims =
            Vec::from_iter(ranks.map(|rank| (format!("Name{}", rank * 7), format!("early{rank}"))));
        db.transact(|tx| {
            claims.iter().try_for_each(|(name, owner)| uncached.claim_in(tx, name, owner).map(drop))
        })?;
    }
    db.compact()?;
    let began = Instant::now();
    let ours = Names::open(&db)?;
    println!("start-up with {} names: {:.2?}", args.names, began.elapsed());

    let sides: [&dyn Registry; 2] = [&ours, &Table::open(folder, args.names)?];
    let mut checks = [Vec::new(), Vec::new()];
    let mut claims = [Vec::new(), Vec::new()];
    for round in 0..ROUNDS {
        let mut rng = Rng::with_seed(round);
        let batches = Vec::from_iter((0..args.people).map(|_| wishes(&mut rng)));
        let mut answers = Vec::new();
        for (side, registry) in sides.iter().enumerate() {
            let began = Instant::now();
            answers.push(
                batches.iter().map(|batch| registry.check(batch)).collect::<Result<Vec<_>>>()?,
            );
            checks[side]
                .push((batches.len() * CHECKS_A_CLAIM) as f64 / began.elapsed().as_secs_f64());
        }
        ensure!(answers[0] == answers[1], "the sides disagree about which names are free");
    }
    for (round, side) in (0..ROUNDS).flat_map(|round| [(round, 0), (round, 1)]) {
        claims[side].push(rush(sides[side], round, args.people, &|_, _| ())?);
    }
    for (name, mut rates, target) in
        [("checks, one thread", checks, 10), ("durable claims", claims, 3)]
    {
        let [ours, theirs] = rates.each_mut().map(|rates| percentile(rates, 50));
        println!(
            "{name}: {ours:.0} a second, SQLite {theirs:.0}: {}× (target {target}×)",
            figure(ours / theirs)
        );
    }
    Ok(())
}

fn lose_a_cache_node(folder: &Path, args: &Args) -> Result<()> {
    let db = Database::open(folder.join("cached"))?;
    let mut nodes = [(); 3].map(|()| Memcached::start());
    let open = |nodes: &[Memcached]| {
        Names::options().tier(names::Memcached::new(nodes.iter().map(Memcached::address))).open(&db)
    };
    let names = open(&nodes)?;
    let won = Mutex::new(Vec::new());
    let note = |name: &str, owner: &str| won.lock().push((name.to_owned(), owner.to_owned()));
    let rate = std::thread::scope(|scope| {
        let rushing = scope.spawn(|| rush(&names, 0, args.people, &note));
        while (won.lock().len() as u64) < args.people / 3 && !rushing.is_finished() {
            std::thread::sleep(Duration::from_millis(1));
        }
        nodes[0].restart();
        rushing.join().map_err(|_| anyhow!("a thread panicked"))?
    })?;
    check_stand(&open(&nodes[..1])?, &won.lock())?;
    println!(
        "with three memcached nodes, one killed and refilled: {rate:.0} claims a second, none lost"
    );
    Ok(())
}

fn kill(folder: &Path, args: &Args) -> Result<()> {
    let mut victim = Command::new(std::env::current_exe()?);
    let mut victim =
        victim.args(["land-rush", "--victim"]).arg(folder).stdout(Stdio::piped()).spawn()?;
    let mut won = Vec::new();
    for line in BufReader::new(victim.stdout.take().context("it has no output")?).lines() {
        won.extend(line?.split_once(' ').map(|(name, owner)| (name.to_owned(), owner.to_owned())));
        if won.len() as u64 == args.people {
            victim.kill()?;
        }
    }
    victim.wait()?;
    ensure!(won.len() as u64 >= args.people, "the rush ended before it was killed");
    check_stand(&Names::open(&Database::open(folder)?)?, &won)?;
    println!("after kill -9: all {} acknowledged claims stand", won.len());
    Ok(())
}
