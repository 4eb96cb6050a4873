//! URLs, tables, formats, passwords and TLS.

use std::thread;

use lodger::{Database, ErrorKind};
use lodger_servers::Postgres;

use crate::{failure, player, server, store};

#[test]
fn tables_are_made_once_in_the_named_schema_and_only_on_request() {
    let server = server();
    let url = format!("{}?schema=it%27s%20%22ours%22", server.url());
    assert_eq!(failure(Database::options().create(false).open(&url)), Some(ErrorKind::NotFound));
    thread::scope(|scope| {
        for id in 0..6 {
            let url = &url;
            scope.spawn(move || {
                store(&Database::open(url).unwrap(), "a").save(&player(id)).unwrap()
            });
        }
    });
    let schemas = "SELECT DISTINCT schemaname FROM pg_tables WHERE tablename LIKE 'lodger%'";
    assert_eq!(server.sql(schemas), "it's \"ours\"");
    assert_eq!(store(&Database::open(&url).unwrap(), "a").changes(None).unwrap().changes.len(), 6);
    assert_eq!(Database::open(server.url()).unwrap().tenants().count(), 0);

    server.sql("UPDATE lodger.lodger_format SET version = '99'");
    assert_eq!(failure(Database::open(server.url())), Some(ErrorKind::UnsupportedFormat));
}

#[test]
fn errors_name_their_cause_and_never_the_password() {
    let server = server();
    let check = |url: String, kind, cause: &str| {
        let error = Database::open(url).unwrap_err();
        let text = format!("{error} {error:?}");
        assert!(text.contains(cause) && !text.contains(Postgres::PASSWORD), "{text}");
        assert_eq!(error.kind(), kind, "{text}");
    };
    check(server.url().replace('@', "x@"), ErrorKind::Storage, "password authentication failed");
    check(server.url() + "x", ErrorKind::NotFound, "postgresx");
    check(server.url() + "?sslmode=require", ErrorKind::Storage, "TLS");
    check(server.url() + "?shema=a", ErrorKind::InvalidArgument, "shema");
    check(server.url().replacen("postgres", "mysql", 1), ErrorKind::InvalidArgument, "mysql://");
    assert!(!format!("{:?}", Database::open(server.url()).unwrap()).contains(Postgres::PASSWORD));
    server.crash();
    check(server.url(), ErrorKind::Unavailable, &format!("127.0.0.1:{}", server.port()));
}

#[test]
fn tls_is_used_when_offered_and_the_certificate_checked_on_request() {
    let server = server();
    for name in ["server", "stranger"] {
        let flags = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
             -keyout data/{name}.key -out data/{name}.crt"
        );
        server.run("openssl", flags.split_whitespace());
    }
    server.sql("ALTER SYSTEM SET ssl = on");
    server.crash();
    server.resume();

    let trusting = |name| {
        format!("sslmode=verify-full&sslrootcert={}/data/{name}.crt", server.folder().display())
    };
    for (parameters, is_encrypted) in
        [("", "t"), ("sslmode=disable", "f"), (&trusting("server"), "t")]
    {
        let name = format!("test{}", parameters.len());
        let db = Database::open(format!("{}?application_name={name}&{parameters}", server.url()))
            .unwrap();
        store(&db, "a").save(&player(1)).unwrap();
        let ssl = format!(
            "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = '{name}'"
        );
        assert_eq!(server.sql(&ssl), is_encrypted);
    }
    let error = Database::open(format!("{}?{}", server.url(), trusting("stranger"))).unwrap_err();
    assert!(error.to_string().contains("certificate"), "{error}");
}

#[test]
fn it_can_be_opened_used_and_dropped_inside_an_async_task() {
    let server = server();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let store = store(&Database::open(server.url()).unwrap(), "a");
        (0..100).for_each(|id| store.save(&player(id)).unwrap());
        assert_eq!(store.load(("", 7)).unwrap(), Some(player(7)));
    });
}
