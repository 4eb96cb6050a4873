//! The few commands of memcached's text protocol that we use. A refill has to send thousands in one
//! write, and to know that none was refused.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// For a connection, and for a whole request with its answer.
const TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_LINE: u64 = 1 << 16;

/// Their answers must fit the socket's buffer, since we read none until all are sent.
const COMMANDS_AT_ONCE: usize = 1000;

pub(super) struct Server {
    pub(super) address: String,
    idle: Mutex<Vec<Connection>>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Item {
    pub(super) value: String,
    /// Changes with each write.
    unique: u64,
}

struct Connection(BufReader<Stream>);

/// A socket's own timeouts start again with each byte, so a node that trickles would never meet them.
struct Stream {
    socket: TcpStream,
    deadline: Instant,
}

impl Server {
    pub(super) fn new(address: String) -> Self {
        Self { address, idle: Mutex::default() }
    }

    pub(super) fn get(&self, keys: &[String]) -> io::Result<Vec<Option<Item>>> {
        self.exchange(&format!("gets {}\r\n", keys.join(" ")), |connection| connection.items(keys))
    }

    /// Sets the keys that come with true to `value`, deletes the others, and then reads one more.
    pub(super) fn change(
        &self,
        keys: impl IntoIterator<Item = (String, bool)>,
        value: &str,
        read: &str,
    ) -> io::Result<Option<Item>> {
        let command = |(key, is_set)| {
            if is_set {
                format!("set {key} 0 0 {}\r\n{value}\r\n", value.len())
            } else {
                format!("delete {key}\r\n")
            }
        };
        let commands = Vec::from_iter(keys.into_iter().map(command));
        let mut last = None;
        for commands in commands.chunks(COMMANDS_AT_ONCE) {
            last =
                self.exchange(&format!("{}gets {read}\r\n", commands.concat()), |connection| {
                    commands.iter().try_for_each(|_| connection.done())?;
                    Ok(connection.items(&[read.to_owned()])?.pop().flatten())
                })?;
        }
        Ok(last)
    }

    pub(super) fn delete(&self, key: &str) -> io::Result<()> {
        self.exchange(&format!("delete {key}\r\n"), Connection::done)
    }

    /// Stores a value if the key is as it was `seen`, and returns whether it was. With 0 `seconds` it never expires.
    pub(super) fn swap(
        &self,
        key: &str,
        seen: Option<&Item>,
        value: &str,
        seconds: u32,
    ) -> io::Result<bool> {
        let (verb, unique) =
            seen.map_or(("add", String::new()), |seen| ("cas", format!(" {}", seen.unique)));
        let swap = format!("{verb} {key} 0 {seconds} {}{unique}\r\n{value}\r\n", value.len());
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
        let answer = connection.send(request).and_then(|()| read(&mut connection));
        // If one connection has broken, the others have too.
        if answer.is_ok() {
            self.idle.lock().push(connection)
        } else {
            self.idle.lock().clear()
        }
        answer.map_err(name_timeout)
    }

    fn connect(&self) -> io::Result<Connection> {
        let mut outcome = Err(io::Error::other("the name has no address"));
        for address in self.address.to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, TIMEOUT));
        }
        let socket = outcome?;
        socket.set_nodelay(true)?;
        let mut connection =
            Connection(BufReader::new(Stream { socket, deadline: Instant::now() }));
        // Its settings can change only with a restart, which breaks the connection.
        connection.check_settings().map_err(name_timeout)?;
        Ok(connection)
    }
}

impl Stream {
    fn time_left(&self) -> io::Result<Duration> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(left) }
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.set_read_timeout(Some(self.time_left()?))?;
        self.socket.read(buffer)
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.set_write_timeout(Some(self.time_left()?))?;
        self.socket.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Connection {
    fn send(&mut self, request: &str) -> io::Result<()> {
        let stream = self.0.get_mut();
        stream.deadline = Instant::now() + TIMEOUT;
        stream.write_all(request.as_bytes())
    }

    fn check_settings(&mut self) -> io::Result<()> {
        self.send("stats settings\r\n")?;
        let mut has_cas = false;
        let mut keeps_items = false;
        loop {
            match &*self.line()? {
                "END" => break,
                "STAT cas_enabled yes" => has_cas = true,
                "STAT evictions off" => keeps_items = true,
                line if line.starts_with("STAT ") => {}
                line => return Err(unexpected(line)),
            }
        }
        match (has_cas, keeps_items) {
            (false, _) => Err(io::Error::other("it can't compare and swap; start it without -C")),
            (_, false) => Err(io::Error::other("it may evict names; start it with -M")),
            _ => Ok(()),
        }
    }

    /// Items come in the order of their keys.
    fn items(&mut self, keys: &[String]) -> io::Result<Vec<Option<Item>>> {
        let mut items = vec![None; keys.len()];
        let mut unanswered = keys.iter().enumerate();
        loop {
            let line = self.line()?;
            let found = match Vec::from_iter(line.split(' '))[..] {
                ["END"] => return Ok(items),
                ["VALUE", key, _, _, unique] => {
                    unanswered.find(|(_, asked)| *asked == key).zip(unique.parse().ok())
                }
                _ => None,
            };
            let ((place, _), unique) = found.ok_or_else(|| unexpected(&line))?;
            items[place] = Some(Item { value: self.line()?, unique });
        }
    }

    fn done(&mut self) -> io::Result<()> {
        match &*self.line()? {
            "STORED" | "DELETED" | "NOT_FOUND" => Ok(()),
            line => Err(unexpected(line)),
        }
    }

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

fn name_timeout(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock => {
            io::Error::new(io::ErrorKind::TimedOut, "it has not answered in time")
        }
        _ => error,
    }
}
