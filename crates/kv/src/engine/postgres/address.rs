//! A `postgres://` URL. Nothing that is made from it can show the password.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{self, LoadBalanceHosts, TargetSessionAttrs};

use crate::{Error, Result};

/// PostgreSQL cuts a longer name short, and two databases could then share their tables.
const LONGEST_NAME: usize = 63;

const DEFAULT_PORT: u16 = 5432;
const KEEPALIVE: Duration = Duration::from_secs(20);

/// The parameters that `psql` also takes from the environment.
const VARIABLES: [(&str, &str); 5] = [
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("passfile", "PGPASSFILE"),
];

pub(super) struct Address {
    /// The parameters that aren't ours.
    pub(super) config: Config,
    /// At least one, in the order to try them.
    pub(super) hosts: Vec<Host>,
    pub(super) schema: String,
    pub(super) pool_size: usize,
    /// How long to wait for a connection, and for a sign of an answer.
    pub(super) timeout: Duration,
    pub(super) ssl_mode: Option<SslMode>,
    pub(super) root_certificates: Option<PathBuf>,
    pub(super) client_certificate: Option<PathBuf>,
    pub(super) client_key: Option<PathBuf>,
    pub(super) password_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

pub(super) struct Host {
    /// What its certificate and the password file call it.
    pub(super) name: String,
    pub(super) port: u16,
    pub(super) route: Route,
}

pub(super) enum Route {
    Lookup,
    Ip(IpAddr),
    /// The name is the folder of its socket.
    #[cfg(unix)]
    Unix,
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self> {
        // Otherwise a part of the password could pass for a host or a parameter, and be shown.
        let credentials = url.rsplit_once('@').map_or("", |(credentials, _)| credentials);
        if credentials.contains(['@', '?']) {
            return Err(refused(
                "write any @ or ? in its user, password or parameters as %40 or %3F",
            ));
        }
        let mut address = Self::from_environment()?;
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let mut others = Vec::new();
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            let value = percent_decode_str(value).decode_utf8();
            if !address.set(name, value.as_deref().map_err(refused))? {
                others.push(parameter);
            }
        }
        if !(1..=LONGEST_NAME).contains(&address.schema.len()) || address.schema.contains('\0') {
            return Err(refused(format!(
                "a schema's name has 1 to {LONGEST_NAME} bytes, and no zero"
            )));
        }

        let config = &mut address.config;
        *config = format!("{base}?{}", others.join("&")).parse().map_err(|error| {
            let cause = std::error::Error::source(&error).map(ToString::to_string);
            refused(cause.unwrap_or_else(|| tokio_postgres::Error::to_string(&error)))
        })?;
        address.hosts = hosts(config)?;
        if address.hosts.len() > 1 && !query.contains("target_session_attrs") {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        // The usual two hours would be the only limit on a statement that may take any time.
        if !query.contains("keepalives_") {
            config.keepalives_idle(KEEPALIVE).keepalives_interval(KEEPALIVE / 4);
        }
        if config.get_application_name().is_none() {
            config.application_name("lodger");
        }
        if config.get_user().is_none() {
            config.user(whoami::username().map_err(|_| refused("it names no user"))?);
        }
        Ok(address)
    }
}

impl Address {
    fn from_environment() -> Result<Self> {
        let mut address = Self {
            config: Config::new(),
            hosts: Vec::new(),
            schema: "lodger".to_owned(),
            pool_size: 16,
            timeout: Duration::from_secs(30),
            ssl_mode: None,
            root_certificates: None,
            client_certificate: None,
            client_key: None,
            password_file: None,
        };
        for (name, variable) in VARIABLES {
            if let Ok(value) = std::env::var(variable)
                && !value.is_empty()
            {
                address.set(name, Ok(&value))?;
            }
        }
        Ok(address)
    }

    /// Returns whether the parameter is one of ours. The others' values need not be text.
    fn set(&mut self, name: &str, value: Result<&str>) -> Result<bool> {
        let count = |value: &str| {
            let fault = format!("{name} must be a whole number from 1 to 65535");
            value.parse().map(NonZero::<u16>::get).map_err(|_| refused(fault))
        };
        match name {
            "schema" => self.schema = value?.into(),
            "pool_size" => self.pool_size = count(value?)?.into(),
            "timeout" => self.timeout = Duration::from_secs(count(value?)?.into()),
            "sslmode" => self.ssl_mode = Some(value?.parse()?),
            "sslrootcert" => self.root_certificates = Some(value?.into()),
            "sslcert" => self.client_certificate = Some(value?.into()),
            "sslkey" => self.client_key = Some(value?.into()),
            "passfile" => self.password_file = Some(value?.into()),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Whether a host that takes no writes should be left for another.
    pub(super) fn seeks_primary(&self) -> bool {
        let attributes = self.config.get_target_session_attrs();
        self.hosts.len() > 1 && attributes == TargetSessionAttrs::ReadWrite
    }
}

fn hosts(config: &Config) -> Result<Vec<Host>> {
    let names = config.get_hosts();
    let ips = config.get_hostaddrs();
    let ports = config.get_ports();
    let count = names.len().max(ips.len());
    if ![0, count].contains(&names.len()) || ![0, count].contains(&ips.len()) {
        return Err(refused("it needs one hostaddr for each host"));
    }
    if ![0, 1, count].contains(&ports.len()) {
        return Err(refused("it needs one port, or one for each host"));
    }
    let host = |place: usize| {
        let (name, route) = match (names.get(place), ips.get(place).copied()) {
            (Some(config::Host::Tcp(name)), ip) => {
                (name.clone(), ip.map_or(Route::Lookup, Route::Ip))
            }
            (_, Some(ip)) => (ip.to_string(), Route::Ip(ip)),
            #[cfg(unix)]
            (Some(config::Host::Unix(folder)), None) => (folder.display().to_string(), Route::Unix),
            (None, None) => return None,
        };
        let port = ports.get(place).or(ports.first()).copied().unwrap_or(DEFAULT_PORT);
        Some(Host { name, port, route })
    };
    let mut hosts = Vec::from_iter((0..).map_while(host));
    if hosts.is_empty() {
        return Err(refused("it names no host"));
    }
    if config.get_load_balance_hosts() == LoadBalanceHosts::Random {
        fastrand::Rng::new().shuffle(&mut hosts);
    }
    Ok(hosts)
}

impl Host {
    pub(super) fn is_socket_file(&self) -> bool {
        !matches!(self.route, Route::Lookup | Route::Ip(_))
    }

    /// Whether the URL itself shows that no network lies in between.
    pub(super) fn is_loopback(&self) -> bool {
        let has_local_name = self.name.eq_ignore_ascii_case("localhost")
            || self.name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        has_local_name && !matches!(self.route, Route::Ip(ip) if !ip.is_loopback())
    }
}

impl FromStr for SslMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "disable" => Ok(Self::Disable),
            "allow" => Ok(Self::Allow),
            "prefer" => Ok(Self::Prefer),
            "require" => Ok(Self::Require),
            "verify-ca" => Ok(Self::VerifyCa),
            "verify-full" => Ok(Self::VerifyFull),
            _ => Err(refused(
                "sslmode must be disable, allow, prefer, require, verify-ca or verify-full",
            )),
        }
    }
}

fn refused(cause: impl fmt::Display) -> Error {
    Error::invalid(format!("can't use the PostgreSQL URL: {cause}"))
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.port)
    }
}

/// Names the servers, for a message.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts = Vec::from_iter(self.hosts.iter().map(Host::to_string));
        write!(f, "PostgreSQL at {}", hosts.join(" or "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_parameters_are_taken_out_and_the_others_passed_on() {
        let url = "postgres://me:s%40cret@a:1,b:2/app?schema=my%20data&sslmode=verify-full&application_name=x&pool_size=3";
        let address: Address = url.parse().unwrap();
        assert_eq!((&*address.schema, address.pool_size), ("my data", 3));
        assert_eq!(address.config.get_password(), Some(&b"s@cret"[..]));
        assert_eq!(address.ssl_mode, Some(SslMode::VerifyFull));
        assert_eq!(address.config.get_application_name(), Some("x"));
        assert_eq!(address.to_string(), "PostgreSQL at a:1 or b:2");
    }

    #[test]
    fn a_host_is_loopback_only_if_its_name_and_its_address_are() {
        let is_loopback = |host: &str| {
            format!("postgres://me@{host}").parse::<Address>().unwrap().hosts[0].is_loopback()
        };
        assert!(["localhost", "127.0.0.2", "[::1]", "?hostaddr=::1"].into_iter().all(is_loopback));
        let others = ["localhost.test", "192.0.2.1", "localhost?hostaddr=192.0.2.1"];
        assert!(!others.into_iter().any(is_loopback));
    }

    #[test]
    fn a_bad_url_is_refused_without_its_password() {
        for url in [
            "postgres://me:x@secret@host/db",
            "postgres://me:x?secret=1@host/db",
            "postgres://me:secret/db",
            "postgres://me:secret@/db",
            "postgres://me:secret@host:port/db",
            "postgres://me:secret@a,b/db?hostaddr=::1",
            "postgres://me:secret@host/db?pool_size=0",
            "postgres://me:secret@host/db?schema=",
            "postgres://me@host/db?password=secret&sslmode=maybe",
        ] {
            let error = url.parse::<Address>().map(|address| address.to_string()).unwrap_err();
            assert!(!format!("{error} {error:?}").contains("secret"), "{error}");
        }
    }
}
