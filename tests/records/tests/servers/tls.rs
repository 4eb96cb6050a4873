//! Certificates and `sslmode`, compared with what `psql` does.
//!
//! Every connection goes to loopback. A host counts as remote by its name, which `hostaddr` keeps
//! from being looked up.

use std::fs;

use lodger::kv::{self, ErrorKind};
use lodger_servers::Postgres;

const HOST: &str = "db.test";
const NEW_KEY: &str = "-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
const AUTHORITY: &str = "basicConstraints=critical,CA:TRUE";

/// A server, and a folder of certificates with `root` among them.
struct Site(Postgres);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Encrypted,
    Plain,
    Refused,
}

impl Site {
    fn new() -> Self {
        let site = Self(Postgres::start("fsync = off\nlog_connections = on"));
        site.self_signed("root", "root");
        site
    }

    fn openssl(&self, arguments: &str) {
        self.0.run("openssl", arguments.split_whitespace());
    }

    /// As in PostgreSQL's manual: it is an authority's, and names its host only as the common name.
    fn self_signed(&self, file: &str, name: &str) {
        let files = format!("-keyout {file}.key -out {file}.crt");
        self.openssl(&format!("req -new -x509 -text -days 9 {NEW_KEY} -subj /CN={name} {files}"));
    }

    /// With no extensions it has version 1, as in PostgreSQL's manual.
    fn issue(&self, file: &str, name: &str, issuer: &str, extensions: &str) {
        self.openssl(&format!("req -new {NEW_KEY} -subj /CN={name} -keyout {file}.key -out csr"));
        fs::write(self.0.folder().join("extensions"), extensions).unwrap();
        let days = if file == "expired" { -1 } else { 9 };
        self.openssl(&format!(
            "x509 -req -in csr -days {days} -CA {issuer}.crt -CAkey {issuer}.key -out {file}.crt {}",
            if extensions.is_empty() { "" } else { "-extfile extensions" }
        ));
    }

    /// Makes the server present a chain, whose first certificate is its own.
    fn present(&self, chain: &[&str]) {
        let certificates = Vec::from_iter(chain.iter().map(|file| format!("{file}.crt")));
        let script = format!(
            "cat {} > data/server.crt; cp {}.key data/server.key; echo ssl=on >> data/postgresql.conf",
            certificates.join(" "),
            chain[0]
        );
        self.0.run("sh", ["-c", &script]);
        self.0.reload();
    }

    fn allow_only(&self, rule: &str) {
        fs::write(self.0.folder().join("data/pg_hba.conf"), rule).unwrap();
        self.0.reload();
    }

    /// In `parameters`, `$` stands for the folder.
    fn url(&self, host: &str, parameters: &str) -> String {
        let parameters = parameters.replace('$', &format!("{}/", self.0.folder().display()));
        let url = self.0.url().replace("127.0.0.1", host) + "?hostaddr=127.0.0.1";
        if parameters.is_empty() { url } else { format!("{url}&{parameters}") }
    }

    fn connect(&self, host: &str, parameters: &str) -> kv::Result<Outcome> {
        let url = self.url(host, parameters);
        let logged = self.0.log().len();
        kv::Database::open(url)?.read(|tx| tx.get("key"))?;
        let log = self.0.log();
        let login = log[logged..].lines().rfind(|line| line.contains("connection authorized"));
        let is_encrypted = login.unwrap().contains("SSL enabled");
        Ok(if is_encrypted { Outcome::Encrypted } else { Outcome::Plain })
    }

    #[track_caller]
    fn check_like_psql(&self, host: &str, parameters: &str) -> Outcome {
        let ssl = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        let expected = match self.0.try_sql(&self.url(host, parameters), ssl).as_deref() {
            Some("t") => Outcome::Encrypted,
            Some(_) => Outcome::Plain,
            None => Outcome::Refused,
        };
        let found = self.connect(host, parameters);
        let outcome = found.clone().or_else(|error| match error.kind() {
            ErrorKind::AccessDenied => Ok(Outcome::Refused),
            kind => Err(kind),
        });
        assert_eq!(outcome, Ok(expected), "{host} with {parameters}: {found:?}");
        expected
    }

    #[track_caller]
    fn check_refused(&self, host: &str, parameters: &str, kind: ErrorKind, advice: &str) {
        let error = self.connect(host, parameters).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(advice), "{error:?}");
    }
}

#[test]
fn every_sslmode_means_what_it_does_to_psql() {
    let site = Site::new();
    site.issue("leaf", HOST, "root", "");
    site.self_signed("stranger", "root");
    let mut outcomes = Vec::new();
    let mut compare = || {
        for mode in ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] {
            for (host, root) in [
                (HOST, ""),
                (HOST, "&sslrootcert=$root.crt"),
                (HOST, "&sslrootcert=$stranger.crt"),
                ("other.test", "&sslrootcert=$root.crt"),
            ] {
                outcomes.push(site.check_like_psql(host, &format!("sslmode={mode}{root}")));
            }
        }
    };
    compare();
    site.present(&["leaf"]);
    compare();
    for rule in ["hostssl all all 127.0.0.1/32 md5", "hostnossl all all 127.0.0.1/32 md5"] {
        site.allow_only(rule);
        compare();
    }
    for outcome in [Outcome::Encrypted, Outcome::Plain, Outcome::Refused] {
        assert!(outcomes.iter().filter(|it| **it == outcome).count() > 10, "{outcomes:?}");
    }
}

#[test]
fn a_certificate_passes_if_it_does_with_psql() {
    let site = Site::new();
    site.self_signed("own", HOST);
    site.self_signed("impostor", "root");
    site.issue("version1", HOST, "root", "");
    site.issue("expired", HOST, "root", "");
    site.issue("forged", HOST, "impostor", "");
    site.issue("named", HOST, "root", "subjectAltName=DNS:*.db.test,IP:127.0.0.1");
    site.issue("for_clients", HOST, "root", "extendedKeyUsage=clientAuth");
    let issuers = [
        ("middle", AUTHORITY.to_owned()),
        ("no_authority", "basicConstraints=CA:FALSE".to_owned()),
        ("old", String::new()),
        ("no_signer", format!("{AUTHORITY}\nkeyUsage=digitalSignature")),
        ("last", format!("{AUTHORITY},pathlen:0")),
        ("limited", format!("{AUTHORITY}\nnameConstraints=permitted;DNS:elsewhere.test")),
    ];
    let named = format!("subjectAltName=DNS:{HOST}");
    for (issuer, extensions) in &issuers {
        site.issue(issuer, issuer, "root", extensions);
        site.issue(&format!("under_{issuer}"), HOST, issuer, &named);
    }
    site.issue("common_name", HOST, "limited", "basicConstraints=CA:FALSE");
    site.issue("too_deep", "too_deep", "last", AUTHORITY);
    site.issue("under_too_deep", HOST, "too_deep", &named);
    site.issue("unnamed", HOST, "middle", "basicConstraints=CA:FALSE");

    let cases: &[(&[&str], &str, &str, bool)] = &[
        (&["own"], "own", HOST, true),
        (&["own"], "own", "other.test", false),
        (&["own"], "root", HOST, false),
        (&["version1"], "root", "DB.test", true),
        (&["expired"], "root", HOST, false),
        (&["forged", "impostor"], "root", HOST, false),
        (&["named"], "root", "one.db.test", true),
        (&["named"], "root", "127.0.0.1", true),
        (&["named"], "root", "one.two.db.test", false),
        (&["named"], "root", HOST, false),
        (&["for_clients"], "root", HOST, false),
        (&["under_middle", "middle"], "root", HOST, true),
        (&["unnamed", "middle"], "root", HOST, true),
        (&["under_middle"], "root", HOST, false),
        (&["under_last", "last"], "root", HOST, true),
        (&["under_too_deep", "too_deep", "last"], "root", HOST, false),
        (&["under_no_authority", "no_authority"], "root", HOST, false),
        (&["under_old", "old"], "root", HOST, false),
        (&["under_no_signer", "no_signer"], "root", HOST, false),
        (&["under_limited", "limited"], "root", HOST, false),
        (&["common_name", "limited"], "root", HOST, false),
    ];
    for &(chain, root, host, passes) in cases {
        site.present(chain);
        let outcome =
            site.check_like_psql(host, &format!("sslmode=verify-full&sslrootcert=${root}.crt"));
        assert_eq!(outcome == Outcome::Encrypted, passes, "{chain:?} for {host}");
    }

    // Only here is `psql` more lenient, and the error says what to change.
    site.issue("old_leaf", HOST, "middle", "");
    site.present(&["old_leaf", "middle"]);
    site.check_refused(HOST, "sslrootcert=$root.crt", ErrorKind::AccessDenied, "direct issuer");
    assert_eq!(site.connect(HOST, "sslrootcert=$middle.crt").unwrap(), Outcome::Encrypted);
}

#[test]
fn rsa_keys_and_both_versions_of_tls_work() {
    let site = Site::new();
    site.openssl("req -new -x509 -nodes -subj /CN=root -keyout root.key -out root.crt");
    site.openssl(&format!("req -new -nodes -subj /CN={HOST} -keyout leaf.key -out csr"));
    site.openssl("x509 -req -in csr -CA root.crt -CAkey root.key -out leaf.crt");
    site.present(&["leaf"]);
    for version in ["TLSv1.2", "TLSv1.3"] {
        site.0.set("ssl_max_protocol_version", version);
        assert_eq!(site.connect(HOST, "sslrootcert=$root.crt").unwrap(), Outcome::Encrypted);
        assert!(site.0.log().contains(&format!("protocol={version}")));
    }
}

#[test]
fn with_no_sslmode_a_remote_host_must_prove_itself_and_a_local_one_need_not() {
    let site = Site::new();
    let denied = ErrorKind::AccessDenied;
    site.check_refused(HOST, "", denied, "sslmode=disable");
    assert_eq!(site.connect("localhost", "").unwrap(), Outcome::Plain);

    site.issue("leaf", HOST, "root", "");
    site.present(&["leaf"]);
    site.check_refused(HOST, "", denied, "sslrootcert");
    site.check_refused("other.test", "sslrootcert=$root.crt", denied, "sslmode=verify-ca");
    site.check_refused("localhost", "sslrootcert=$root.crt", denied, HOST);
    site.check_refused(HOST, "sslrootcert=$missing", ErrorKind::InvalidArgument, "missing");
    assert_eq!(site.connect(HOST, "sslrootcert=$root.crt").unwrap(), Outcome::Encrypted);
    assert_eq!(site.connect("localhost", "").unwrap(), Outcome::Encrypted);
}

#[test]
fn a_client_certificate_takes_the_place_of_a_password() {
    let site = Site::new();
    site.issue("leaf", HOST, "root", "");
    site.issue("version1", "lodger", "root", "");
    site.issue("version3", "lodger", "root", "extendedKeyUsage=clientAuth");
    site.self_signed("stranger", "lodger");
    site.0.set("ssl_ca_file", "../root.crt");
    site.present(&["leaf"]);
    site.allow_only("hostssl all all 127.0.0.1/32 cert");

    let using = |certificate: &str, key: &str| {
        format!("sslmode=require&sslcert=${certificate}.crt&sslkey=${key}.key")
    };
    for (file, outcome) in [
        ("version1", Outcome::Encrypted),
        ("version3", Outcome::Encrypted),
        ("stranger", Outcome::Refused),
    ] {
        assert_eq!(site.check_like_psql(HOST, &using(file, file)), outcome);
    }
    site.check_refused(HOST, "sslmode=require", ErrorKind::AccessDenied, "client certificate");
    let invalid = ErrorKind::InvalidArgument;
    site.check_refused(HOST, &using("version1", "version3"), invalid, "is not the key of");
    site.openssl("pkey -in version1.key -aes128 -passout pass:phrase -out locked.key");
    site.check_refused(HOST, &using("version1", "locked"), invalid, "openssl pkey");
}
