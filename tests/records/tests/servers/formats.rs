//! What format 1 has stored in PostgreSQL.

use lodger::{Database, RecordStore};
use lodger_tests::fixtures;

#[test]
fn a_dump_opens_whole_on_another_server() {
    let server = crate::server();
    std::fs::copy(fixtures::folder(1).join("postgres.dump"), server.folder().join("dump")).unwrap();
    server.run("pg_restore", ["-e", "-d", &server.url(), "dump"]);
    let db = Database::options().create(false).open(server.url()).unwrap();
    fixtures::check(1, &|path, schema| RecordStore::open(&db, path, schema)).unwrap();
}
