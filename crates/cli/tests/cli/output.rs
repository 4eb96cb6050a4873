//! What scripts and terminals receive: streams, exit codes and escapes.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::desk::{Desk, ids, numbered};

#[test]
fn a_pipe_gets_only_rows_and_the_continuation_goes_to_standard_error() {
    let desk = Desk::with(numbered(60));
    assert_eq!(desk.piped("query db t Item").lines().count(), 60);

    let output = desk.command("query db t Item --limit 58", &[]).output().unwrap();
    let (rows, remark) =
        (str::from_utf8(&output.stdout).unwrap(), str::from_utf8(&output.stderr).unwrap());
    let rows: Value = rows.lines().map(|line| line.parse::<Value>().unwrap()).collect();
    assert_eq!(ids(&rows), Vec::from_iter(0..58));
    let next = remark.split_whitespace().last().unwrap();
    assert_eq!(ids(&desk.json("query db t Item --after", &[next])["records"]), [58, 59]);
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let desk = Desk::with((0..40).map(|id| json!({"id": id, "blob": "A".repeat(100_000)})));
    for words in ["export db t Item", "query db t Item", "changes db t"] {
        let mut command = desk.command(words, &[]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]), "{words}");
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_an_import_quietly_with_whole_batches_saved() {
    use std::io::Write;
    use std::os::unix::process::ExitStatusExt;

    let desk = Desk::with(numbered(1));
    let mut command = desk.command("import db t Item -", &[]);
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // More than a pipe holds, so that most has been read. The input stays open.
    let mut input = child.stdin.take().unwrap();
    input.write_all(crate::desk::lines(numbered(9500)).as_bytes()).unwrap();
    let interrupt = format!("kill -INT {}", child.id());
    assert!(std::process::Command::new("sh").args(["-c", &interrupt]).status().unwrap().success());
    // A shell starts background jobs with that signal ignored, and then the import ends by itself.
    drop(input);
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.stderr, b"");
    let saved = desk.stored();
    assert!(saved.iter().copied().eq(0..saved.len() as i64));
    assert_eq!(saved.len() % 1000, if output.status.signal() == Some(2) { 0 } else { 500 });
    assert_eq!(desk.json("verify db", &[])["problems"], json!([]));
}

#[test]
fn wrong_usage_exits_with_2() {
    let desk = Desk::new();
    for words in [
        "",
        "frobnicate",
        "get db t Item",
        "get db t Item 1 --bogus",
        "get db 100% Item 1",
        "query db t Item --limit many",
        "rank db t largest",
        "rank db t largest --of 1 --at 1",
        "rank db t largest --of 1 --limit 1",
        "aggregate db t total --limit 1",
        "aggregate db t total --groups --group x",
    ] {
        let refusal = desk.refusal(words, &[]);
        assert_eq!((refusal.code, &*refusal.kind), (2, "InvalidArgument"), "{words}");
        assert_eq!(desk.command(words, &[]).output().unwrap().status.code(), Some(2), "{words}");
    }
}

#[test]
fn control_codes_are_escaped_in_records_and_errors() {
    const CODES: [char; 4] = ['\u{1b}', '\u{7f}', '\u{9b}', '\u{202e}'];
    let text = String::from_iter(CODES);
    let desk = Desk::with([json!({"id": 1, "name": text})]);
    assert_eq!(desk.json("get db t Item 1", &[])["record"]["name"], text);

    desk.write("in", json!({&text: 1}).to_string());
    for words in ["get db t Item 1", "import db t Item in", &format!("tenants {text}"), &text] {
        for flags in [&[][..], &["--json"]] {
            let output = desk.command(words, flags).output().unwrap();
            let shown = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert!(!shown.is_empty() && !shown.contains(CODES), "{shown:?}");
        }
    }
}

#[test]
fn help_and_completions_know_the_options() {
    let desk = Desk::new();
    for words in ["query --help", "completions bash", "completions zsh", "completions fish"] {
        assert!(desk.piped(words).contains("order-by"), "{words}");
    }
}
