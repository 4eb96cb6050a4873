//! Serving on a port of its own, with or without TLS, for an application that has no axum server.

use std::fmt;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use lodger::{Error, ErrorKind, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::Service;

/// For a handshake, and for the headers of a connection's next request.
const PATIENCE: Duration = Duration::from_secs(30);

/// How long calls that are under way get to finish.
const GRACE: Duration = Duration::from_secs(10);

/// A port that is bound, and not served yet. It has the protocol, `/health` and `/metrics`.
#[must_use]
pub struct Listener {
    service: Service,
    socket: std::net::TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
    routes: Router,
}

/// A server on a thread of its own. Dropping it shuts that down, and waits for it.
#[derive(Debug)]
#[must_use = "the server stops when this is dropped"]
pub struct Running {
    url: String,
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Service {
    /// Binds an address such as `127.0.0.1:7440`. Port 0 takes a free one.
    pub fn listen(&self, address: impl ToSocketAddrs) -> Result<Listener> {
        let socket = std::net::TcpListener::bind(address).map_err(cant_listen)?;
        socket.set_nonblocking(true).map_err(cant_listen)?;
        let address = socket.local_addr().map_err(cant_listen)?;
        let routes = self.router().merge(self.monitoring());
        Ok(Listener { service: self.clone(), socket, address, tls: None, routes })
    }
}

impl Listener {
    /// Serves HTTPS, with a chain of certificates and its private key in PEM.
    pub fn tls(self, certificates: &[u8], key: &[u8]) -> Result<Self> {
        let invalid = |what: &str, cause: &dyn fmt::Display| {
            Error::new(ErrorKind::InvalidArgument, format!("can't use the TLS {what}: {cause}"))
        };
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(certificates).collect();
        let chain = chain.map_err(|error| invalid("certificate", &error))?;
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|error| invalid("key", &error))?;
        let config = rustls::ServerConfig::builder_with_provider(crate::https::ciphers())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| invalid("certificate with its key", &error))?;
        Ok(Self { tls: Some(Arc::new(config).into()), ..self })
    }

    /// Also serves these routes, such as those of a web page.
    pub fn merge(self, routes: Router) -> Self {
        Self { routes: self.routes.merge(routes), ..self }
    }

    /// Returns the URL at which it listens.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Serves until `stop` is ready. Then it ends the streams, and gives other calls ten seconds.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> Result<()> {
        let Self { service, socket, tls, routes, .. } = self;
        let socket = TcpListener::from_std(socket).map_err(cant_listen)?;
        let places = Arc::new(Semaphore::new(
            service.0.server.limits.connections.clamp(1, Semaphore::MAX_PERMITS),
        ));
        let connections = GracefulShutdown::new();
        let accept = async {
            loop {
                let place = Arc::clone(&places).acquire_owned().await;
                match socket.accept().await {
                    Ok((stream, _)) => {
                        let connection =
                            connect(stream, tls.clone(), routes.clone(), connections.watcher());
                        tokio::spawn(async { (connection.await, drop(place)) });
                    }
                    Err(error) => {
                        // The process may have run out of files.
                        tracing::warn!(%error, "can't accept a connection");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                }
            }
        };
        tokio::select! { () = accept => {}, () = stop => {} }
        drop(socket);
        service.shut_down();
        timeout(GRACE, connections.shutdown())
            .await
            .unwrap_or_else(|_| tracing::warn!("calls are cut off"));
        Ok(())
    }

    /// Serves on a thread, for a program with no async runtime.
    pub fn spawn(self) -> Result<Running> {
        let url = self.url();
        let (stop, stopped) = oneshot::channel();
        let serve = move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .map_err(cant_listen)?;
            runtime.block_on(self.serve(async { stopped.await.unwrap_or_default() }))
        };
        let thread = std::thread::Builder::new()
            .name("lodger-serve".to_owned())
            .spawn(serve)
            .map_err(cant_listen)?;
        Ok(Running { url, stop: Some(stop), thread: Some(thread) })
    }
}

async fn connect(stream: TcpStream, tls: Option<TlsAcceptor>, routes: Router, watcher: Watcher) {
    // Without it, a short frame would wait for the acknowledgement of the one before.
    drop(stream.set_nodelay(true));
    match tls {
        // Boxed, so that a connection has room for just its own kind.
        None => Box::pin(speak(stream, routes, watcher)).await,
        Some(tls) => {
            let secure = async {
                if let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(stream)).await {
                    speak(stream, routes, watcher).await;
                }
            };
            Box::pin(secure).await;
        }
    }
}

async fn speak(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: Router,
    watcher: Watcher,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(64 << 10);
    let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    watcher
        .watch(connection)
        .await
        .unwrap_or_else(|error| tracing::debug!(%error, "a connection has ended"));
}

fn cant_listen(error: std::io::Error) -> Error {
    Error::new(ErrorKind::Unavailable, format!("can't listen: {error}"))
}

impl Running {
    /// Returns the URL at which it listens.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.stop.take());
        drop(self.thread.take().map(JoinHandle::join));
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Listener").field(&self.url()).finish()
    }
}
