//! A `postgres://` URL. Nothing that is made from it can show the password.

use std::fmt;
use std::num::NonZero;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use crate::{Error, Result};

/// PostgreSQL cuts a longer name short, and two databases could then share their tables.
const LONGEST_NAME: usize = 63;

pub(super) struct Address {
    pub(super) config: Config,
    pub(super) schema: String,
    pub(super) pool_size: usize,
    /// How long to wait for a connection, and for an answer.
    pub(super) timeout: Duration,
    pub(super) verifies: bool,
    pub(super) root_certificates: Option<PathBuf>,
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
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let mut address = Self {
            config: Config::new(),
            schema: "lodger".to_owned(),
            pool_size: 16,
            timeout: Duration::from_secs(30),
            verifies: false,
            root_certificates: None,
        };
        let (mut others, mut needs_tls) = (Vec::new(), false);
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            let text = || percent_decode_str(value).decode_utf8().map_err(refused);
            let count = || {
                let fault = format!("{name} must be a whole number from 1 to 65535");
                value.parse().map(NonZero::<u16>::get).map_err(|_| refused(fault))
            };
            match (name, value) {
                ("schema", _) => address.schema = text()?.into(),
                ("pool_size", _) => address.pool_size = count()?.into(),
                ("timeout", _) => address.timeout = Duration::from_secs(count()?.into()),
                ("sslrootcert", "system") | ("sslmode", "verify-ca" | "verify-full") => {
                    needs_tls = true;
                }
                ("sslrootcert", _) => address.root_certificates = Some(text()?.into_owned().into()),
                _ => others.push(parameter),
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
        address.verifies = needs_tls || address.root_certificates.is_some();
        if address.verifies && (needs_tls || config.get_ssl_mode() == SslMode::Prefer) {
            config.ssl_mode(SslMode::Require);
        }
        if config.get_hosts().len() > 1 && !query.contains("target_session_attrs") {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(Duration::from_secs(5));
        }
        if config.get_application_name().is_none() {
            config.application_name("lodger");
        }
        Ok(address)
    }
}

fn refused(cause: impl fmt::Display) -> Error {
    Error::invalid(format!("can't use the PostgreSQL URL: {cause}"))
}

/// Names the servers, for a message.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = self.config.get_ports();
        f.write_str("PostgreSQL")?;
        for (place, host) in self.config.get_hosts().iter().enumerate() {
            f.write_str(if place == 0 { " at " } else { " or " })?;
            match host {
                Host::Tcp(name) => f.write_str(name)?,
                #[cfg(unix)]
                Host::Unix(folder) => folder.display().fmt(f)?,
            }
            write!(f, ":{}", ports.get(place).or(ports.first()).unwrap_or(&5432))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_parameters_are_taken_out_and_the_others_passed_on() {
        let url = "postgres://me:s%40cret@a:1,b:2/app?schema=my%20data&sslmode=verify-full&application_name=x&pool_size=3";
        let address: Address = url.parse().unwrap();
        assert_eq!((&*address.schema, address.pool_size, address.verifies), ("my data", 3, true));
        assert_eq!(address.config.get_password(), Some(&b"s@cret"[..]));
        assert_eq!(address.config.get_ssl_mode(), SslMode::Require);
        assert_eq!(address.config.get_application_name(), Some("x"));
        assert_eq!(address.to_string(), "PostgreSQL at a:1 or b:2");
    }

    #[test]
    fn a_bad_url_is_refused_without_its_password() {
        for url in [
            "postgres://me:x@secret@host/db",
            "postgres://me:x?secret=1@host/db",
            "postgres://me:secret/db",
            "postgres://me:secret@host:port/db",
            "postgres://me:secret@host/db?pool_size=0",
            "postgres://me:secret@host/db?schema=",
            "postgres://me@host/db?password=secret&sslmode=maybe",
        ] {
            let error = url.parse::<Address>().map(|address| address.to_string()).unwrap_err();
            assert!(!format!("{error} {error:?}").contains("secret"), "{error}");
        }
    }
}
