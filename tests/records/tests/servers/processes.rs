//! Four processes write to the same and to different tenants, through a restart and a failover.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;

use lodger::{Database, ErrorKind};
use lodger_servers::Postgres;
use lodger_tests::games::Season;

use crate::{Device, eventually, store};

const TENANTS: [&str; 6] = ["north", "south", "0", "1", "2", "3"];

/// A line from a writer.
#[derive(Clone, Debug)]
struct Append {
    id: String,
    outcome: String,
    began: u64,
    ended: u64,
    places: Vec<(String, usize)>,
}

impl Append {
    fn parse(line: &str) -> Self {
        let words = Vec::from_iter(line.split_whitespace());
        let place = |word: &&str| word.split_once('=').map(|(a, b)| (a.into(), b.parse().unwrap()));
        let (began, ended) = (words[2].parse().unwrap(), words[3].parse().unwrap());
        let places = words[4..].iter().filter_map(place).collect();
        Self { id: words[0].into(), outcome: words[1].into(), began, ended, places }
    }
}

/// Each log lists the ids of its entries.
fn check(appends: &[Append], logs: &BTreeMap<&str, Vec<String>>) -> Result<(), String> {
    let by_id = BTreeMap::from_iter(appends.iter().map(|append| (&append.id, append)));
    for append in appends {
        if let Some(lost) =
            append.places.iter().find(|(log, at)| logs[&**log].get(at - 1) != Some(&append.id))
        {
            return Err(format!("{} is not at {lost:?}", append.id));
        }
    }
    for (tenant, log) in logs {
        if BTreeSet::from_iter(log).len() < log.len() {
            return Err(format!("an entry of {tenant} is there twice"));
        }
        let mut latest_start = 0;
        for entry in log.iter().map(|id| by_id[id]) {
            if !["Ok", "OutcomeUnknown"].contains(&&*entry.outcome) {
                return Err(format!("{entry:?} failed, but is there"));
            }
            if entry.outcome == "Ok" && entry.ended < latest_start {
                return Err(format!("{entry:?} follows one that began after it had ended"));
            }
            latest_start = latest_start.max(entry.began);
        }
    }
    // Logs that share entries must agree on one order: some entry is always first in all of its logs.
    let mut rest = Vec::from_iter(logs.values().map(|log| &log[..]));
    while let Some(first) = rest
        .iter()
        .filter_map(|log| log.first())
        .find(|id| rest.iter().all(|log| log.first() == Some(id) || !log.contains(id)))
    {
        rest.iter_mut().filter(|log| log.first() == Some(first)).for_each(|log| *log = &log[1..]);
    }
    rest.iter()
        .all(|log| log.is_empty())
        .then_some(())
        .ok_or("the logs have no common order".into())
}

fn start(url: &str, number: usize, lines: mpsc::Sender<Append>) -> Child {
    let mut writer = Command::new(env!("CARGO_BIN_EXE_lodger-test-writer"));
    writer.args([url, &number.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut writer = writer.spawn().unwrap();
    let output = BufReader::new(writer.stdout.take().unwrap());
    thread::spawn(move || {
        output.lines().try_for_each(|line| lines.send(Append::parse(&line.unwrap())))
    });
    writer
}

#[test]
fn nothing_acknowledged_is_lost_or_doubled_and_devices_converge() {
    let primary = Postgres::start("");
    let standby = primary.start_standby();
    let url = Postgres::url_of(&[standby.port(), primary.port()]);
    let db = Database::open(&url).unwrap();
    let mut devices = TENANTS.map(|tenant| (store(&db, tenant), Device::default()));
    let ((sender, lines), mut appends) = (mpsc::channel(), Vec::<Append>::new());
    let writers = Vec::from_iter((0..4).map(|number| start(&url, number, sender.clone())));
    drop(sender);

    let mut let_all_write = || {
        appends.extend(lines.try_iter());
        let first = appends.len();
        eventually(|| {
            for (store, device) in &mut devices {
                device
                    .catch_up(store)
                    .unwrap_or_else(|it| assert_eq!(it.kind(), ErrorKind::Unavailable, "{it}"));
            }
            appends.extend(lines.try_iter());
            let done = || appends[first..].iter().filter(|it| it.outcome == "Ok");
            ["0.", "1.", "2.", "3."]
                .iter()
                .all(|name| done().filter(|it| it.id.starts_with(name)).count() >= 40)
        });
    };
    let_all_write();
    primary.crash();
    primary.resume();
    let_all_write();
    primary.crash();
    standby.promote();
    let_all_write();
    for mut writer in writers {
        assert!(writer.wait().unwrap().success());
    }
    appends.extend(lines);

    let mut logs = BTreeMap::new();
    for (tenant, (store, device)) in TENANTS.into_iter().zip(&mut devices) {
        assert_eq!(store.verify().unwrap(), []);
        device.check_converges(store);
        let seasons = store.query(Season::query()).unwrap().items;
        assert_eq!(seasons[0].motto, (seasons.len() - 1).to_string());
        logs.insert(tenant, Vec::from_iter(seasons[1..].iter().map(|season| season.motto.clone())));
    }
    assert_eq!(check(&appends, &logs), Ok(()));
    assert!(
        appends.iter().all(|append| append.outcome == "Ok"),
        "an outage this short is waited out"
    );

    // The checker must be able to fail.
    let mut doubled = logs.clone();
    doubled.get_mut("north").unwrap().push(logs["north"][0].clone());
    logs.get_mut("south").unwrap().pop();
    assert!(check(&appends, &doubled).is_err() && check(&appends, &logs).is_err());
}
