//! Finds the password that a URL leaves out: in the application, or where `psql` would.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::engine::postgres::address::{Address, Host};
use crate::{Error, ErrorKind, Login, PasswordSource, Result};

/// Looks anew for each connection, so a password can change while the process runs.
#[derive(Clone)]
pub(in crate::engine::postgres) struct PasswordLookup {
    login: Login,
    /// What the password file may call the host.
    names: Vec<String>,
    application: Option<PasswordSource>,
    file: Option<PathBuf>,
}

impl PasswordLookup {
    pub(in crate::engine::postgres) fn new(
        address: &Address,
        host: &Host,
        application: Option<PasswordSource>,
    ) -> Self {
        let user = address.config.get_user().unwrap_or_default().to_owned();
        let database = address.config.get_dbname().unwrap_or(&user).to_owned();
        let login = Login { host: host.name.clone(), port: host.port, database, user };
        let mut names = vec![host.name.clone()];
        names.extend(host.is_socket_file().then(|| "localhost".to_owned()));
        let file = address.password_file.clone().or_else(default_file);
        Self { login, names, application, file }
    }

    /// Blocks for as long as the application takes.
    pub(in crate::engine::postgres) fn run(&self) -> Result<Option<Vec<u8>>> {
        let given = self.application.as_ref().map_or(Ok(None), |source| source.ask(&self.login));
        let given = given.map_err(|error| {
            let message = format!("the application can't give the password: {error}");
            Error::caused_by(ErrorKind::Unavailable, message, error)
        })?;
        let in_environment = || env::var_os("PGPASSWORD").filter(|password| !password.is_empty());
        let found = given.map(String::into_bytes);
        let found = found.or_else(|| Some(in_environment()?.into_encoded_bytes()));
        Ok(found.or_else(|| self.look_in_file()))
    }

    fn look_in_file(&self) -> Option<Vec<u8>> {
        let file = self.file.as_ref()?;
        match read_private(file) {
            Ok(entries) => self.first_match(&entries),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => {
                tracing::warn!(file = %file.display(), %error, "ignoring the password file");
                None
            }
        }
    }

    /// Each line is `host:port:database:user:password`, and `*` stands for any.
    fn first_match(&self, entries: &[u8]) -> Option<Vec<u8>> {
        let entries = entries.strip_prefix("\u{feff}".as_bytes()).unwrap_or(entries);
        let fits = |field: &Field, wanted: &str| field.is_any() || field.text == wanted.as_bytes();
        entries.split(|byte| b"\r\n".contains(byte)).find_map(|line| {
            let fields = fields(line);
            let [host, port, database, user, password] = fields.first_chunk()?;
            let is_match = self.names.iter().any(|name| fits(host, name))
                && fits(port, &self.login.port.to_string())
                && fits(database, &self.login.database)
                && fits(user, &self.login.user);
            is_match.then(|| password.text.clone())
        })
    }
}

#[derive(Default)]
struct Field {
    text: Vec<u8>,
    has_escape: bool,
}

impl Field {
    fn is_any(&self) -> bool {
        self.text == b"*" && !self.has_escape
    }
}

/// Splits a line at each colon that has no backslash before it.
fn fields(line: &[u8]) -> Vec<Field> {
    let mut fields = Vec::new();
    let mut field = Field::default();
    let mut bytes = line.iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b':' => fields.push(std::mem::take(&mut field)),
            b'\\' => {
                field.has_escape = true;
                field.text.push(bytes.next().unwrap_or(byte));
            }
            _ => field.text.push(byte),
        }
    }
    fields.push(field);
    fields
}

fn default_file() -> Option<PathBuf> {
    if cfg!(windows) {
        Some(super::tls::settings_folder()?.join("pgpass.conf"))
    } else {
        Some(env::home_dir()?.join(".pgpass"))
    }
}

fn read_private(file: &Path) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(file)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it isn't a plain file"));
    }
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&metadata) & 0o077 != 0 {
        return Err(io::Error::other("others have access to it; give it mode 0600"));
    }
    fs::read(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(url: &str, entries: &[u8]) -> Option<Vec<u8>> {
        let address: Address = url.parse().unwrap();
        PasswordLookup::new(&address, &address.hosts[0], None).first_match(entries)
    }

    #[test]
    fn the_first_line_that_fits_gives_the_password() {
        let entries = b"\xef\xbb\xbfdb:1:app:me:first\r\n\
            #db:2:app:me:a comment\n\n\
            db:2:app:me\n\
            \\*:2:app:me:a host called star\n\
            \\:\\:1:*:*:*:a\\:b\\\\c \xff:ignored\n\
            localhost:*:*:*:a socket\n\
            *:*:me:*:by default\n\
            *:*:*:me:last";
        for (place, expected) in [
            ("me@db:1/app", Some(&b"first"[..])),
            ("me@db:2/app", Some(b"last")),
            ("me@[::1]/app", Some(b"a:b\\c \xff")),
            ("me@%2Frun/app", Some(b"a socket")),
            ("me@db", Some(b"by default")),
            ("you@db:1/app", None),
        ] {
            assert_eq!(find(&format!("postgres://{place}"), entries).as_deref(), expected);
        }
    }
}
