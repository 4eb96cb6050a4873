//! A device that syncs by itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use lodger::{Database, ErrorKind, Query, RecordStore};
use lodger_sync::{Auth, Client, Server, State};
use serde_json::json;

use crate::{ADA, SECRET, Site, database, device, edit, eventually, jwt, note, schema};

const LONG: Duration = Duration::from_secs(60);

#[test]
fn a_live_query_sees_local_and_pulled_changes_that_alter_it() {
    let site = Site::new();
    let [phone, laptop] = [device(true), device(true)];
    let _devices = [&phone, &laptop].map(|store| site.client().start(store).unwrap());
    let mut count = laptop.live(|tx| tx.count(Query::of(["Note"])));
    let mut next = || count.next_within(LONG).unwrap();
    assert_eq!(next(), Some(0));
    edit(&phone, 1, json!({}));
    assert_eq!(next(), Some(1));
    edit(&site.store, 1, json!({"title": "x"}));
    eventually(|| note(&laptop, 1)["title"] == "x");
    edit(&laptop, 2, json!({}));
    assert_eq!(next(), Some(2));
    eventually(|| note(&phone, 2)["id"] == 2);
    assert_eq!(count.next_within(Duration::ZERO).unwrap(), None);
}

#[test]
fn it_says_when_it_is_offline_and_goes_on_by_itself() {
    let db = database();
    let serve = |address: &str| {
        let service =
            Server::new(db.clone(), schema(true), Auth::secret(SECRET).unwrap()).build().unwrap();
        service.listen(address).unwrap().spawn().unwrap()
    };
    let running = serve("127.0.0.1:0");
    let url = running.url().to_owned();
    let phone = device(true);
    let device = Client::new(&url, jwt("ada")).start(&phone).unwrap();
    assert_eq!(device.sync_now(LONG).unwrap().state, State::InStep);

    drop(running);
    edit(&phone, 1, json!({}));
    assert_eq!(device.sync_now(LONG).unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!((device.status().state, device.status().unsent), (State::Retrying, 1));

    let _running = serve(url.trim_start_matches("http://"));
    let store = RecordStore::open(&db, ADA, schema(true)).unwrap();
    eventually(|| note(&store, 1)["id"] == 1);
    edit(&store, 2, json!({}));
    eventually(|| note(&phone, 2)["id"] == 2);

    db.delete_tenant(ADA).unwrap();
    eventually(|| device.status().state == State::Stopped);
    assert_eq!(device.sync_now(LONG).unwrap_err().kind(), ErrorKind::TenantDeleted);
}

#[test]
fn it_gets_a_new_jwt_when_one_expires_in_mid_stream() {
    let site = Site::new();
    let issued = Arc::new(AtomicU32::new(0));
    let count = Arc::clone(&issued);
    let client = Client::refreshing(site.running.url(), move || {
        let lifetime = if count.fetch_add(1, Relaxed) < 2 { 2 } else { 3600 };
        lodger_sync::sign(SECRET, "ada", Duration::from_secs(lifetime))
    });
    let phone = device(true);
    let _device = client.start(&phone).unwrap();
    eventually(|| issued.load(Relaxed) >= 3 && site.metric("streams") == 1);
    edit(&site.store, 1, json!({}));
    eventually(|| note(&phone, 1)["id"] == 1);
}

#[test]
fn a_server_that_never_answers_holds_up_no_write_and_no_close() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let phone = RecordStore::open(&Database::open(&folder).unwrap(), ADA, schema(true)).unwrap();
    let device = Client::new(format!("http://{}", silent.local_addr().unwrap()), jwt("ada"))
        .start(&phone)
        .unwrap();
    let _connection = silent.accept().unwrap();
    edit(&phone, 1, json!({}));
    drop((device, phone));

    let phone = RecordStore::open_existing(&Database::open(&folder).unwrap(), ADA).unwrap();
    assert_eq!(Site::new().sync(&phone).pushed, 1);
}

#[test]
fn it_works_under_tokio() {
    use futures_util::StreamExt;
    let site = Site::new();
    let phone = device(true);
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let device = site.client().start(&phone).unwrap();
        let mut counts = phone.live(|tx| tx.count(Query::of(["Note"]))).into_stream();
        let status = device.synced().await.unwrap();
        assert_eq!(counts.next().await.unwrap().unwrap(), 0);
        edit(&site.store, 1, json!({}));
        assert_eq!(counts.next().await.unwrap().unwrap(), 1);
        assert_ne!(device.changed(&status).await, status);
    });
}
