//! Two devices in the terminal see each other's edits. `web/test` does the same with a browser.
#![cfg(test)]

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// It ends when its input is closed.
fn start(role: &str, folder: &Path, argument: &str) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_notes-app"));
    command.arg(role).arg(folder).arg(argument);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

fn line_of(process: &mut Child, start: &str) -> String {
    let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line.starts_with(start)).unwrap()
}

#[test]
fn a_note_reaches_another_device_and_its_like_comes_back() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = start("server", &folder.path().join("server"), "127.0.0.1:0");
    let link = line_of(&mut server, "http");
    let [mut phone, mut laptop] =
        ["phone", "laptop"].map(|name| start("device", &folder.path().join(name), &link));

    writeln!(phone.stdin.as_ref().unwrap(), "add Milk").unwrap();
    assert_eq!(line_of(&mut laptop, "notes: M"), "notes: Milk (0)");
    writeln!(laptop.stdin.as_ref().unwrap(), "like Milk").unwrap();
    assert_eq!(line_of(&mut phone, "notes: Milk (1"), "notes: Milk (1)");
    assert!([phone, laptop, server].iter_mut().all(|process| process.wait().unwrap().success()));
}
