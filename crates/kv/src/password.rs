//! Passwords that stay out of URLs.

use std::sync::Arc;
use std::{fmt, io};

/// Who is logging in where, for [`Options::password`](crate::Options::password).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Login {
    /// One of the hosts in the URL, or the folder of a Unix socket.
    pub host: String,
    /// Its port.
    pub port: u16,
    /// The name of the PostgreSQL database.
    pub database: String,
    /// The role.
    pub user: String,
}

type Ask = dyn Fn(&Login) -> io::Result<Option<String>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct PasswordSource(Arc<Ask>);

impl PasswordSource {
    pub(crate) fn new(
        ask: impl Fn(&Login) -> io::Result<Option<String>> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(ask))
    }

    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "only that engine logs in"))]
    pub(crate) fn ask(&self, login: &Login) -> io::Result<Option<String>> {
        self.0(login)
    }
}

impl fmt::Debug for PasswordSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PasswordSource")
    }
}

/// Returns a location without the password that it may have as a URL, even if it is malformed.
pub fn without_password(location: &str) -> String {
    let Some(scheme) = crate::engine::scheme(location) else { return location.to_owned() };
    let rest = &location[scheme.len() + "://".len()..];
    let (user, rest) = match rest.rsplit_once('@') {
        Some((credentials, rest)) => {
            let user = credentials.split([':', '?']).next().unwrap_or_default();
            (format!("{user}@"), rest)
        }
        None => (String::new(), rest),
    };
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let is_kept = |parameter: &&str| {
        let name = parameter.split('=').next().unwrap_or_default();
        // No other parameter needs its name escaped.
        !name.is_empty() && name != "password" && !name.contains('%')
    };
    let query = Vec::from_iter(query.split('&').filter(is_kept)).join("&");
    let mark = if query.is_empty() { "" } else { "?" };
    format!("{scheme}://{user}{place}{mark}{query}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_password_is_taken_out() {
        for (given, expected) in [
            ("postgres://me:secret@a:1,b/db?schema=s", "postgres://me@a:1,b/db?schema=s"),
            ("postgres://me:se@cr?et@a/db", "postgres://me@a/db"),
            ("postgres://a/db?password=secret&user=me", "postgres://a/db?user=me"),
            ("postgres://a/db?pass%77ord=secret", "postgres://a/db"),
            ("postgres://me@a:1", "postgres://me@a:1"),
            ("/data/me:x@y?password=1", "/data/me:x@y?password=1"),
        ] {
            assert_eq!(without_password(given), expected);
        }
    }
}
