//! Extreme input gets the right answer or a refusal, and never a shortened result.

use lodger_search::{Analyzer, ErrorKind, Query, Result, limits};

use crate::shelf::{BODY, NONE, Shelf};

#[track_caller]
fn assert_refused<T>(result: Result<T>, cause: &str) {
    let error = result.err().expect("it should be refused");
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert!(error.to_string().contains(cause), "{error}");
}

#[test]
fn a_one_letter_prefix_finds_every_document() {
    let shelf = Shelf::new(Analyzer::default());
    shelf
        .fill(0..12_000, |number| format!("{}{number} x{number}", ["a", "b"][number as usize % 2]));
    assert_eq!(shelf.find("a*").len(), 6000);
    assert_eq!(shelf.find("\"a11998 x\"*"), ["11998"]);
}

#[test]
fn a_document_of_ten_megabytes_is_searched_to_its_end() {
    let shelf = Shelf::new(Analyzer::default());
    let mut text: String =
        (0..1_000_000).map(|number| format!("word{:05} ", number % 70_000)).collect();
    text.push_str("the very end");
    assert!(text.len() > 10_000_000);
    shelf.save("big", &text);
    for _ in ["in the log", "in a segment"] {
        assert_eq!(shelf.find("\"word19999 the very end\""), ["big"]);
        assert_eq!(shelf.find("\"word19998 the\""), NONE);
        shelf.settle();
    }
}

#[test]
fn a_word_of_a_hundred_kilobytes_is_told_from_its_neighbour() {
    for analyzer in ["default", "english"] {
        let shelf = Shelf::new(Analyzer::named(analyzer).unwrap());
        let word = "é".repeat(50_000);
        shelf.save("x", &format!("{word}x"));
        shelf.save("y", &format!("{word}y"));
        assert_eq!(shelf.find(&format!("{word}y")), ["y"]);
        assert_eq!(shelf.find(&word), NONE);
        assert_eq!(shelf.find(&format!("{}*", "e".repeat(limits::PREFIX_BYTES))), ["x", "y"]);
        assert_refused(shelf.try_find(&Query::prefix(word)), "bytes in a prefix");
    }
}

#[test]
fn deep_queries_are_refused_however_they_are_made() {
    let shelf = Shelf::new(Analyzer::default());
    shelf.save("note", "a");
    assert_eq!(shelf.find(&format!("{}a{}", "(".repeat(60), ")".repeat(10_000))), ["note"]);
    for opening in ["(", "-(", "NOT ", "title:", "(b OR (c "] {
        let query = Query::parse(&format!("a OR {}a", opening.repeat(10_000)));
        assert_refused(shelf.try_find(&query), "levels of nesting");
    }
    let built = (0..100_000).fold(Query::word("a"), |query, _| !query.or(Query::word("b")));
    assert_refused(shelf.try_find(&built), "levels of nesting");
}

#[test]
fn wide_queries_are_answered_up_to_the_limits() {
    let shelf = Shelf::new(Analyzer::default());
    shelf.save("note", "a");
    let words = |count| Query::parse(&("b OR ".repeat(count - 1) + "a"));
    assert_eq!(shelf.try_find(&words(limits::QUERY_WORDS)).unwrap(), ["note"]);
    assert_refused(shelf.try_find(&words(limits::QUERY_WORDS + 1)), "words in a query");
    assert_refused(shelf.try_find(&Query::parse(&"a* ".repeat(65))), "prefixes");
    assert_refused(shelf.try_find(&Query::near(["a"; 17], 1)), "phrases");
    assert_refused(shelf.try_find(&Query::near(["a", "b"], 1001)), "words between");
    assert_refused(shelf.try_find(&Query::parse(&"a".repeat(10 << 20))), "bytes in a query");
    assert_refused(shelf.try_find(&Query::word("a".repeat(1 << 20))), "bytes in a query");
}

#[test]
fn oversized_documents_are_refused_before_they_are_put() {
    let Shelf { config, .. } = Shelf::new(Analyzer::default());
    let half = " ".repeat(limits::DOCUMENT_BYTES / 2 + 1);
    assert_refused(config.analyze([(BODY, &*half); 2]), "bytes of text");
    assert_refused(config.analyze(std::iter::repeat((BODY, ""))), "texts in a document");
    assert_refused(config.analyze([(2, "a")]), "fields");
}

#[test]
fn the_longest_keys_can_be_folded_and_replaced() {
    let shelf = Shelf::new(Analyzer::default());
    let (index, document) = (shelf.index(), shelf.body("a"));
    // Zero bytes take twice the room in a tuple.
    let key = |last, length| [vec![0; length - 1], vec![last]].concat();
    let put = |key: Vec<u8>| shelf.db.try_transact(|tx| index.put(tx, &key, false, &document));
    for last in 0..100 {
        put(key(last, limits::KEY_BYTES)).unwrap();
    }
    shelf.settle();
    shelf.db.try_transact(|tx| index.remove(tx, &key(7, limits::KEY_BYTES))).unwrap();
    assert_eq!(shelf.find("a").len(), 99);
    assert_refused(put(key(0, limits::KEY_BYTES + 1)), "key");
}

#[test]
fn highlights_without_end_are_refused() {
    let Shelf { config, .. } = Shelf::new(Analyzer::default());
    let text = "a ".repeat(10_000);
    assert_refused(
        config.highlights(&Query::any_word(&text[..1000]), [(BODY, &*text)]),
        "highlights",
    );
}
