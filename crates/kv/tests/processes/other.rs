//! Another process with the folder open: this test program again, which obeys lines on its input.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use lodger_kv::tuple::pack;
use lodger_kv::{Atomic, Database, Durability};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

/// It is killed on drop.
pub(crate) struct Other {
    child: Child,
    answers: Lines<BufReader<ChildStderr>>,
}

impl Other {
    /// `option` is `read-only`, `exclusive` or empty.
    pub(crate) fn open(folder: &Path, option: &str) -> Self {
        let mut other = Self::start(folder, option);
        assert_eq!(other.answer(), "open");
        other
    }

    pub(crate) fn start(folder: &Path, option: &str) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "processes::other::obey", "--ignored", "--nocapture"]);
        command.env("FOLDER", folder).env("OPTION", option);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Self { answers: BufReader::new(child.stderr.take().unwrap()).lines(), child }
    }

    pub(crate) fn tell(&mut self, order: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{order}").unwrap();
    }

    pub(crate) fn answer(&mut self) -> String {
        self.answers.next().unwrap().unwrap()
    }

    pub(crate) fn ask(&mut self, order: &str) -> String {
        self.tell(order);
        self.answer()
    }

    pub(crate) fn stop(&self) {
        let pid = Pid::from_child(&self.child);
        kill_process(pid, Signal::STOP).unwrap();
        waitpid(Some(pid), WaitOptions::UNTRACED).unwrap();
    }

    pub(crate) fn resume(&self) {
        kill_process(Pid::from_child(&self.child), Signal::CONT).unwrap();
    }

    pub(crate) fn close(self) {
        self.end(false);
    }

    /// Returns what it has said and nobody has heard.
    pub(crate) fn end(mut self, kills: bool) -> Vec<String> {
        if kills {
            self.child.kill().unwrap();
        }
        self.child.stdin.take();
        let rest = Vec::from_iter(self.answers.by_ref().map(Result::unwrap));
        assert!(self.child.wait().unwrap().success() || kills, "{rest:?}");
        rest
    }
}

impl Drop for Other {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}

/// One write, so that a kill can't cut the line.
fn say(answer: impl std::fmt::Display) {
    std::io::stderr().write_all(format!("{answer}\n").as_bytes()).unwrap();
}

#[test]
#[ignore = "it is the main function of the other process"]
fn obey() {
    let (Ok(folder), Ok(option)) = (std::env::var("FOLDER"), std::env::var("OPTION")) else {
        return;
    };
    let options =
        Database::options().read_only(option == "read-only").exclusive(option == "exclusive");
    let db = match options.open(folder) {
        Ok(db) => db,
        Err(error) => return say(format_args!("{:?}", error.kind())),
    };
    say("open");
    let has_ended = &AtomicBool::new(false);
    let mut kept = Vec::new();
    std::thread::scope(|scope| {
        for order in std::io::stdin().lines() {
            let order = order.unwrap();
            let (verb, object) = order.split_once(' ').unwrap_or((&order, ""));
            let outcome = match verb {
                "set" => db.transact(|tx| tx.set(object, "other")),
                "fill" => (0..50).try_for_each(|_| fill(&db)),
                "begin" => db.begin().map(|tx| kept.push(tx)),
                "count" | "spin" => {
                    let (db, name, counts) = (&db, object.to_owned(), verb == "count");
                    let work =
                        move |number| if counts { count(db, &name, number) } else { spin(db) };
                    scope.spawn(move || {
                        (0..).take_while(|_| !has_ended.load(SeqCst)).for_each(work)
                    });
                    continue;
                }
                _ => panic!("{order}"),
            };
            say(format_args!("{:?}", outcome.map_err(|error| error.kind())));
        }
        has_ended.store(true, SeqCst);
    });
}

fn fill(db: &Database) -> lodger_kv::Result<()> {
    db.transact(|tx| {
        tx.set_durability(Durability::Relaxed);
        tx.set("filler", vec![7; 1 << 20])
    })
}

fn spin(db: &Database) {
    db.transact(|tx| tx.atomic("hot", Atomic::Add(1))).unwrap();
}

/// Adds one to a row of its own and to the total, which every other step reads first. A commit that
/// happened twice would leave a 2.
fn count(db: &Database, name: &str, number: u32) {
    let receipt = db.transact(|tx| {
        if number.is_multiple_of(2) {
            let total =
                tx.get("total")?.map_or(0, |it| i64::from_le_bytes((*it).try_into().unwrap()));
            tx.set("total", (total + 1).to_le_bytes())?;
        } else {
            tx.atomic("total", Atomic::Add(1))?;
        }
        tx.atomic(pack(("step", name, number)), Atomic::Add(1))?;
        Ok(tx.receipt())
    });
    say(format_args!("{number} {}", receipt.unwrap().version().unwrap()));
}
