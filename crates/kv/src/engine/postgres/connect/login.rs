//! Logs in to one host.

use std::error::Error as _;
use std::io;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::task::AbortHandle;
use tokio_postgres::config::{SslMode, SslNegotiation, TargetSessionAttrs};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config};

use super::password::PasswordLookup;
use super::socket::{Endpoint, Socket, Traffic};
use super::tls::{Encryption, Policy};
use super::{certificate, pooler};
use crate::engine::postgres::address::Host;
use crate::engine::postgres::link::{column, describe, kind_at_login};
use crate::{Error, ErrorKind, Result};

/// A length and a code, which ask the server whether it has TLS.
const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

/// All that a login needs. Its errors leave it to the caller to name the host.
pub(super) struct HostLogin<'c> {
    pub(super) config: &'c Config,
    pub(super) host: &'c Host,
    pub(super) policy: &'c Policy,
    pub(super) password: &'c PasswordLookup,
    /// Held for as long as the connection lasts.
    pub(super) alive: &'c mpsc::Sender<()>,
}

pub(in crate::engine::postgres) struct Connection {
    pub(in crate::engine::postgres) client: Client,
    pub(in crate::engine::postgres) task: AbortHandle,
    pub(in crate::engine::postgres) traffic: Arc<Traffic>,
    /// Whether it ends at a [pooler].
    pub(in crate::engine::postgres) is_pooled: bool,
}

/// A connection that has yet to log in.
struct Opened {
    socket: Socket,
    /// Whether TLS comes next.
    is_encrypted: bool,
}

impl HostLogin<'_> {
    /// Tries each address of the host in turn.
    pub(super) async fn run(&self) -> Result<Connection> {
        let config = self.config_with_password().await?;
        let mut outcome = Err(Error::new(ErrorKind::Unavailable, "its name has no address"));
        for endpoint in Endpoint::all_of(self.host).await.map_err(unreachable)? {
            outcome = match self.negotiate(&endpoint, &config).await {
                Ok(connection) => self.examine(connection).await,
                denied => denied,
            };
            if !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unavailable) {
                break;
            }
        }
        outcome
    }

    async fn config_with_password(&self) -> Result<Config> {
        let mut config = self.config.clone();
        if config.get_password().is_none_or(<[u8]>::is_empty) {
            let search = self.password.clone();
            let found = tokio::task::spawn_blocking(move || search.run()).await;
            let panicked = |_| Error::invalid("the application's source of passwords panicked");
            if let Some(password) = found.map_err(panicked)?? {
                config.password(password);
            }
        }
        Ok(config)
    }

    /// Logs in with or without TLS, and if that is denied, the other way if the policy has one.
    async fn negotiate(&self, endpoint: &Endpoint, config: &Config) -> Result<Connection> {
        let Opened { socket, is_encrypted } =
            self.open_socket(endpoint, self.policy.first_try()).await?;
        let first = match self.authenticate(socket, is_encrypted, config).await {
            Err(error) if error.kind() == ErrorKind::AccessDenied => error,
            outcome => return outcome,
        };
        let Some(encryption) = self.policy.second_try(is_encrypted) else { return Err(first) };
        let second = async {
            let Opened { socket, is_encrypted } = self.open_socket(endpoint, encryption).await?;
            self.authenticate(socket, is_encrypted, config).await
        };
        second.await.map_err(|second| {
            if first.to_string() == second.to_string() {
                second
            } else {
                Error::new(second.kind(), format!("{first}; and then: {second}"))
            }
        })
    }

    async fn open_socket(&self, endpoint: &Endpoint, encryption: Encryption) -> Result<Opened> {
        let mut socket = endpoint.connect(self.config).await.map_err(unreachable)?;
        if encryption == Encryption::Never {
            return Ok(Opened { socket, is_encrypted: false });
        }
        if self.config.get_ssl_negotiation() == SslNegotiation::Direct {
            return Ok(Opened { socket, is_encrypted: true });
        }
        socket.write_all(&TLS_REQUEST).await.map_err(unreachable)?;
        match (socket.read_u8().await.map_err(unreachable)?, encryption) {
            (b'S', _) => Ok(Opened { socket, is_encrypted: true }),
            (b'N', Encryption::IfOffered) => Ok(Opened { socket, is_encrypted: false }),
            (b'N', _) => Err(Error::new(
                ErrorKind::AccessDenied,
                "it has no TLS; turn that on, or add sslmode=disable if the network can be trusted",
            )),
            _ => Err(Error::new(ErrorKind::Unavailable, "it doesn't answer as PostgreSQL does")),
        }
    }

    async fn authenticate(
        &self,
        socket: Socket,
        is_encrypted: bool,
        config: &Config,
    ) -> Result<Connection> {
        let mut config = config.clone();
        // The server has been asked already.
        config.ssl_negotiation(SslNegotiation::Direct);
        config.ssl_mode(if is_encrypted { SslMode::Require } else { SslMode::Disable });
        let mut connector = self.policy.connector.clone();
        let Ok(tls) = MakeTlsConnect::<Socket>::make_tls_connect(&mut connector, &self.host.name);
        let traffic = Arc::clone(&socket.traffic);
        let (client, connection) = config.connect_raw(socket, tls).await.map_err(refusal)?;
        let alive = self.alive.clone();
        let task = tokio::spawn(async move { drop((connection.await, alive)) }).abort_handle();
        Ok(Connection { client, task, traffic, is_pooled: false })
    }

    /// Finds out what is at the other end, and whether the URL asks for such a server.
    async fn examine(&self, mut connection: Connection) -> Result<Connection> {
        let question = "SELECT pg_backend_pid(), current_setting('transaction_read_only') = 'on'";
        let row = connection.client.query_typed_one(question, &[]).await.map_err(refusal)?;
        connection.is_pooled = pooler::is_in_between(&connection.client, column(&row, 0)?).await;
        let is_read_only: bool = column(&row, 1)?;
        let fault = match self.config.get_target_session_attrs() {
            TargetSessionAttrs::ReadWrite if is_read_only => "it is read-only",
            TargetSessionAttrs::ReadOnly if !is_read_only => "it isn't read-only",
            _ => return Ok(connection),
        };
        Err(Error::new(ErrorKind::Unavailable, fault))
    }
}

fn unreachable(error: io::Error) -> Error {
    Error::new(ErrorKind::Unavailable, error.to_string())
}

fn refusal(error: tokio_postgres::Error) -> Error {
    let io_error = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    if let Some(tls_error) = io_error.and_then(|error| error.get_ref()?.downcast_ref()) {
        return Error::new(ErrorKind::AccessDenied, certificate::explain(tls_error));
    }
    let cause = describe(&error);
    if cause.ends_with("password missing") {
        let message = "it asks for a password; give one in PGPASSWORD, in a password file of mode \
                       0600 such as ~/.pgpass, or with `Options::password`";
        return Error::new(ErrorKind::AccessDenied, message);
    }
    Error::new(kind_at_login(&error), cause)
}
