//! The few commands of memcached's text protocol that we use. A refill has to send thousands in one
//! write, and to know that none was refused.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use parking_lot::Mutex;

const TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_LINE: u64 = 1 << 16;

pub(super) struct Server {
    pub(super) address: String,
    idle: Mutex<Vec<Connection>>,
}

struct Connection(BufReader<TcpStream>);

impl Server {
    pub(super) fn new(address: String) -> Self {
        Self { address, idle: Mutex::default() }
    }

    /// Returns each key's value, with the number that [`swap_after`](Self::swap_after) needs.
    pub(super) fn get(&self, keys: &[String]) -> io::Result<Vec<Option<(String, u64)>>> {
        self.exchange(&format!("gets {}\r\n", keys.join(" ")), |connection| {
            // Values come in the order of their keys.
            let (mut values, mut next) = (vec![None; keys.len()], 0);
            loop {
                let line = connection.line()?;
                let (key, unique) = match Vec::from_iter(line.split(' '))[..] {
                    ["END"] => return Ok(values),
                    ["VALUE", key, _, _, unique] => {
                        (key, unique.parse().map_err(|_| unexpected(&line))?)
                    }
                    _ => return Err(unexpected(&line)),
                };
                next += keys[next..]
                    .iter()
                    .position(|asked| asked == key)
                    .ok_or_else(|| unexpected(&line))?;
                values[next] = Some((connection.line()?, unique));
                next += 1;
            }
        })
    }

    /// Sends commands that answer only if they fail, and waits until they are done.
    pub(super) fn send(&self, commands: &str) -> io::Result<()> {
        self.exchange(&format!("{commands}version\r\n"), |connection| match connection.line()? {
            line if line.starts_with("VERSION") => Ok(()),
            line => Err(unexpected(&line)),
        })
    }

    /// Sends such commands, and then stores a value if the key is as it was read. Returns whether it was.
    pub(super) fn swap_after(
        &self,
        commands: &str,
        key: &str,
        unique: Option<u64>,
        value: &str,
    ) -> io::Result<bool> {
        self.send(commands)?;
        let (verb, unique) =
            unique.map_or(("add", String::new()), |unique| ("cas", format!(" {unique}")));
        let swap = format!("{verb} {key} 0 0 {}{unique}\r\n{value}\r\n", value.len());
        self.exchange(&swap, |connection| match &*connection.line()? {
            "STORED" => Ok(true),
            "NOT_STORED" | "EXISTS" | "NOT_FOUND" => Ok(false),
            line => Err(unexpected(line)),
        })
    }

    fn exchange<T>(
        &self,
        request: &str,
        read: impl FnOnce(&mut Connection) -> io::Result<T>,
    ) -> io::Result<T> {
        let idle = self.idle.lock().pop();
        let mut connection = idle.map_or_else(|| self.connect(), Ok)?;
        let answer = connection
            .0
            .get_mut()
            .write_all(request.as_bytes())
            .and_then(|()| read(&mut connection));
        // If one connection has broken, the others have too.
        if answer.is_ok() {
            self.idle.lock().push(connection)
        } else {
            self.idle.lock().clear()
        }
        answer
    }

    fn connect(&self) -> io::Result<Connection> {
        let attempts = self
            .address
            .to_socket_addrs()?
            .map(|address| TcpStream::connect_timeout(&address, TIMEOUT));
        let stream = attempts
            .reduce(Result::or)
            .ok_or_else(|| io::Error::other("the name has no address"))??;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        Ok(Connection(BufReader::new(stream)))
    }
}

impl Connection {
    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        self.0.by_ref().take(LONGEST_LINE).read_line(&mut line)?;
        line.strip_suffix("\r\n")
            .map(str::to_owned)
            .ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }
}

fn unexpected(line: &str) -> io::Error {
    io::Error::other(format!("it answered {:?}", String::from_iter(line.chars().take(100))))
}
