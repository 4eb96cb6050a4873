//! Queries that are unfinished or mistyped.

use fastrand::Rng;
use lodger_search::{Analyzer, Query};
use quickcheck::{Gen, QuickCheck};

use crate::shelf::{BODY, Shelf, config};

const WORDS: &str = "The state of a meeting meetings running happily NOT OR AND don't e-mail C++ C# a+b 3.14 -5 🔥 👩🏽\u{200d}💻 🇸🇪 \
    Łódź Straße Häuser der und Kranken\u{ad}kasse ILIK İzmir мʼята книгами ΟΔΟΣ الكتب ۱۴۰۳ किताबें 東京タワー 선물 น้ำ (draft)";

fn finds(analyzer: &Analyzer, text: &str, query: &Query) -> bool {
    let config = config(analyzer.clone());
    config.matches(query, &config.analyze([(BODY, text)]).unwrap()).unwrap()
}

#[test]
fn a_document_stays_a_hit_while_its_own_words_are_typed() {
    fn property(seed: u64) {
        let mut rng = Rng::with_seed(seed);
        let name =
            rng.choice(["default", "english", "german", "turkish", "russian", "arabic"]).unwrap();
        let analyzer = Analyzer::named(name).unwrap();
        let config = config(
            analyzer.clone().with_stop_words().ok().filter(|_| rng.bool()).unwrap_or(analyzer),
        );
        let long = "z".repeat(140);
        let all = Vec::from_iter(WORDS.split_whitespace().chain([&*long]));
        let words = Vec::from_iter((0..6).map(|_| *rng.choice(&all).unwrap()));
        let document = config.analyze([(BODY, &*words.join(" "))]).unwrap();
        let text = words[rng.usize(..4)..].join(" ");
        let quote = rng.choice(["", "\""]).unwrap();
        for end in text
            .char_indices()
            .map(|(at, c)| at + c.len_utf8())
            .filter(|&end| !matches!(&text[..end], "(" | "-"))
        {
            let query = Query::as_typed(&format!("{quote}{}", &text[..end]));
            for query in [query.clone(), query.with_typos()] {
                assert!(config.matches(&query, &document).unwrap(), "{name}: {query} in {words:?}");
            }
        }
    }
    QuickCheck::new()
        .rng(Gen::from_size_and_seed(1 << 20, 1))
        .tests(600)
        .quickcheck(property as fn(u64));
}

#[test]
fn only_the_last_word_may_go_on() {
    let typed = |query| finds(&Analyzer::default(), "annual plan draft", &Query::as_typed(query));
    assert_eq!(
        ["annual pl", "\"annual pl", "body:pl", "plan -dr", "x OR pl"].map(typed),
        [true; 5]
    );
    assert_eq!(
        ["ann plan", "annual pl ", "\"annual pl\"", "\"plan ann", "plan -draft", ""].map(typed),
        [false; 6]
    );
}

/// The fewest edits, by trying them all.
fn distance(a: &[char], b: &[char]) -> usize {
    match (a, b) {
        ([], rest) | (rest, []) => rest.len(),
        ([x, a @ ..], [y, b @ ..]) if x == y => distance(a, b),
        _ if a.len().abs_diff(b.len()) > 2 => 3,
        _ => {
            let swapped = (a.len() > 1 && b.len() > 1 && (a[0], a[1]) == (b[1], b[0]))
                .then(|| distance(&a[2..], &b[2..]));
            let others = [distance(&a[1..], b), distance(a, &b[1..]), distance(&a[1..], &b[1..])];
            1 + others.into_iter().chain(swapped).min().unwrap()
        }
    }
}

#[test]
fn typos_find_the_words_within_their_edits_and_the_closest_first() {
    let mut rng = Rng::with_seed(1);
    let mut word = || {
        Vec::from_iter(
            (0..rng.usize(3..12)).map(|_| rng.choice(['a', 'a', 'a', 'b', 'b', 'ж']).unwrap()),
        )
    };
    let words = Vec::from_iter((0..420).map(|_| word()));
    let text = |number: u32| {
        String::from_iter(&words[number as usize]) + &" x".repeat(number as usize % 7)
    };
    let shelf = Shelf::new(Analyzer::default());
    shelf.fill(0..400, text);
    (400..420).for_each(|number| shelf.save(&format!("{number:05}"), &text(number)));
    let mut seen = [0; 3];
    for round in 0..60 {
        let (typed, is_prefix) = (word(), round % 3 == 0);
        let edits = |word: &Vec<char>| {
            (if is_prefix { 0 } else { word.len() }..=word.len())
                .map(|end| distance(&typed, &word[..end]))
                .min()
                .unwrap()
        };
        let allowed = usize::from(typed.len() >= 5) + usize::from(typed.len() >= 9);
        let text = String::from_iter(&typed);
        let query = if is_prefix { Query::prefix(text) } else { Query::word(text) }.with_typos();
        let mut found = Vec::from_iter(
            shelf.try_find(&query).unwrap().iter().map(|key| key.parse::<usize>().unwrap()),
        );
        assert!(found.is_sorted_by_key(|&at| edits(&words[at])), "{query}");
        found.iter().for_each(|&at| seen[edits(&words[at])] += 1);
        found.sort();
        assert_eq!(
            found,
            Vec::from_iter((0..420).filter(|&at| edits(&words[at]) <= allowed)),
            "{query}"
        );
    }
    assert!(seen.iter().all(|&count| count > 20), "{seen:?}");
}

#[test]
fn typos_work_in_phrases_and_with_stems_but_not_in_numbers_or_exclusions() {
    let english = Analyzer::named("english").unwrap();
    let sloppy = |query| {
        finds(
            &english,
            "Running the quarterly budget invoice2024",
            &Query::parse(query).with_typos(),
        )
    };
    assert_eq!(
        ["runnnig", "\"qaurterli bugdet\"", "budget -runnong", "budgets", "bugde*"].map(sloppy),
        [true; 5]
    );
    assert_eq!(["invoice2025", "\"bugdet quarterly\"", "bgudte", "teh"].map(sloppy), [false; 4]);
}

#[test]
fn highlights_show_what_has_matched() {
    let config = config(Analyzer::default());
    let text = "🔥🎉🔥 Call the plumber about C++";
    let marked = |query: &str| {
        let highlights =
            config.highlights(&Query::as_typed(query).with_typos(), [(BODY, text)]).unwrap();
        Vec::from_iter(highlights.into_iter().map(|it| &text[it.range]))
    };
    assert_eq!(marked("plumbre cal"), ["Call", "plumber"]);
    assert_eq!(marked("🔥 c++"), ["🔥", "🔥", "C++"]);
    assert_eq!(marked("\"🎉 call"), ["🎉🔥 Call"]);
}

#[test]
fn stop_words_that_are_typed_keep_their_field_and_raise_no_score() {
    let english = Analyzer::named("english").unwrap().with_stop_words().unwrap();
    let typed = |query| finds(&english, "the plan", &Query::as_typed(query));
    assert_eq!(
        ["the OR a ", "body:the ", "title:the ", "a "].map(typed),
        [true, true, false, false]
    );
    let shelf = Shelf::new(english);
    shelf.save("close", "plans travel to");
    shelf.save("exact", "plant tea");
    for text in ["plant t", "\"plant t"] {
        assert_eq!(
            shelf.try_find(&Query::as_typed(text).with_typos()).unwrap(),
            ["exact", "close"]
        );
    }
}
