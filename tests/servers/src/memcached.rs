use std::net::TcpStream;
use std::process::{Child, Command};
use std::time::Duration;

/// A memcached server. It is killed on drop.
#[derive(Debug)]
pub struct Memcached {
    port: u16,
    process: Child,
}

impl Memcached {
    /// Starts one that never evicts.
    pub fn start() -> Self {
        let port = crate::free_port();
        Self { port, process: spawn(port) }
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
        self.kill();
        self.process = spawn(self.port);
    }
}

impl Drop for Memcached {
    fn drop(&mut self) {
        self.kill();
    }
}

#[allow(clippy::zombie_processes, reason = "its owner waits for it")]
fn spawn(port: u16) -> Child {
    // The user counts only for root.
    let flags = "-l 127.0.0.1 -u nobody -M -m 256 -t 1 -p".split(' ');
    let process =
        Command::new("memcached").args(flags).arg(port.to_string()).spawn().expect("memcached");
    let pause = |_: &std::io::Error| std::thread::sleep(Duration::from_millis(10));
    let is_up =
        (0..1000).any(|_| TcpStream::connect(("127.0.0.1", port)).inspect_err(pause).is_ok());
    assert!(is_up, "memcached doesn't answer");
    process
}
