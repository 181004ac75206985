//! A connection, with the helpers that every statement goes through.

use std::path::Path;
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, Params, Row};
use turnkeep_session_store::SessionKey;
use uuid::Uuid;

use super::failure::{Attempt, Failure};

/// One connection to the database. It keeps each statement prepared.
#[derive(Debug)]
pub(super) struct Database {
    pub(super) connection: Connection,
    pub(super) path: Arc<Path>,
}

impl Database {
    /// Runs a statement, and returns how many rows it changed.
    pub(super) fn execute(&self, sql: &str, values: impl Params) -> Attempt<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(values)?)
    }

    /// Returns the first row of a query, as a tuple.
    pub(super) fn first<T>(&self, sql: &str, values: impl Params) -> Attempt<Option<T>>
    where
        T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
    {
        let mut statement = self.connection.prepare_cached(sql)?;
        Ok(statement.query_row(values, |row| T::try_from(row)).optional()?)
    }

    /// Returns what `decode` makes of each row of a query.
    pub(super) fn all<T>(
        &self,
        sql: &str,
        values: impl Params,
        decode: impl FnMut(&Row<'_>) -> Attempt<T>,
    ) -> Attempt<Vec<T>> {
        self.connection.prepare_cached(sql)?.query_and_then(values, decode)?.collect()
    }

    /// Runs `work` in a transaction that `begin` opens, and undoes it on any failure.
    pub(super) fn transaction<T>(
        &self,
        begin: &str,
        work: impl FnOnce() -> Attempt<T>,
    ) -> Attempt<T> {
        self.execute(begin, [])?;
        let outcome = work().and_then(|value| self.execute("COMMIT", []).map(|_| value));
        // After some errors SQLite has rolled back by itself.
        if !self.connection.is_autocommit() {
            self.execute("ROLLBACK", [])?;
        }
        outcome
    }
}

/// Returns a column's text or blob without a copy.
pub(super) fn bytes_at<'a>(row: &'a Row<'_>, column: usize) -> Attempt<&'a [u8]> {
    let bytes = row.get_ref(column)?.as_bytes();
    bytes.map_err(|_| Failure::Damaged("a column has the wrong type".into()))
}

pub(super) fn key_at(row: &Row<'_>, column: usize) -> Attempt<SessionKey> {
    let text = str::from_utf8(bytes_at(row, column)?);
    text.map(SessionKey::new).map_err(|_| Failure::Damaged("a key is not UTF-8".into()))
}

pub(super) fn key_bytes(key: &SessionKey) -> &[u8] {
    key.as_str().as_bytes()
}

/// Returns a number that no other lease or row has had.
pub(super) fn random_id() -> i64 {
    let (high, low) = Uuid::new_v4().as_u64_pair();
    (high ^ low).cast_signed()
}

/// Clamps a count to what SQLite can hold.
pub(super) fn integer(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
