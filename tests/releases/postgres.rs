//! The dumps, each restored into a database of its own.

use std::env;
use std::process::{Command, Stdio};
use std::time::Duration;

use futures_lite::future::block_on;
use turnkeep::Postgres;
use turnkeep::storage::PostgresSettings;
use turnkeep_testkit::skip;
use uuid::Uuid;

use crate::{RELEASES, checks, frozen, history};

/// Fails unless the tables have gained their indexes, at the version that release 0.1 can start on.
const IS_UPGRADED: &str = "DO $$ BEGIN
    ASSERT (SELECT max(version) FROM turnkeep_schema) = 1;
    ASSERT (SELECT count(*) FROM pg_index WHERE indrelid = 'turnkeep_rows'::regclass AND indisvalid) = 3;
END $$";

fn psql(url: &str, arguments: [&str; 2]) {
    let mut command = Command::new("psql");
    command.args([url, "--no-psqlrc", "--set=ON_ERROR_STOP=1"]).args(arguments);
    assert!(command.stdout(Stdio::null()).status().unwrap().success(), "{arguments:?}");
}

#[test]
fn the_dump_of_every_release_opens_whole() {
    let Some(server) = skip::unless_set("TURNKEEP_POSTGRES_URL") else { return };
    for release in RELEASES {
        let database = format!("release_{}", Uuid::new_v4().simple());
        psql(&server, ["--command", &format!("CREATE DATABASE {database}")]);
        let url = format!("{}/{database}", server.rsplit_once('/').unwrap().0);
        psql(&url, ["--file", frozen(release, "postgres.sql").to_str().unwrap()]);
        // Patient, so that the indexes are built by the time that it has connected.
        let settings = PostgresSettings::default().with_timeout(Duration::from_mins(3));
        block_on(checks::all(block_on(Postgres::connect_with(&url, settings)).unwrap(), release));
        psql(&url, ["--command", IS_UPGRADED]);
        psql(&server, ["--command", &format!("DROP DATABASE {database} WITH (FORCE)")]);
    }
}

#[test]
#[ignore = "run by tests/releases/freeze"]
fn freeze_the_database() {
    let url = env::var("TURNKEEP_POSTGRES_URL").expect("tests/releases/freeze sets this");
    block_on(async { history::write(Postgres::connect(&url).await.unwrap()).await });
}
