//! A memcached server, for tests of the cache of names.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command};

const NEVER_EVICT: &str = "-M -m 256";

/// A memcached server. It is killed on drop.
#[derive(Debug)]
pub struct Memcached {
    port: u16,
    process: Child,
}

impl Memcached {
    /// Starts one that never evicts.
    pub fn start() -> Self {
        Self::start_with(NEVER_EVICT)
    }

    /// Starts one with these flags.
    pub fn start_with(flags: &str) -> Self {
        let port = crate::free_port();
        Self { port, process: spawn(port, flags) }
    }

    /// Returns its port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Sends a command, and returns the first line of the answer.
    pub fn ask(&self, command: &str) -> String {
        let mut stream = TcpStream::connect(self.address()).unwrap();
        stream.write_all(format!("{command}\r\n").as_bytes()).unwrap();
        BufReader::new(stream).lines().next().unwrap().unwrap()
    }

    /// Returns its host and port.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Ends it with no warning.
    pub fn kill(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }

    /// Kills it, and starts an empty one on the same port.
    pub fn restart(&mut self) {
        self.restart_with(NEVER_EVICT);
    }

    /// Like [`restart`](Self::restart), with these flags.
    pub fn restart_with(&mut self, flags: &str) {
        self.kill();
        self.process = spawn(self.port, flags);
    }
}

impl Drop for Memcached {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(port: u16, flags: &str) -> Child {
    let mut memcached = Command::new("memcached");
    // The user counts only for root.
    memcached.args(["-l", "127.0.0.1", "-u", "nobody", "-t", "1", "-p", &port.to_string()]);
    let process = memcached.args(flags.split_whitespace()).spawn().expect("memcached");
    crate::wait_until_listening("memcached", port);
    process
}
