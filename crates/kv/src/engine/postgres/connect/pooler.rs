//! Tells a pooler, such as PgBouncer, from a server.
//!
//! Behind a pooler each transaction may get another session, so nothing may be left in one. At login
//! a client is given a process id, with which to cancel its statements. A server gives the id of the
//! process that will run them. A pooler can't, and makes one up.

use std::convert::Infallible;
use std::future::{Ready, ready};

use tokio::io::AsyncReadExt;
use tokio_postgres::Client;
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};

use super::socket::Socket;

/// A request to cancel is its length, its code, the process id and a secret.
const REQUEST_BYTES: usize = 16;
const PROCESS_ID_AT: usize = 8;

/// Takes the answer to `pg_backend_pid()`.
pub(super) async fn is_in_between(client: &Client, backend: i32) -> bool {
    announced_process(client).await != Some(backend)
}

/// The client keeps the id to itself, except in a request to cancel. This has it write one to memory.
async fn announced_process(client: &Client) -> Option<i32> {
    let (near, mut far) = tokio::io::duplex(REQUEST_BYTES);
    client.cancel_token().cancel_query_raw(Socket::new(near), Unencrypted).await.ok()?;
    far.read_exact(&mut [0; PROCESS_ID_AT]).await.ok()?;
    far.read_i32().await.ok()
}

struct Unencrypted;

impl TlsConnect<Socket> for Unencrypted {
    type Stream = Socket;
    type Error = Infallible;
    type Future = Ready<Result<Socket, Infallible>>;

    fn connect(self, socket: Socket) -> Self::Future {
        ready(Ok(socket))
    }
}

impl TlsStream for Socket {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}
