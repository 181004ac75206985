//! The dumps, each restored into a database of its own.

use std::env;
use std::process::{Command, Stdio};

use futures_lite::future::block_on;
use turnkeep::Postgres;
use turnkeep_testkit::skip;
use uuid::Uuid;

use crate::{RELEASES, checks, frozen, history};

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
        block_on(async { checks::all(Postgres::connect(&url).await.unwrap()).await });
        psql(&server, ["--command", &format!("DROP DATABASE {database} WITH (FORCE)")]);
    }
}

#[test]
#[ignore = "run by tests/releases/freeze"]
fn freeze_the_database() {
    let url = env::var("TURNKEEP_POSTGRES_URL").expect("tests/releases/freeze sets this");
    block_on(async { history::write(Postgres::connect(&url).await.unwrap()).await });
}
