//! Shares, assets, references and expiry on devices.

mod assets;
mod references;
mod sharing;
mod simulation;

use std::io::Read;

use lodger::{Asset, Database, RecordStore};
use lodger_notes::albums::{self, Photo};
use lodger_sync::{Auth, Client, Server};

use crate::{ADA, SECRET, Site, database, jwt, server_database};

fn site() -> Site {
    site_on(server_database(), |server| server)
}

fn site_on(db: Database, configure: impl FnOnce(Server) -> Server) -> Site {
    let server =
        configure(Server::new(db.clone(), albums::schema(), Auth::secret(SECRET).unwrap()));
    let running = server.build().unwrap().listen("127.0.0.1:0").unwrap().spawn().unwrap();
    Site { store: RecordStore::open(&db, ADA, albums::schema()).unwrap(), db, running }
}

fn device() -> RecordStore {
    RecordStore::open(&database(), ADA, albums::schema()).unwrap()
}

/// Returns a device of Ada's that is in step.
fn synced(site: &Site) -> RecordStore {
    let device = device();
    site.sync(&device);
    device
}

/// Returns Grace's way to some of Ada's zones.
fn grace(site: &Site, zones: &[&str]) -> Client {
    Client::new(site.running.url(), jwt("grace")).zones(zones.iter().copied())
}

fn noise(seed: u64, bytes: usize) -> Vec<u8> {
    let mut content = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut content);
    content
}

fn with_file(store: &RecordStore, photo: Photo, content: &[u8]) -> Asset {
    let asset = store.put_asset(content).unwrap();
    store.save(&Photo { file: Some(asset.clone()), ..photo }).unwrap();
    asset
}

fn content_of(store: &RecordStore, asset: &Asset) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    store.open_asset(asset).ok()?.read_to_end(&mut content).unwrap();
    Some(content)
}
