//! Sockets that count their bytes, so that a slow link can be told from a silent host.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_postgres::Config;

use crate::engine::postgres::address::{Host, Route};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) enum Endpoint {
    Tcp(SocketAddr),
    #[cfg(unix)]
    Unix(std::path::PathBuf),
}

pub(super) struct Socket {
    stream: Pin<Box<dyn Stream>>,
    pub(super) traffic: Arc<Traffic>,
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + 'static {}

impl<S: AsyncRead + AsyncWrite + Send + 'static> Stream for S {}

/// The bytes that have passed a socket.
#[derive(Default)]
pub(in crate::engine::postgres) struct Traffic {
    sent: AtomicU64,
    received: AtomicU64,
}

impl Traffic {
    pub(in crate::engine::postgres) fn sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    pub(in crate::engine::postgres) fn total(&self) -> u64 {
        self.sent() + self.received.load(Relaxed)
    }
}

impl Endpoint {
    /// A name is looked up each time, since a failover may point it elsewhere.
    pub(super) async fn all_of(host: &Host) -> io::Result<Vec<Self>> {
        Ok(match host.route {
            Route::Lookup => {
                tokio::net::lookup_host((&*host.name, host.port)).await?.map(Self::Tcp).collect()
            }
            Route::Ip(ip) => vec![Self::Tcp((ip, host.port).into())],
            #[cfg(unix)]
            Route::Unix => vec![Self::Unix(format!("{}/.s.PGSQL.{}", host.name, host.port).into())],
        })
    }

    pub(super) async fn connect(&self, config: &Config) -> io::Result<Socket> {
        match self {
            Self::Tcp(address) => {
                let timeout = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
                let stream = tokio::time::timeout(timeout, TcpStream::connect(address)).await??;
                configure(&SockRef::from(&stream), config)?;
                Ok(Socket::new(stream))
            }
            #[cfg(unix)]
            Self::Unix(path) => tokio::net::UnixStream::connect(path).await.map(Socket::new),
        }
    }
}

fn configure(socket: &SockRef<'_>, config: &Config) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(config.get_tcp_user_timeout().copied())?;
    if !config.get_keepalives() {
        return Ok(());
    }
    let mut keepalive = TcpKeepalive::new().with_time(config.get_keepalives_idle());
    if let Some(interval) = config.get_keepalives_interval() {
        keepalive = keepalive.with_interval(interval);
    }
    if let Some(retries) = config.get_keepalives_retries() {
        keepalive = keepalive.with_retries(retries);
    }
    socket.set_tcp_keepalive(&keepalive)
}

impl Socket {
    pub(super) fn new(stream: impl Stream) -> Self {
        Self { stream: Box::pin(stream), traffic: Arc::default() }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(self.stream.as_mut().poll_read(context, buffer))?;
        self.traffic.received.fetch_add((buffer.filled().len() - before) as u64, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(self.stream.as_mut().poll_write(context, bytes))?;
        self.traffic.sent.fetch_add(written as u64, Relaxed);
        Poll::Ready(Ok(written))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_shutdown(context)
    }
}
