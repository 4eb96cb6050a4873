//! A continuous backup to MinIO on this machine. `minio` and `litestream` must be on the path.

use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use lodger::{Database, Durability, RecordStore, Restore};
use lodger_backup::{Backups, Key};
use lodger_servers::{Minio, Proxy};

use crate::data::Data;
use crate::report::bytes;
use crate::schema::{self, Package};
use crate::sides::process::Process;
use crate::sides::{Setup, Store, ours, sqlite};

const WARM_UP: Duration = Duration::from_millis(1500);
const ROUND: Duration = Duration::from_secs(4);

const LITESTREAM_TIMEOUT: Duration = Duration::from_secs(120);
/// The folder in which Litestream puts each shipment, before it merges them.
const LITESTREAM_FIRST_LEVEL: &str = "0000";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many rounds of saves each side gets
    #[arg(long, default_value_t = 3)]
    rounds: usize,

    /// Among how many tenants one is edited
    #[arg(long, default_value_t = 100_000)]
    tenants: usize,
}

struct Trial {
    minio: Minio,
    key: Key,
    data: Data,
    folder: tempfile::TempDir,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let folder = tempfile::tempdir()?;
    let trial = Trial {
        minio: Minio::start(),
        key: Key::create(folder.path().join("key"))?,
        data: Data::new(None, 1, false)?,
        folder,
    };
    trial.saves(args.rounds)?;
    trial.kills()?;
    trial.requests()?;
    trial.many_tenants(args.tenants)?;
    Ok(ExitCode::SUCCESS)
}

/// Prints the number of each record that it has saved.
pub(crate) fn write_until_killed(folder: &Path, port: u16) -> Result<ExitCode> {
    let (db, data) = (Database::open(folder)?, Data::new(None, 1, false)?);
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let _follower = backups(&name, port, Key::read(folder.with_file_name("key"))?)?.follow(&db)?;
    let store = ours::only_store(&db)?;
    for number in 0.. {
        store.save(&data.record(number, 0))?;
        writeln!(std::io::stdout(), "{number}")?;
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(ExitCode::SUCCESS)
}

fn backups(name: &str, port: u16, key: Key) -> Result<Backups> {
    Ok(Backups::open_with(&format!("s3://box/{name}"), key, Minio::variables(port))?)
}

fn count(db: &Database) -> Result<usize> {
    Ok(ours::only_store(db)?
        .iter(Package::query())
        .try_fold(0, |count, record| record.map(|_| count + 1))?)
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

impl Trial {
    fn backups(&self, name: &str) -> Result<Backups> {
        backups(name, self.minio.port(), self.key.clone())
    }

    fn saves(&self, rounds: usize) -> Result<()> {
        let mut rates: [Vec<f64>; 4] = Default::default();
        for round in 0..rounds {
            for (side, rates) in rates.iter_mut().enumerate() {
                let (folder, name) = (tempfile::tempdir()?, format!("saves-{round}-{side}"));
                let setup = Setup {
                    folder: folder.path().to_owned(),
                    cache_bytes: ours::DEFAULT_CACHE_BYTES,
                    durability: Durability::Relaxed,
                    has_long_rows: false,
                };
                let backup = (side % 2 == 1).then_some(&*name);
                rates.push(if side < 2 {
                    self.our_saves(&setup, backup)?
                } else {
                    self.their_saves(&setup, backup)?
                });
            }
        }
        let [alone, followed, sqlite, streamed] = rates.map(median);
        println!(
            "backup-live: {followed:.0} saves a second beside {alone:.0}, or {:.2} (target 0.85)",
            followed / alone
        );
        println!(
            "SQLite with Litestream: {streamed:.0} beside {sqlite:.0}, or {:.2}",
            streamed / sqlite
        );
        Ok(())
    }

    fn our_saves(&self, setup: &Setup, backup: Option<&str>) -> Result<f64> {
        let db = ours::database(setup)?;
        let backups = backup.map(|name| self.backups(name)).transpose()?;
        let follower = backups.as_ref().map(|backups| backups.follow(&db)).transpose()?;
        let rate =
            self.saves_a_second(&mut ours::Packages::<Package>::new(ours::only_store(&db)?))?;
        if let Some((backups, follower)) = backups.zip(follower) {
            let (lag, shipped) = (follower.lag().get(), follower.finish()?);
            let (restored, began) = (Database::temporary()?, Instant::now());
            backups.restore(&restored, &Restore::new())?;
            let (time, records) = (began.elapsed(), count(&restored)?);
            ensure!(records == count(&db)?, "the backup lacks records");
            println!(
                "lag at the end {lag:.1?}; {records} records in {}, restored in {time:.1?}",
                bytes(shipped.bytes)
            );
        }
        Ok(rate)
    }

    fn their_saves(&self, setup: &Setup, backup: Option<&str>) -> Result<f64> {
        let file = setup.folder.join("sqlite");
        let mut store = sqlite::Packages::unlocked(setup, &file)?;
        let Some(name) = backup else { return self.saves_a_second(&mut store) };
        let [endpoint, id, secret, region, _] =
            Minio::variables(self.minio.port()).map(|(_, value)| value);
        let replica = serde_json::json!({"type": "s3", "bucket": "box", "path": name, "endpoint": endpoint, "region": region, "access-key-id": id, "secret-access-key": secret, "force-path-style": true});
        let config = setup.folder.join("litestream.yml");
        std::fs::write(&config, serde_json::json!({"logging": {"level": "error"}, "dbs": [{"path": file, "replica": replica}]}).to_string())?;
        let mut litestream = Command::new("litestream");
        // It can't start with that variable, and has no use for it over HTTP.
        litestream.env_remove("AWS_CA_BUNDLE").args(["replicate", "-config"]).arg(config);
        let _litestream = Process::start(&mut litestream)?;
        let rate = self.saves_a_second(&mut store)?;
        // It reads the WAL to its end before it ships, so a writer that outruns it holds all back.
        let shipments = || self.minio.objects(&format!("{name}/{LITESTREAM_FIRST_LEVEL}"));
        let (meanwhile, ended) = (shipments(), Instant::now());
        while shipments() == meanwhile {
            ensure!(ended.elapsed() < LITESTREAM_TIMEOUT, "Litestream doesn't ship the saves");
            std::thread::sleep(Duration::from_millis(10));
        }
        println!(
            "Litestream shipped {meanwhile} times during the saves, and next {:.1?} after them",
            ended.elapsed()
        );
        Ok(rate)
    }

    fn saves_a_second(&self, store: &mut dyn Store) -> Result<f64> {
        let mut number = 0;
        let mut save_for = |time: Duration| {
            let (began, first) = (Instant::now(), number);
            while began.elapsed() < time {
                store.save(vec![self.data.record(number, 0)])?;
                number += 1;
            }
            Ok((number - first) as f64 / began.elapsed().as_secs_f64())
        };
        save_for(WARM_UP).and_then(|_| save_for(ROUND))
    }

    fn kills(&self) -> Result<()> {
        let mut losses = Vec::new();
        for round in 0..5 {
            let name = format!("killed-{round}");
            let mut command = Command::new(std::env::current_exe()?);
            let mut writer = Process::start(
                command
                    .arg("backed-up")
                    .arg(self.folder.path().join(&name))
                    .arg(self.minio.port().to_string()),
            )?;
            let mut times = vec![writer.read_line().map(|_| Instant::now())?];
            while times[0].elapsed() < Duration::from_millis(1150 + 200 * round) {
                times.push(writer.read_line().map(|_| Instant::now())?);
            }
            drop(writer);
            let restored = Database::temporary()?;
            self.backups(&name)?.restore(&restored, &Restore::new())?;
            losses.push(
                times
                    .get(count(&restored)?)
                    .map_or(Duration::ZERO, |&first| times[times.len() - 1] - first),
            );
        }
        println!("lost at kill -9, with the disk: the commits of the last {losses:.2?}");
        Ok(())
    }

    /// The follower's clock is the benchmark's, so a day takes seconds.
    fn requests(&self) -> Result<()> {
        const BUSY_SECONDS: u64 = 300;
        let (proxy, seconds, start) = (
            Proxy::start(self.minio.port(), Duration::ZERO),
            Arc::new(AtomicU64::new(0)),
            SystemTime::now(),
        );
        let theirs = Arc::clone(&seconds);
        let backups = backups("requests", proxy.port(), self.key.clone())?
            .interval(Duration::ZERO)
            .clock(move || start + Duration::from_secs(theirs.load(SeqCst)));
        let db = Database::temporary()?;
        let (store, follower) = (ours::only_store(&db)?, backups.follow(&db)?);
        let pass = |time: u64, pause: u64| {
            seconds.fetch_add(time, SeqCst);
            while !follower.lag().get().is_zero() {
                std::thread::sleep(Duration::from_millis(1));
            }
            std::thread::sleep(Duration::from_millis(pause));
        };
        for number in 0..BUSY_SECONDS {
            store.save(&self.data.record(number as usize, 0))?;
            pass(1, 0);
        }
        pass(1, 1000);
        let busy = proxy.http_requests() * 86_400 / BUSY_SECONDS;
        pass(2 * 86_400, 2000);
        let before = proxy.http_requests();
        (0..48).for_each(|_| pass(1800, 50));
        println!(
            "requests a day: {} when idle, and {busy} with a point each second",
            proxy.http_requests() - before
        );
        Ok(())
    }

    fn many_tenants(&self, tenants: usize) -> Result<()> {
        let db = Database::options().durability(Durability::Relaxed).temporary()?;
        let save = |tenant: usize, number| {
            anyhow::Ok(
                RecordStore::open(&db, ["user", &tenant.to_string()], schema::schema())?
                    .save(&self.data.record(number, 0))?,
            )
        };
        (0..tenants).try_for_each(|tenant| save(tenant, tenant))?;
        let backups = self.backups("tenants")?;
        for step in ["all", "nothing", "one edit"] {
            if step == "one edit" {
                save(tenants / 2, 0)?;
            }
            let (began, shipped) = (Instant::now(), backups.ship(&db)?);
            println!(
                "of {tenants} tenants, shipping {step}: {} in {:.1?}",
                bytes(shipped.bytes),
                began.elapsed()
            );
        }
        let (restored, began) = (Database::temporary()?, Instant::now());
        backups.restore(&restored, &Restore::new().only(["user", &(tenants / 2).to_string()]))?;
        println!("restoring one of them: {:.1?}", began.elapsed());
        Ok(())
    }
}
