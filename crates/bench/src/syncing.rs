//! What sync costs Lodger alone: a first sync beside an import, and devices that only listen.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use lodger::{Database, Durability};
use lodger_sync::Client;
use serde_json::json;

use crate::data::Data;
use crate::sides::devices::Devices;
use crate::sides::devices::ours::{Pair, Server, jwt};
use crate::sides::{Setup, ours};
use crate::workloads::BATCH;
use crate::{footprint, report};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many records the first sync brings
    #[arg(long, default_value_t = 60_000)]
    records: usize,

    /// How many devices listen, each of another user
    #[arg(long, default_value_t = 10_000)]
    devices: usize,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let folder = tempfile::tempdir()?;
    let setup = |name: &str| Setup {
        folder: folder.path().join(name),
        cache_bytes: ours::DEFAULT_CACHE_BYTES,
        durability: Durability::Relaxed,
        has_long_rows: false,
    };
    let data = Data::new(None, 1, false)?;
    first_sync(&setup("first"), &data, args.records)?;
    listen(&setup("idle"), &data, args.devices)?;
    Ok(ExitCode::SUCCESS)
}

fn first_sync(setup: &Setup, data: &Data, records: usize) -> Result<()> {
    let mut pair = Pair::start(setup)?;
    let mut import = Duration::ZERO;
    for first in (0..records).step_by(BATCH) {
        let numbers = first..records.min(first + BATCH);
        let batch = numbers.map(|number| data.record(number, 0)).collect();
        let began = Instant::now();
        pair.save(batch)?;
        import += began.elapsed();
    }
    pair.push()?;

    let before = footprint::reset_peak_memory().context("memory is measured only on Linux")?;
    let began = Instant::now();
    pair.pull()?;
    let sync = began.elapsed();
    let growth = footprint::peak_memory().unwrap_or_default().saturating_sub(before);
    ensure!(pair.records()?.len() == records, "the device lacks records");
    println!(
        "{records} records: an import takes {import:.2?} and a first sync {sync:.2?}, so its speed is {:.2} of that; the device grows by {}",
        import.div_duration_f64(sync),
        report::bytes(growth)
    );
    Ok(())
}

fn listen(setup: &Setup, data: &Data, devices: usize) -> Result<()> {
    let files = devices as u64 + 1000;
    ensure!(rlimit::increase_nofile_limit(files)? >= files, "it needs {files} open files");
    let db = ours::database(setup)?;
    let save = |db: &Database, tenant, revision| {
        anyhow::Ok(ours::tenant(db, tenant)?.save(&data.record(tenant, revision))?)
    };
    (0..devices).try_for_each(|tenant| save(&db, tenant, 0))?;
    drop(db);
    let server = Server::start(setup.folder.join("lodger"))?;
    let streams = (0..devices).map(|tenant| watch(&server, tenant));
    let mut streams: Vec<TcpStream> = streams.collect::<Result<_>>()?;

    // One heartbeat on each shows that all are alive.
    streams.iter_mut().try_for_each(|stream| read_until(stream, r#""changed":false"#))?;
    let [memory, threads] = ["VmHWM:", "Threads:"]
        .map(|name| footprint::status_of(server.process_id(), name).unwrap_or_default());
    let local = ours::database(&Setup { folder: setup.folder.join("device"), ..setup.clone() })?;
    save(&local, 0, 1)?;
    Client::new(&server.url, jwt(0)?).sync(&ours::only_store(&local)?)?;
    read_until(streams.first_mut().context("no device listens")?, r#""changed":true"#)?;
    println!(
        "{devices} idle devices: the server has {threads} threads, and {} at its peak",
        report::bytes(memory << 10)
    );
    Ok(())
}

/// Makes the call `Watch` by hand, since a `Client` would take two threads.
fn watch(server: &Server, tenant: usize) -> Result<TcpStream> {
    let address = server.url.trim_start_matches("http://");
    let message = json!({"tenant": format!("user/{tenant}")}).to_string();
    let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), message.as_bytes()].concat();
    let head = format!(
        "POST /lodger.sync.v1.SyncService/Watch HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {}\r\n\
         Content-Type: application/connect+json\r\nContent-Length: {}\r\n\r\n",
        jwt(tenant)?,
        frame.len()
    );
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(60)))?;
    stream.write_all(&[head.as_bytes(), &frame].concat())?;
    read_until(&mut stream, r#""changed":true"#).map(|()| stream)
}

fn read_until(stream: &mut TcpStream, text: &str) -> Result<()> {
    let mut heard = String::new();
    while !heard.contains(text) {
        let mut bytes = [0; 1024];
        let len = stream.read(&mut bytes)?;
        ensure!(len > 0, "a stream has ended after {heard:?}");
        heard += &String::from_utf8_lossy(&bytes[..len]);
    }
    Ok(())
}
