//! What each analyzer finds.

use lodger_search::{Analyzer, ErrorKind, Query, Token};

use crate::shelf::{BODY, NONE, Shelf, config};

#[track_caller]
fn check(analyzer: &Analyzer, text: &str, found: &[&str], missed: &[&str]) {
    let config = config(analyzer.clone());
    let document = config.analyze([(BODY, text)]).unwrap();
    for (queries, expected) in [(found, true), (missed, false)] {
        for query in queries {
            let matches = config.matches(&Query::parse(query), &document).unwrap();
            assert_eq!(matches, expected, "{query:?} in {text:?}");
        }
    }
}

fn named(name: &str) -> Analyzer {
    Analyzer::named(name).unwrap()
}

#[test]
fn case_accents_and_compatibility_forms_are_folded() {
    let plain = Analyzer::default();
    check(&plain, "Caf\u{e9}", &["cafe", "CAFE\u{301}", "caf\u{e9}*"], &["caf", "cafes"]);
    check(&plain, "Cafe\u{301} noir", &["cafe", "\"caf\u{c9} noir\""], &["e"]);
    check(&plain, "Straße", &["STRASSE", "straße", "STRAẞE", "stras*"], &["strase"]);
    check(&plain, "ﬁnal ＡＢＣ１ x²", &["final", "abc1", "x2"], &[]);
    check(&plain, "İstanbul Tiếng Việt", &["istanbul", "\"tieng viet\""], &[]);
    check(&plain, "e-mail don't snake_case", &["mail", "e-mail", "don", "case"], &["email"]);
    check(&plain, "I ❤\u{fe0f} tea", &["\"i tea\""], &[]);
}

#[test]
fn scripts_with_spaces_are_found_by_whole_words() {
    let plain = Analyzer::default();
    check(&plain, "Новая ЁЛКА, мой за\u{301}мок", &["новая", "елка", "замок", "нов*"], &["мои"]);
    check(&plain, "Η οδός Αθηνάς", &["ΟΔΟΣ", "οδος", "αθην*"], &["οδο"]);
    check(&plain, "كَتَبَ أحمد الدرس", &["كتب", "احمد", "الـدرس"], &["درس"]);
    check(&plain, "हिन्दी किताब", &["हिन्दी", "किताब", "किता*"], &["कताब", "क", "दी"]);
}

#[test]
fn every_substring_of_a_run_without_spaces_is_found() {
    for run in ["我爱北京天安门", "東京タワーへ行きます", "한국어를배웁니다", "ฉันกินข้าวและน้ำ"]
    {
        let chars: Vec<char> = run.chars().collect();
        let windows = (1..=chars.len()).flat_map(|length| chars.windows(length));
        let substrings: Vec<String> = windows.map(String::from_iter).collect();
        let substrings: Vec<&str> = substrings.iter().map(String::as_str).collect();
        let backwards = String::from_iter([chars[3], chars[2]]);
        check(&Analyzer::default(), &format!("abc{run}123"), &substrings, &[&backwards]);
    }
}

#[test]
fn composed_and_decomposed_syllables_are_the_same() {
    let plain = Analyzer::default();
    check(&plain, "か\u{3099}っこう ｶﾞｲﾄﾞ", &["がっこう", "ガイド"], &["かっこう", "カイト"]);
    check(&plain, "\u{1112}\u{1161}\u{11ab}국", &["한국", "한"], &["하"]);
}

#[test]
fn a_word_is_not_made_of_two_runs() {
    check(&Analyzer::default(), "東京。都市", &["東京", "都市", "\"東京 都市\""], &["京都"]);
}

#[test]
fn stemming_finds_other_forms_of_a_word() {
    check(&named("english"), "Running résumés", &["runs", "resume", "\"run resumed\""], &["rung"]);
    check(&named("german"), "Die Häuser", &["haus", "HAUSES"], &["hase"]);
    check(&named("french"), "Les chevaux aimées", &["cheval", "aimer", "aimees"], &["cheveu"]);
    check(&named("russian"), "красивые книги", &["\"красивая книга\""], &["кино"]);
}

#[test]
fn every_prefix_of_a_stemmed_word_finds_it() {
    for (language, word) in [("english", "organizations"), ("spanish", "hablándole")] {
        let ends = word.char_indices().map(|(at, c)| at + c.len_utf8());
        ends.for_each(|end| check(&named(language), word, &[&format!("{}*", &word[..end])], &[]));
    }
}

#[test]
fn stop_words_keep_their_place_in_a_phrase() {
    let english = named("english").with_stop_words().unwrap();
    let found =
        ["\"state of the art\"", "\"state in an art\"", "the art", "the*", "NEAR(state art, 2)"];
    let missed = ["\"state art\"", "\"state of art\"", "of", "NEAR(state art, 1)"];
    check(&english, "The state of the art theory", &found, &missed);
}

#[test]
fn the_schema_accepts_the_analyzers_that_exist() {
    let error = Analyzer::named("klingon").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnknownAnalyzer);
    let names = lodger_schema::ANALYZERS.map(|(name, _)| name).join(", ");
    assert!(error.to_string().ends_with(&format!("one of {names}")), "{error}");
    for (name, has_stop_words) in lodger_schema::ANALYZERS {
        assert_eq!(named(name).with_stop_words().is_ok(), has_stop_words, "{name}");
    }
}

fn tags(version: u32, spell: fn(&str) -> String) -> Analyzer {
    Analyzer::custom("app.tags", version, move |text| {
        let token = |(position, tag)| Token::new(spell(tag), position, 0..text.len());
        (0..).zip(text.split(',')).map(token).collect()
    })
}

#[test]
fn a_custom_analyzer_reads_documents_and_queries() {
    check(&tags(1, str::to_lowercase), "C++,C#", &["c++", "C#", "c++,c#", "c+*"], &["c", "c#,c++"]);
}

#[test]
fn a_changed_analyzer_is_an_error_until_the_index_is_rebuilt() {
    let changes = [
        (Analyzer::default(), named("english")),
        (named("english"), named("english").with_stop_words().unwrap()),
        (tags(1, str::to_lowercase), tags(2, str::to_lowercase)),
        (tags(1, str::to_lowercase), tags(1, str::to_uppercase)),
    ];
    for ((before, after), count) in changes.into_iter().zip([1, 100, 100, 1]) {
        let mut shelf = Shelf::new(before);
        shelf.fill(0..count, |_| "words".into());
        shelf.config = config(after);
        shelf.save("new", "words");
        let error = shelf.try_find(&Query::word("words")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AnalyzerChanged);

        shelf.db.transact(|tx| tx.clear_range(&crate::shelf::subspace())).unwrap();
        assert_eq!(shelf.find("words"), NONE);
        shelf.save("new", "words");
        assert_eq!(shelf.find("words"), ["new"]);
    }
}
