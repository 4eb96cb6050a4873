//! Counters for a transaction and for the database.

use lodger_kv::Usage;

use super::Fixture;

fn reads(usage: Usage) -> [u64; 3] {
    [usage.requests, usage.keys_read, usage.bytes_read]
}

#[test]
fn a_transaction_counts_its_requests_but_not_reads_of_its_own_writes() {
    let db = Fixture::new();
    for key in ["a", "b", "c"] {
        db.put(key, "123");
    }
    let mut tx = db.begin().unwrap();
    tx.set("own", "1").unwrap();
    tx.get_many(&["a", "own", "b", "x"]).unwrap();
    assert_eq!(reads(tx.usage()), [1, 3, 9]);
    assert_eq!(tx.range("a".."d").limit(2).count(), 2);
    assert_eq!(reads(tx.usage()), [2, 5, 17]);
    assert_eq!([tx.usage().keys_written, tx.usage().bytes_written], [1, 4]);
}

#[test]
fn the_database_counts_all_reads_but_only_committed_writes() {
    let db = Fixture::new();
    let mut loser = db.begin().unwrap();
    loser.get("a").unwrap();
    loser.set("b", "lost").unwrap();
    db.put("a", "12");
    loser.commit().unwrap_err();

    let stats = db.stats();
    assert_eq!([stats.commits, stats.conflicts, stats.groups, stats.largest_group], [1; 4]);
    assert_eq!(reads(stats.usage), [1; 3]);
    assert_eq!([stats.usage.keys_written, stats.usage.bytes_written], [1, 3]);
}
