//! The server that `tests/postgres.sh` started, with a schema of its own for each test.

use std::any::Any;
use std::env;
use std::process::Command;

use futures_lite::future::block_on;
use parking_lot::RwLock;
use tokio_postgres::{NoTls, SimpleQueryMessage};
use turnkeep_testkit::skip;
use uuid::Uuid;

use crate::{Postgres, PostgresSettings};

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

pub(super) fn connect(url: &str, settings: PostgresSettings) -> Postgres {
    block_on(Postgres::connect_with(url, settings)).unwrap()
}
