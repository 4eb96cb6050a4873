//! Commands that go on until they are stopped.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::Value;

use crate::desk::Desk;

/// It is killed on drop.
pub(crate) struct Running {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    pub(crate) fn next(&mut self) -> Value {
        serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap()
    }

    /// Returns whether it has stopped cleanly.
    pub(crate) fn terminate(mut self) -> bool {
        assert!(
            Command::new("kill").arg(self.process.id().to_string()).status().unwrap().success()
        );
        self.process.wait().unwrap().success()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}

impl Desk {
    /// Has a `secret`, and the JWT of `user/ada` in `ada.jwt`.
    pub(crate) fn with_secret() -> Self {
        let desk = Self::new();
        desk.write("secret", "0123456789abcdef0123456789abcdef\n");
        desk.write("ada.jwt", desk.piped("token ada --secret-file secret"));
        desk
    }

    pub(crate) fn start(&self, words: &str) -> Running {
        let mut process = self.command(words, &["--json"]).stdout(Stdio::piped()).spawn().unwrap();
        Running { lines: BufReader::new(process.stdout.take().unwrap()).lines(), process }
    }

    /// Also returns the server's URL.
    pub(crate) fn serve(&self, db: &str, address: &str) -> (Running, String) {
        let flags = format!("--schema shop.proto --secret-file secret --listen {address}");
        let mut server = self.start(&format!("serve {db} {flags}"));
        let url = server.next()["listening"].as_str().unwrap().to_owned();
        (server, url)
    }

    /// Saves items on one of Ada's devices.
    pub(crate) fn edit(&self, device: &str, items: impl IntoIterator<Item = Value>) {
        self.write("in", crate::desk::lines(items));
        self.json(&format!("import {device} user/ada Item in --schema shop.proto"), &[]);
    }
}

/// Returns the command that syncs one of Ada's devices.
pub(crate) fn sync(device: &str, url: &str) -> String {
    format!("sync {device} user/ada {url} --token-file ada.jwt --schema shop.proto")
}
