//! The server that `tests/postgres.sh` started, with a schema of its own for each test.

use std::any::Any;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use futures_lite::future::block_on;
use parking_lot::RwLock;
use tokio_postgres::{NoTls, SimpleQueryMessage};
use turnkeep_testkit::skip;
use uuid::Uuid;

use crate::{Error, Postgres, PostgresSettings};

/// A test that stops the server must have it to itself.
static USERS: RwLock<()> = RwLock::new(());

pub(super) struct Server {
    pub(super) url: String,
    _turn: Box<dyn Any>,
}

impl Server {
    pub(super) fn shared() -> Option<Self> {
        Self::new(Box::new(USERS.read()))
    }

    pub(super) fn exclusive() -> Option<Self> {
        Self::new(Box::new(USERS.write()))
    }

    fn new(turn: Box<dyn Any>) -> Option<Self> {
        let url = skip::unless_set("TURNKEEP_POSTGRES_URL")?;
        let schema = format!("test_{}", Uuid::new_v4().simple());
        let server = Self { url: format!("{url}?options=-csearch_path%3D{schema}"), _turn: turn };
        server.sql(&format!("CREATE SCHEMA {schema}"));
        Some(server)
    }

    /// Gives the test a database of its own, for a pooler passes no search path on, and building an
    /// index waits for every transaction in its database.
    pub(super) fn with_own_database() -> Option<Self> {
        Self::shared().map(Self::in_new_database)
    }

    pub(super) fn in_new_database(mut self) -> Self {
        let database = format!("test_{}", Uuid::new_v4().simple());
        self.sql(&format!("CREATE DATABASE {database}"));
        self.url = format!("{}/{database}?", self.url.rsplit_once('/').unwrap().0);
        self
    }

    /// Returns the URL that leads through PgBouncer.
    pub(super) fn pooled_url(&self) -> Option<String> {
        Some(self.url_at(place(&skip::unless_set("TURNKEEP_PGBOUNCER_URL")?)))
    }

    /// Returns the URL with other hosts and ports.
    pub(super) fn url_at(&self, hosts: &str) -> String {
        self.url.replace(place(&self.url), hosts)
    }

    /// Runs statements in a transaction that stays open until the result is dropped.
    pub(super) fn hold(&self, statements: &str) -> impl Any {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let client = runtime.block_on(async {
            let (client, connection) = tokio_postgres::connect(&self.url, NoTls).await.unwrap();
            tokio::spawn(connection);
            client.batch_execute(&format!("BEGIN; {statements}")).await.unwrap();
            client
        });
        (client, runtime)
    }

    /// Waits until a query gives these values.
    #[track_caller]
    pub(super) fn wait_for(&self, query: &str, expected: &[&str]) {
        let deadline = Instant::now() + Duration::from_secs(20);
        while self.sql(query) != expected {
            assert!(Instant::now() < deadline, "{query} still gives {:?}", self.sql(query));
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// Returns the tables that hold a word, as text or as bytes. The planner's samples count as one.
    pub(super) fn tables_with(&self, word: &str) -> Vec<String> {
        let own = "schemaname = current_schema()";
        let mut tables =
            self.sql(&format!("SELECT tablename FROM pg_tables WHERE {own} ORDER BY 1"));
        tables.push(format!("(SELECT * FROM pg_stats WHERE {own})"));
        tables.retain(|table| {
            let holds = format!("it::text ~ '{word}' OR it::text ~ encode('{word}', 'hex')");
            !self.sql(&format!("SELECT 1 FROM {table} it WHERE {holds}")).is_empty()
        });
        tables
    }

    pub(super) fn connect(&self) -> Postgres {
        connect(&self.url, PostgresSettings::default())
    }

    /// Runs statements as an operator would, and gives the first column of what they return.
    pub(super) fn sql(&self, statements: &str) -> Vec<String> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let messages = runtime.block_on(async {
            let (client, connection) = tokio_postgres::connect(&self.url, NoTls).await.unwrap();
            tokio::spawn(connection);
            client.simple_query(statements).await.unwrap()
        });
        let first_column = |message: &SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        };
        messages.iter().filter_map(first_column).collect()
    }

    pub(super) fn control(&self, action: &str) {
        let status = Command::new(env::var("TURNKEEP_POSTGRES_CONTROL").unwrap())
            .arg(action)
            .status()
            .unwrap();
        assert!(status.success(), "the server did not {action}");
    }
}

/// Returns a URL's host and port.
pub(super) fn place(url: &str) -> &str {
    url.split(['@', '/']).nth(3).unwrap()
}

pub(super) fn refusal(url: &str) -> String {
    match block_on(Postgres::connect(url)) {
        Err(Error::Refused { reason }) => reason,
        other => panic!("not refused: {other:?}"),
    }
}

pub(super) fn connect(url: &str, settings: PostgresSettings) -> Postgres {
    block_on(Postgres::connect_with(url, settings)).unwrap()
}
