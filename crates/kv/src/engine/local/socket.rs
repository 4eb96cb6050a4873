//! The socket in a folder, and whole messages over it.
//!
//! It is a file, so the rights to the folder decide who can connect, and containers that share the folder
//! share it too. A message is its length in four bytes, little-endian, and then its `postcard` encoding.

use std::io::{self, BufReader, Read};
use std::net::Shutdown;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::{Domain, SockAddr, Socket, Type};

use crate::engine::fjall::SOCKET;
use crate::{Error, ErrorKind, Result};

/// How often a side that waits for the other gets to decide whether to go on.
const TICK: Duration = Duration::from_millis(100);

/// More than the largest transaction, with its conflict ranges.
const LONGEST_MESSAGE: usize = 1 << 30;

const LENGTH_BYTES: usize = size_of::<u32>();

/// Is told for how long a message has been waited for, and fails to give it up.
pub(super) type Patience<'a> = &'a mut dyn FnMut(Duration) -> Result<()>;

/// Why a message didn't get through. The connection is of no more use.
pub(super) enum Break {
    /// The other side has closed it, or has died.
    HungUp,
    /// The other side may still act on what it has got.
    Failed(Error),
}

/// Removes its file when it is dropped, so the folder's lock must outlive it.
pub(super) struct Listener {
    socket: Arc<Socket>,
    folder: PathBuf,
}

/// The part of a [`Listener`] that a thread waits on.
pub(super) struct Arrivals(Arc<Socket>);

pub(super) struct Connection(BufReader<Stream>);

/// The end of a connection that any thread can send on, or close.
#[derive(Clone)]
pub(super) struct Stream(Arc<Socket>);

impl Listener {
    /// The caller holds the folder's lock, so a socket that is there already is a dead owner's.
    pub(super) fn bind(folder: &Path) -> io::Result<Self> {
        let path = folder.join(SOCKET);
        match std::fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
        with_address(folder, |address| socket.bind(address))?;
        let listener = Self { socket: Arc::new(socket), folder: folder.to_owned() };
        // Nobody can connect before `listen`, so the umask never counts.
        #[cfg(unix)]
        grant_rights(folder)?;
        listener.socket.listen(128)?;
        Ok(listener)
    }

    pub(super) fn arrivals(&self) -> Arrivals {
        Arrivals(Arc::clone(&self.socket))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // Either wakes the thread that waits for arrivals: the first on Linux, and the second elsewhere.
        if self.socket.shutdown(Shutdown::Both).is_err() {
            drop(Connection::open(&self.folder));
        }
        drop(std::fs::remove_file(self.folder.join(SOCKET)));
    }
}

impl Arrivals {
    pub(super) fn next(&self) -> io::Result<Connection> {
        let (socket, _) = self.0.accept()?;
        Connection::over(socket)
    }
}

/// Lets those connect who may read and change the files in `data/`.
#[cfg(unix)]
fn grant_rights(folder: &Path) -> io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};

    let path = folder.join(SOCKET);
    let mut mode = 0o600;
    if let Ok(data) = crate::engine::fjall::data_in(folder).metadata() {
        if data.mode() & 0o070 == 0o070 && lchown(&path, None, Some(data.gid())).is_ok() {
            mode |= 0o060;
        }
        if data.mode() & 0o077 == 0o077 {
            mode |= 0o066;
        }
    }
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode))
}

/// An address has room for about 100 bytes, so a folder with a longer path is reached by a short alias.
fn with_address(folder: &Path, call: impl FnOnce(&SockAddr) -> io::Result<()>) -> io::Result<()> {
    match SockAddr::unix(folder.join(SOCKET)) {
        Ok(address) => call(&address),
        #[cfg(target_os = "linux")]
        Err(_) => {
            let handle = std::fs::File::open(folder)?;
            let number = std::os::fd::AsRawFd::as_raw_fd(&handle);
            call(&SockAddr::unix(format!("/proc/self/fd/{number}/{SOCKET}"))?)
        }
        #[cfg(all(unix, not(target_os = "linux")))]
        Err(_) => {
            let scratch = tempfile::TempDir::new()?;
            let alias = scratch.path().join("db");
            std::os::unix::fs::symlink(folder, &alias)?;
            call(&SockAddr::unix(alias.join(SOCKET))?)
        }
        #[cfg(not(unix))]
        Err(too_long) => Err(too_long),
    }
}

impl Connection {
    /// Fails with `WouldBlock` if too many connections are waiting to be accepted.
    pub(super) fn open(folder: &Path) -> io::Result<Self> {
        let connection = Self::over(Socket::new(Domain::UNIX, Type::STREAM, None)?)?;
        with_address(folder, |address| connection.stream().0.connect(address))?;
        Ok(connection)
    }

    fn over(socket: Socket) -> io::Result<Self> {
        socket.set_read_timeout(Some(TICK))?;
        socket.set_write_timeout(Some(TICK))?;
        Ok(Self(BufReader::with_capacity(32 << 10, Stream(Arc::new(socket)))))
    }

    pub(super) fn stream(&self) -> &Stream {
        self.0.get_ref()
    }

    pub(super) fn receive<T: DeserializeOwned>(
        &mut self,
        patience: Patience<'_>,
    ) -> Result<T, Break> {
        let mut wait = Wait { so_far: Duration::ZERO, patience };
        let mut message = Vec::with_capacity(512);
        self.read_up_to(LENGTH_BYTES, &mut message, &mut wait)?;
        let length = message.first_chunk().map_or(0, |&bytes| u32::from_le_bytes(bytes)) as usize;
        if length > LONGEST_MESSAGE {
            return Err(Break::Failed(unintelligible()));
        }
        message.clear();
        self.read_up_to(length, &mut message, &mut wait)?;
        postcard::from_bytes(&message).map_err(|_| Break::Failed(unintelligible()))
    }

    /// Waits for a message for as long as the other side is there, and takes no CPU meanwhile.
    pub(super) fn receive_whenever<T: DeserializeOwned>(&mut self) -> Result<T, Break> {
        self.stream().0.set_read_timeout(None).map_err(broken)?;
        self.receive(&mut |_| Ok(()))
    }

    fn read_up_to(
        &mut self,
        length: usize,
        message: &mut Vec<u8>,
        wait: &mut Wait<'_>,
    ) -> Result<(), Break> {
        while let Err(error) =
            (&mut self.0).take((length - message.len()) as u64).read_to_end(message)
        {
            wait.after(error)?;
        }
        if message.len() == length { Ok(()) } else { Err(Break::HungUp) }
    }
}

impl Stream {
    pub(super) fn send(
        &self,
        message: &impl Serialize,
        patience: Patience<'_>,
    ) -> Result<(), Break> {
        let too_large =
            || Break::Failed(Error::new(ErrorKind::TooLarge, "a message is too large to send"));
        let mut frame = Vec::with_capacity(512);
        frame.resize(LENGTH_BYTES, 0);
        let mut frame = postcard::to_extend(message, frame).map_err(|_| too_large())?;
        let length = frame.len() - LENGTH_BYTES;
        if length > LONGEST_MESSAGE {
            return Err(too_large());
        }
        frame[..LENGTH_BYTES].copy_from_slice(&(length as u32).to_le_bytes());

        let mut wait = Wait { so_far: Duration::ZERO, patience };
        let mut rest = &frame[..];
        while !rest.is_empty() {
            match self.0.send(rest) {
                Ok(sent) => rest = &rest[sent..],
                Err(error) => wait.after(error)?,
            }
        }
        Ok(())
    }

    /// Sends a message that is so small that the socket has room for it, whatever the other side does.
    pub(super) fn post(&self, message: &impl Serialize) -> Result<(), Break> {
        self.send(message, &mut |_| Err(Error::new(ErrorKind::Unavailable, "the socket is full")))
    }

    /// Makes both sides see the connection as hung up.
    pub(super) fn hang_up(&self) {
        drop(self.0.shutdown(Shutdown::Both));
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

/// It counts ticks and reads no clock, so the time for which this process was stopped isn't held against the other.
struct Wait<'a> {
    so_far: Duration,
    patience: Patience<'a>,
}

impl Wait<'_> {
    /// Returns if the call that has failed is to be made again.
    fn after(&mut self, error: io::Error) -> Result<(), Break> {
        match error.kind() {
            io::ErrorKind::Interrupted => Ok(()),
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                self.so_far += TICK;
                (self.patience)(self.so_far).map_err(Break::Failed)
            }
            _ => Err(broken(error)),
        }
    }
}

fn broken(error: io::Error) -> Break {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, NotConnected};
    match error.kind() {
        BrokenPipe | ConnectionAborted | ConnectionReset | NotConnected => Break::HungUp,
        _ => Break::Failed(Error::caused_by(
            ErrorKind::Unavailable,
            "can't use the folder's socket",
            error,
        )),
    }
}

fn unintelligible() -> Error {
    let message = "the other process on the folder's socket doesn't speak this version's protocol";
    Error::new(ErrorKind::UnsupportedFormat, message)
}
