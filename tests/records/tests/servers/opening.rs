//! URLs, tables, formats, and the errors of opening.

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
    let denied = ErrorKind::AccessDenied;
    check(server.url().replace('@', "x@"), denied, "password authentication failed");
    check(server.url().replace("lodger", "nobody"), denied, "\"nobody\"");
    server.sql(&format!("CREATE ROLE guest LOGIN PASSWORD '{}'", Postgres::PASSWORD));
    check(server.url().replace("lodger", "guest"), denied, "permission denied");
    check(server.url() + "x", ErrorKind::NotFound, "postgresx");
    check(server.url() + "?sslmode=require", denied, "TLS");
    check(server.url() + "?shema=a", ErrorKind::InvalidArgument, "shema");
    check(server.url().replacen("postgres", "mysql", 1), ErrorKind::InvalidArgument, "mysql://");
    assert!(!format!("{:?}", Database::open(server.url()).unwrap()).contains(Postgres::PASSWORD));
    server.crash();
    check(server.url(), ErrorKind::Unavailable, &format!("127.0.0.1:{}", server.port()));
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
