//! Sending and fetching assets.

use std::io::Cursor;
use std::time::Duration;

use lodger::unstable::sync::messages::*;
use lodger::unstable::sync::{self as hub, Session, Transport};
use lodger::{ConflictReason, Error, ErrorKind, RecordStore, Result};
use lodger_notes::albums::{Album, Photo, album, photo};
use serde_json::json;

use super::simulation::User;
use super::{content_of, device, noise, site, synced, with_file};
use crate::{all, conflicts, eventually};

const MIB: usize = 1 << 20;

/// A way to the server that breaks after some pieces.
struct Line<'a> {
    server: &'a RecordStore,
    pieces: usize,
    bytes: usize,
}

impl Line<'_> {
    fn carry(&mut self) -> Result<()> {
        self.pieces =
            self.pieces.checked_sub(1).ok_or(Error::new(ErrorKind::Unavailable, "cut"))?;
        Ok(())
    }

    fn run(&mut self, device: &RecordStore, pieces: usize) -> Result<()> {
        self.pieces = pieces;
        let mut session = Session::new(device, self.server.path(), &[], None)?;
        session.fetch_all_assets();
        session.begin_round(true);
        while session.step(self)? {}
        Ok(())
    }
}

impl Transport for Line<'_> {
    fn pull(&mut self, request: &PullRequest) -> Result<PullResponse> {
        hub::pull(self.server, request, &User::ADA)
    }

    fn push(&mut self, request: &PushRequest) -> Result<PushResponse> {
        hub::push(self.server, request, &User::ADA)
    }

    fn upload(&mut self, request: &UploadRequest) -> Result<UploadResponse> {
        self.carry()?;
        self.bytes += request.data.len();
        hub::upload(self.server, request, &User::ADA)
    }

    fn download(&mut self, request: &DownloadRequest) -> Result<DownloadResponse> {
        self.carry()?;
        let response = hub::download(self.server, request, &User::ADA)?;
        self.bytes += response.data.as_ref().map_or(0, Vec::len);
        Ok(response)
    }
}

#[test]
fn both_directions_resume_and_other_edits_go_first() {
    let site = site();
    let [phone, laptop] = [synced(&site), device()];
    let content = noise(1, 3 * MIB + 1);
    let asset = with_file(&phone, photo("x", 1, 0), &content);
    phone
        .write(|tx| {
            tx.save(&album("x", 1)).and(tx.save(&Album { cover: Some(1), ..album("x", 2) }))
        })
        .unwrap();

    let mut line = Line { server: &site.store, pieces: 0, bytes: 0 };
    line.run(&phone, 3).unwrap_err();
    assert_eq!(json!(all(&site.store)), json!([all(&phone)[0]]));
    line.run(&phone, 100).unwrap();
    // One piece finds out where to go on.
    assert_eq!(std::mem::take(&mut line.bytes), content.len() + MIB / 4);
    assert_eq!((all(&site.store), conflicts(&phone, "id")), (all(&phone), vec![]));

    line.run(&laptop, 2).unwrap_err();
    assert!(all(&laptop).len() == 3 && content_of(&laptop, &asset).is_none());
    line.run(&laptop, 100).unwrap();
    assert!(line.bytes == content.len() && content_of(&laptop, &asset) == Some(content));
}

#[test]
fn a_device_fetches_on_demand_or_ahead_and_frees_what_is_deleted() {
    let site = site();
    let [phone, laptop, tablet] = [device(), device(), device()];
    let _running = [
        site.client().start(&phone).unwrap(),
        site.client().fetch_assets(true).start(&tablet).unwrap(),
    ];
    let content = noise(1, 2 * MIB);
    let asset = with_file(&phone, photo("x", 1, 0), &content);
    eventually(|| content_of(&tablet, &asset).is_some_and(|it| it == content));

    site.sync(&laptop);
    assert!(laptop.open_asset(&asset).unwrap_err().to_string().contains("fetch"));
    site.client().fetch(&laptop, &asset).unwrap();
    assert!(content_of(&laptop, &asset) == Some(content));

    laptop.write(|tx| tx.delete::<Photo>(("x", 1))).unwrap();
    site.sync(&laptop);
    assert_eq!(
        [laptop.database(), &site.db].map(|db| db.maintain().unwrap().assets_removed),
        [1, 1]
    );
    assert_eq!(site.client().fetch(&laptop, &asset).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_small_edit_overtakes_an_upload_in_the_background() {
    let site = site();
    let phone = synced(&site);
    with_file(&phone, photo("x", 1, 0), &vec![7; 48 * MIB]);
    let running = site.client().start(&phone).unwrap();
    eventually(|| site.store.read(|tx| tx.size_of_assets()).unwrap().bytes > 0);
    phone.save(&album("x", 1)).unwrap();
    assert_eq!(running.sync_now(Duration::from_secs(120)).unwrap().unsent, 0);
    let order = site.store.changes(None).unwrap().changes;
    assert_eq!(
        Vec::from_iter(order.iter().map(|it| it.key.record_type())),
        ["albums.Album", "albums.Photo"]
    );
}

#[test]
fn an_asset_that_the_server_refuses_stays_on_the_device_with_its_conflict() {
    let site = site();
    site.store.write(|tx| tx.set_quota(Some(MIB as u64))).unwrap();
    let phone = synced(&site);
    let asset = with_file(&phone, photo("x", 1, 0), &noise(1, 2 * MIB));
    phone.save(&album("x", 1)).unwrap();
    assert_eq!(site.sync(&phone).unsent, 0);
    assert_eq!(
        (all(&phone).len(), conflicts(&phone, "id")),
        (1, vec![(ConflictReason::Quota, json!(1))])
    );
    phone.database().maintain().unwrap();
    assert!(content_of(&phone, &asset).is_some());
    // The part that has come must not keep the store full.
    assert_eq!(site.store.read(|tx| tx.size_of_assets()).unwrap().bytes, 0);
}

#[test]
fn wrong_content_is_refused_and_two_assets_are_never_merged_into_one() {
    let site = site();
    let asset = with_file(&site.store, photo("x", 1, 0), b"aaaa");
    let forged = lodger::Asset { sha256: vec![7; 32], size: 4 };
    let request =
        UploadRequest { asset: Some(forged), data: b"aaaa".to_vec(), ..UploadRequest::default() };
    assert!(
        hub::upload(&site.store, &request, &User::ADA)
            .unwrap()
            .rejection
            .unwrap()
            .message
            .contains("hash")
    );
    let request =
        DownloadRequest { asset: Some(asset), offset: 1, limit: 2, ..DownloadRequest::default() };
    assert_eq!(hub::download(&site.store, &request, &User::ADA).unwrap().data.unwrap(), b"aa");

    let [phone, laptop] = [synced(&site), synced(&site)];
    with_file(&phone, photo("x", 1, 0), b"longer");
    let last = with_file(&laptop, photo("x", 1, 0), b"bbbb");
    assert_eq!([site.sync(&phone).conflicts, site.sync(&laptop).conflicts], [0, 1]);
    assert_eq!(site.store.load::<Photo>(("x", 1)).unwrap().unwrap().file, Some(last));
    assert_eq!(site.store.verify().unwrap(), []);
}

#[test]
fn a_device_returns_the_asset_that_a_restore_has_lost() {
    let site = site();
    let mut backup = Vec::new();
    site.store.save(&photo("x", 1, 0)).and_then(|()| site.store.backup(&mut backup)).unwrap();
    let phone = synced(&site);
    let asset = with_file(&phone, photo("x", 1, 0), b"jpeg");
    site.sync(&phone);
    site.db.restore_overwriting(Cursor::new(backup)).unwrap();
    assert_eq!(site.sync(&phone).conflicts, 0);
    assert_eq!(
        (all(&site.store), content_of(&site.store, &asset).unwrap()),
        (all(&phone), b"jpeg".to_vec())
    );
}
