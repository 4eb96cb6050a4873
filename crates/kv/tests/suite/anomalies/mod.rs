//! Isolation, shown by scripts that interleave transactions.
//!
//! A line is `<transaction> <command>`, followed by ` -> ` and what the command must give, if it
//! gives anything. A transaction begins on the first line that names it, and the one named `now` is
//! committed at the end of each line. `peek` and `peek-scan` are snapshot reads.

use std::collections::HashMap;
use std::ops::Range;

use lodger_kv::{Atomic, Bytes, Reader, Result, Transaction};

use super::{Fixture, integer};

macro_rules! scripts {
    ($($name:ident,)*) => {$(
        #[test]
        fn $name() {
            play(include_str!(concat!(stringify!($name), ".txt")));
        }
    )*};
}

scripts! {
    no_dirty_read,
    no_dirty_write,
    no_lost_update,
    no_read_skew,
    no_write_skew,
    no_read_only_anomaly,
    no_phantom,
    no_phantom_in_an_empty_range,
    no_phantom_in_a_partly_read_range,
    range_clears_are_writes,
    manual_ranges_conflict,
    blind_and_atomic_writes_never_conflict,
    neighbours_never_conflict,
    snapshot_reads_never_conflict,
    unread_rows_never_conflict,
}

fn play(script: &str) {
    let db = Fixture::new();
    let mut open = HashMap::new();
    for (number, line) in (1..).zip(script.lines()) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (command, expected) = line.split_once(" -> ").unwrap_or((line, ""));
        let words: Vec<&str> = command.split_whitespace().collect();
        let mut tx = open.remove(words[0]).unwrap_or_else(|| db.begin().unwrap());
        let got = if words[1] == "commit" {
            tx.commit().map_or_else(|error| format!("{:?}", error.kind()), |_| "ok".into())
        } else {
            let got = perform(&mut tx, &words[1..]).unwrap();
            match words[0] {
                "now" => drop(tx.commit().unwrap()),
                name => drop(open.insert(name, tx)),
            }
            got
        };
        assert_eq!(got, expected, "line {number}: {line}");
    }
}

fn perform(tx: &mut Transaction, words: &[&str]) -> Result<String> {
    match *words {
        ["get", key] => return get(tx.reader(), key),
        ["peek", key] => return get(tx.snapshot(), key),
        ["scan", keys, ref how @ ..] => return scan(tx.reader(), keys, how),
        ["peek-scan", keys, ref how @ ..] => return scan(tx.snapshot(), keys, how),
        ["begin"] => {}
        ["set", ref rows @ ..] => {
            for (key, value) in rows.iter().map(|row| row.split_once('=').unwrap()) {
                tx.set(key, value.parse::<i64>().unwrap().to_le_bytes())?;
            }
        }
        ["add", key, amount] => tx.atomic(key, Atomic::Add(amount.parse().unwrap()))?,
        ["clear", keys] if keys.contains("..") => tx.clear_range(range(keys))?,
        ["clear", key] => tx.clear(key)?,
        ["mark-read", keys] => tx.add_read_conflict(range(keys)),
        ["mark-written", keys] => tx.add_write_conflict(range(keys)),
        _ => panic!("unknown command {words:?}"),
    }
    Ok(String::new())
}

fn get(reader: Reader<'_>, key: &str) -> Result<String> {
    Ok(reader.get(key)?.map_or("none".into(), |value| integer(Some(value)).to_string()))
}

fn scan(reader: Reader<'_>, keys: &str, how: &[&str]) -> Result<String> {
    let (scan, how) = match how {
        ["reverse", rest @ ..] => (reader.range(range(keys)).reverse(), rest),
        _ => (reader.range(range(keys)), how),
    };
    let rows: Vec<(Bytes, Bytes)> = match how {
        [] => scan.collect::<Result<_>>()?,
        ["take", rows] => scan.take(rows.parse().unwrap()).collect::<Result<_>>()?,
        ["limit", rows] => scan.limit(rows.parse().unwrap()).collect::<Result<_>>()?,
        _ => panic!("unknown scan {how:?}"),
    };
    let show =
        |(key, value): (Bytes, _)| format!("{}={}", key.escape_ascii(), integer(Some(value)));
    let rows: Vec<String> = rows.into_iter().map(show).collect();
    Ok(if rows.is_empty() { "none".into() } else { rows.join(" ") })
}

fn range(keys: &str) -> Range<&str> {
    let (start, end) = keys.split_once("..").unwrap();
    start..end
}
