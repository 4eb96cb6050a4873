//! Keeps [Lodger](lodger) stores on users' devices in step with a server.
//!
//! A device is an ordinary local store, and a [`Client`] that syncs it in the background. Reads and
//! writes never wait for the network. A [`Server`] is an axum router over a database.
//!
//! ```
//! use lodger::{Database, RecordStore};
//! use lodger_sync::{Auth, Client, Server};
//! # use lodger_notes::{Note, notes};
//! # let (_, _, note) = lodger_notes::setting()?;
//! # let secret = [7; 32];
//!
//! let server = Server::new(Database::temporary()?, notes::schema(), Auth::secret(secret)?).build()?;
//! let running = server.listen("127.0.0.1:0")?.spawn()?;
//! let jwt = lodger_sync::sign(secret, "ada", std::time::Duration::from_secs(3600))?;
//!
//! let [phone, laptop] = [Database::temporary()?, Database::temporary()?];
//! let phone = RecordStore::open(&phone, ["user", "ada"], notes::schema())?;
//! let laptop = RecordStore::open(&laptop, ["user", "ada"], notes::schema())?;
//! phone.save(&note)?;
//!
//! let client = Client::new(running.url(), jwt);
//! client.sync(&phone)?;
//! client.sync(&laptop)?;
//! assert_eq!(laptop.load(("work", "n1"))?, Some(note));
//! # Ok::<(), lodger::Error>(())
//! ```
//!
//! This crate has the network, the threads and who may do what. The rules of the protocol are in
//! `lodger`'s folder `sync/`, and its messages in `proto/lodger/sync.proto`.

#[cfg(feature = "client")]
mod client;
#[cfg(any(feature = "client", feature = "server"))]
mod connect;
#[cfg(any(feature = "client", feature = "server"))]
mod https;
#[cfg(feature = "server")]
mod server;

pub use lodger::Access;
#[cfg(feature = "server")]
pub use lodger::unstable::sync::Proposal;
#[cfg(feature = "client")]
pub use lodger::unstable::sync::{Merge, Resolution};

#[cfg(feature = "client")]
pub use self::client::{Client, Device, State, Status};
#[cfg(feature = "server")]
pub use self::server::{Auth, Limits, Listener, Running, Server, Service, Stores, User, sign};
