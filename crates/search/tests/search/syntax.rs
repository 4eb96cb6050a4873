//! What text from a search box means.

use std::collections::HashMap;

use fastrand::Rng;
use lodger_search::{Analyzer, Phrase, Query};

use crate::shelf::{BODY, NONE, Shelf, TITLE, config};

#[test]
fn text_parses_as_its_canonical_form() {
    for (typed, canonical) in [
        ("a b OR c", r#"("a" "b") OR "c""#),
        ("a AND (b OR c) NOT d", r#""a" ("b" OR "c") -"d""#),
        ("pre* \"a b\"* -x*", r#""pre"* "a b"* -"x"*"#),
        ("title:(a OR b) -body:c", r#"title:("a" OR "b") -body:"c""#),
        ("NEAR(a \"b c\" d*, 2) ONEAR(a, b)", r#"NEAR("a" "b c" "d"*, 2) ONEAR("a" "b", 10)"#),
        ("“curly quotes”", r#""curly quotes""#),
        ("(a OR \"b c", r#""a" OR "b c""#),
        ("a) b", r#""a" "b""#),
        ("Portland OR", r#""Portland" "OR""#),
        ("OR or near(x)", r#""OR" "or" "near" "x""#),
        ("--force a - b e-mail", r#""--force" "a" "-" "b" "e-mail""#),
        ("std::vec https://x.org 12:30", r#""std::vec" "https://x.org" "12:30""#),
        (" * () ", ""),
    ] {
        assert_eq!(Query::parse(typed).to_string(), canonical);
    }
}

#[test]
fn builders_say_what_the_syntax_says() {
    for (built, typed) in [
        (Query::all_words("a OR b"), "a \"OR\" b"),
        (Query::any_word("a -b"), "a OR \"-b\""),
        (Query::word("a").and(Query::word("b")).and(!Query::word("c")), "a b -c"),
        (Query::prefix("a b").or(Query::phrase("c d")).in_field("f"), "f:(\"a b\"* OR \"c d\")"),
        (Query::near(["a", "b"], 3), "NEAR(a b, 3)"),
        (Query::near_in_order(["a".into(), Phrase::prefix("b")], 0), "ONEAR(a b*, 0)"),
    ] {
        assert_eq!(built, Query::parse(typed));
    }
}

#[test]
fn parts_without_words_are_ignored_and_unknown_fields_are_words() {
    let shelf = Shelf::new(Analyzer::default());
    shelf.save("reply", "Re: invoice");
    shelf.save("first", "invoice");
    assert_eq!(shelf.find("invoice & -!"), ["first", "reply"]);
    assert_eq!(shelf.find("re:invoice"), ["reply"]);
    assert_eq!(shelf.find("-re"), ["first"]);
    assert_eq!(shelf.find("?!"), NONE);
    assert_eq!(shelf.find(""), NONE);
}

#[test]
fn no_match_spans_two_texts() {
    let config = config(Analyzer::default());
    let document = config.analyze([(TITLE, "a"), (BODY, "b"), (BODY, "c"), (TITLE, "d")]).unwrap();
    let matches = |query| config.matches(&Query::parse(query), &document).unwrap();
    assert!(matches("a b c title:d"));
    assert!(!matches("\"a b\" OR \"b c\" OR \"a d\" OR NEAR(b c, 1000) OR ONEAR(a b, 1000)"));
}

#[test]
fn any_text_is_a_query_whose_canonical_form_is_its_own() {
    let pieces: Vec<&str> =
        "a|b|é|東|\u{301}|ำ|\0|1|99999999999| | | |\t|\"|“|”|(|)|*|-|:|,|.|/|'|\\\
        |OR|AND|NOT|NEAR(|ONEAR(|title:|x:| OR |, 2)"
            .split('|')
            .collect();
    let config = config(Analyzer::named("english").unwrap().with_stop_words().unwrap());
    let (mut rng, mut seen) = (Rng::with_seed(1), HashMap::new());
    for round in 0..30_000 {
        let piece = |_| match rng.u8(..40) {
            0 => rng.char(..).to_string(),
            _ => pieces[rng.usize(..pieces.len())].to_owned(),
        };
        let text: String = (0..round % 24).map(piece).collect();
        let query = Query::parse(&text);
        assert_eq!(Query::parse(&query.to_string()), query, "{text:?}");
        assert_eq!(*seen.entry(query.to_string()).or_insert(query.clone()), query, "{text:?}");
        match config.snippet(&query, [(TITLE, &*text)], 9) {
            Ok(snippet) => assert_eq!(snippet.text, text[snippet.range]),
            Err(error) => assert!(error.to_string().contains("between near phrases"), "{error}"),
        }
    }
    assert!(seen.len() > 20_000);
}
