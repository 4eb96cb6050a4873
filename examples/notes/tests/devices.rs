//! Devices in the terminal see each other's edits. `web/test` does the same with a browser.
#![cfg(test)]

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

/// It ends when its input is closed.
struct App(Child, Lines<BufReader<ChildStdout>>);

impl App {
    fn start(role: &str, folder: &Path, name: &str, argument: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_notes-app"));
        command.current_dir(folder).args([role, name, argument]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, lines)
    }

    fn enter(&self, lines: &str) {
        writeln!(self.0.stdin.as_ref().unwrap(), "{lines}").unwrap();
    }

    fn line(&mut self, start: &str) -> String {
        self.1.by_ref().map(Result::unwrap).find(|line| line.starts_with(start)).unwrap()
    }
}

#[test]
fn a_note_reaches_another_device_and_with_its_file_another_user() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let mut server = App::start("server", folder, "server", "127.0.0.1:0");
    let [link, friends_link] = [server.line("http"), server.line("grace: ").split_off(7)];
    let [mut phone, mut laptop] =
        ["phone", "laptop"].map(|name| App::start("device", folder, name, &link));

    phone.enter("add Milk");
    assert_eq!(laptop.line("notes: M"), "notes: Milk (0)");
    laptop.enter("like Milk");
    assert_eq!(phone.line("notes: Milk (1"), "notes: Milk (1)");

    std::fs::write(folder.join("list.txt"), "two litres").unwrap();
    phone.enter("share family grace\nmove family Milk\nattach list.txt Milk");
    laptop.line("notes: Milk (1) +file");
    let mut friend = App::start("join", folder, "friend", &friends_link);
    friend.line("notes: Milk (1) +file");
    friend.enter("download copy.txt Milk\nbin Milk");
    assert_eq!(phone.line("notes: Milk (1) +file in"), "notes: Milk (1) +file in the bin");
    assert_eq!(std::fs::read(folder.join("copy.txt")).unwrap(), b"two litres");
    assert!([friend, phone, laptop, server].iter_mut().all(|app| app.0.wait().unwrap().success()));
}
