//! PgBouncer, in front of one of our PostgreSQL servers.

use std::fs;
use std::process::{Child, Stdio};

use crate::Postgres;

/// A connection pooler. It is killed on drop.
#[derive(Debug)]
pub struct PgBouncer {
    port: u16,
    process: Child,
}

impl PgBouncer {
    /// Starts one with this `pool_mode`, which keeps at most `pool_size` connections to `server`.
    pub fn start(server: &Postgres, pool_mode: &str, pool_size: usize) -> Self {
        let port = crate::free_port();
        let settings = format!(
            "[databases]\n\
             postgres = host=127.0.0.1 port={}\n\
             [pgbouncer]\n\
             listen_addr = 127.0.0.1\n\
             listen_port = {port}\n\
             unix_socket_dir =\n\
             auth_type = md5\n\
             auth_file = users.txt\n\
             pool_mode = {pool_mode}\n\
             default_pool_size = {pool_size}\n",
            server.port()
        );
        let users = format!("\"lodger\" \"{}\"\n", Postgres::PASSWORD);
        fs::write(server.folder().join("pgbouncer.ini"), settings).unwrap();
        fs::write(server.folder().join("users.txt"), users).unwrap();

        let mut pgbouncer = crate::postgres::command("pgbouncer", server.folder());
        let process = pgbouncer.arg("pgbouncer.ini").stderr(Stdio::null()).spawn().unwrap();
        let pooler = Self { port, process };
        crate::wait_until_listening("pgbouncer", port);
        pooler
    }

    /// Returns its URL, with no parameters.
    pub fn url(&self) -> String {
        Postgres::url_of(&[self.port])
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        drop(self.process.kill().and_then(|()| self.process.wait()));
    }
}
