//! What operations read and write, by the transaction's own count.

use lodger_kv::Usage;
use lodger_search::{Analyzer, Order, Query};

use crate::shelf::Shelf;

fn top_ten(shelf: &Shelf, query: &str) -> Usage {
    let tx = shelf.db.begin().unwrap();
    let page = shelf.index().search(&tx, &Query::parse(query), Order::Relevance, None, 10).unwrap();
    assert!(!page.hits.is_empty());
    tx.usage()
}

#[test]
fn a_put_writes_one_key_and_reads_none() {
    let shelf = Shelf::new(Analyzer::default());
    shelf.fill(0..100, |_| "some words".into());
    let mut tx = shelf.db.begin().unwrap();
    let new = shelf.body("a b");
    shelf.index().put(&mut tx, b"00001", true, &new).unwrap();
    assert_eq!((tx.usage().requests, tx.usage().keys_written), (0, 1));
}

#[test]
fn three_notes_take_three_small_keys() {
    let shelf = Shelf::new(Analyzer::default());
    shelf.fill(0..3, |_| "buy milk and bread".into());
    let sizes: Vec<_> = shelf.rows().iter().map(|(key, value)| key.len() + value.len()).collect();
    assert_eq!(sizes, [68; 3]);
}

#[test]
fn a_rare_word_and_a_common_one_cost_about_the_rare_one() {
    let shelf = Shelf::uncached();
    let text = |number| "common ".repeat(10) + if number == 17_000 { "rare" } else { "" };
    shelf.fill(0..20_000, text);
    let rare = top_ten(&shelf, "rare");
    assert!(top_ten(&shelf, "common").bytes_read > 20 * rare.bytes_read);
    for query in ["common rare", "\"common rare\"", "NEAR(common rare)", "rare -(-common)"] {
        assert!(top_ten(&shelf, query).bytes_read < rare.bytes_read + 6000, "{query}");
    }
    assert!(shelf.rows().len() < 20_000 / 20);
}

#[test]
fn hits_from_all_over_a_segment_take_few_requests() {
    let shelf = Shelf::new(Analyzer::default());
    shelf.fill(0..1500, |number| if number % 150 == 0 { "spread" } else { "other" }.into());
    // The manifest, the log, the dictionary, lengths and keys.
    assert_eq!(top_ten(&shelf, "spread").requests, 5);
    // Then only the first two.
    assert_eq!(top_ten(&shelf, "spread").requests, 2);
}

#[test]
fn a_prefix_of_many_common_words_takes_few_requests() {
    let shelf = Shelf::uncached();
    shelf.fill(0..1500, |_| (0..20).map(|word| format!("w{word} ")).collect());
    assert_eq!(top_ten(&shelf, "w*").requests, top_ten(&shelf, "w7").requests);
}

#[test]
fn many_edits_take_as_many_requests_as_few() {
    let requests = |edits: usize| {
        let shelf = Shelf::uncached();
        shelf.fill(0..1500, |_| "old".into());
        let mut tx = shelf.db.begin().unwrap();
        let new = shelf.body("new");
        for number in (0..1500).step_by(1500 / edits) {
            // As a record's version does.
            tx.next_stamp().unwrap();
            shelf.index().put(&mut tx, format!("{number:05}").as_bytes(), true, &new).unwrap();
        }
        let writing = tx.usage().requests;
        tx.commit().unwrap();
        let searching = top_ten(&shelf, "new").requests;
        let mut tx = shelf.db.begin().unwrap();
        shelf.index().upkeep(&mut tx).unwrap();
        (writing, searching, tx.usage().requests)
    };
    assert_eq!(requests(300), requests(15));
}

#[test]
fn a_merge_takes_few_requests_for_each_input() {
    let shelf = Shelf::uncached();
    let text =
        |number| (0..10).map(|word| format!("w{} ", (number + word) % 100)).collect::<String>();
    shelf.fill(0..1500, text);
    shelf.fill(1500..3000, text);
    let mut tx = shelf.db.begin().unwrap();
    for number in 3000..4500 {
        shelf.put(&mut tx, &format!("{number:05}"), &text(number));
    }
    tx.commit().unwrap();
    let mut tx = shelf.db.begin().unwrap();
    shelf.index().upkeep(&mut tx).unwrap();
    let usage = tx.usage();
    assert!(usage.keys_read > 300 && usage.requests < 20, "{usage:?}");
}

#[test]
fn endless_edits_take_bounded_room_and_removals_give_it_back() {
    let shelf = Shelf::new(Analyzer::default());
    let size = || shelf.rows().iter().map(|(_, value)| value.len()).sum::<usize>();
    let text = |number, round| format!("note {number} in round{round}");
    shelf.fill(0..500, |number| text(number, 0));
    let first = size();
    for round in 1..=21 {
        for tenth in 0..10 {
            let mut tx = shelf.db.begin().unwrap();
            for number in (tenth..500).step_by(10) {
                let key = format!("{number:05}");
                let new = shelf.body(&text(number, round));
                match round {
                    21 => shelf.index().remove(&mut tx, key.as_bytes()).unwrap(),
                    _ => shelf.index().put(&mut tx, key.as_bytes(), true, &new).unwrap(),
                };
            }
            tx.commit().unwrap();
            shelf.settle();
            assert!(size() < 2 * first);
        }
    }
    assert_eq!(shelf.rows().len(), 1, "only the manifest is left");
}
