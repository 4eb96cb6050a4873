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

#[test]
fn an_emoji_is_a_word_in_any_tone_or_presentation() {
    for analyzer in [Analyzer::default(), named("english").with_stop_words().unwrap()] {
        check(
            &analyzer,
            "🔥call the plumber",
            &["🔥", "\"🔥 call\"", "🔥*"],
            &["call -🔥", "\"call 🔥\"", "🔥🎉"],
        );
        check(&analyzer, "call the bank", &["call -🔥"], &["🔥", "🔥call"]);
        check(
            &analyzer,
            "👍🏽 ❤\u{fe0f} 👩🏿\u{200d}💻",
            &["👍", "👍🏻", "❤", "❤\u{fe0e}", "👩\u{200d}💻"],
            &["👩", "💻", "👎"],
        );
        check(&analyzer, "🇩🇪🇸🇪 #\u{fe0f}\u{20e3}", &["🇩🇪", "🇸🇪", "#\u{20e3}"], &["🇪🇸"]);
        check(&analyzer, "東🔥京", &["東🔥", "🔥京", "東🔥京"], &["東京"]);
    }
}

#[test]
fn invisible_characters_hide_no_word() {
    for c in [
        '\u{ad}', '\u{200b}', '\u{200c}', '\u{200d}', '\u{200e}', '\u{2060}', '\u{2066}',
        '\u{feff}', '\u{34f}', '\u{180e}',
    ] {
        let found = ["Krankenversicherung", &format!("kran{c}kenversicherung"), "東京"];
        check(
            &Analyzer::default(),
            &format!("{c}Kranken{c}versicherung{c} 東{c}京"),
            &found,
            &["krank"],
        );
    }
}

#[test]
fn the_parts_around_a_gap_without_width_are_words_too() {
    check(
        &Analyzer::default(),
        "hello\u{200b}world کتاب\u{200c}ها",
        &["hello world", "کتاب ها", "کتابها"],
        &[],
    );
}

#[test]
fn letters_and_digits_are_found_as_other_keyboards_have_them() {
    let plain = Analyzer::default();
    let found = ["lodz", "smorrebrod", "da nang", "oeuf", "thor", "aeble", "hamrun", "ŁÓDŹ"];
    check(&plain, "Łódź smørrebrød Đà Nẵng œuf Þór Æble Ħamrun", &found, &[]);
    check(
        &named("turkish"),
        "Isparta ılık KIZLAR İzmir",
        &["ısparta", "Ilık", "kız", "izmir", "IZMIR", "isparta"],
        &[],
    );
    check(
        &plain,
        "\u{643}\u{64a}\u{641} ۱۴۰۳ ٧ २० ๒๕",
        &["\u{6a9}\u{6cc}\u{641}", "1403", "١٤٠٣", "7", "20", "25"],
        &["14"],
    );
    for text in ["мʼята", "м'ята", "м’ята"] {
        check(&plain, text, &["мʼята", "м'ята", "м’ята"], &[]);
    }
}

#[test]
fn a_sign_makes_another_word() {
    for analyzer in [Analyzer::default(), named("english")] {
        check(
            &analyzer,
            "C++ templates",
            &["C++", "c", "\"c templates\"", "\"c++ templates\"", "c+*"],
            &["C#", "c+"],
        );
        check(&analyzer, "C♯ async, issue #12", &["C#", "c", "issue#12"], &["C++"]);
        check(&analyzer, "vitamin C", &["c"], &["C++", "C#"]);
    }
}

#[test]
fn a_prefix_may_end_inside_a_korean_syllable() {
    check(
        &Analyzer::default(),
        "선물 목록",
        &["ㅅ*", "서*", "선ㅁ*", "선무*", "선물*"],
        &["선무", "선마*"],
    );
    check(&Analyzer::default(), "가방 과일 달걀", &["갑*", "고*", "광*", "닭*"], &["갑", "간*"]);
}

#[test]
fn a_prefix_finds_all_that_its_word_does() {
    check(
        &named("english"),
        "Meeting notes",
        &["meetings*", "\"meeting no*", "\"meetings note\"*"],
        &["\"meeting no", "meetingsx*"],
    );
}
