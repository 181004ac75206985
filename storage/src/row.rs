//! Rows as a backend holds them, and changes to them.

use turnkeep_session_store::{Row, SessionKey};

/// One state of a row. Any change to the row, a person's edit included, gives it another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowVersion(u64);

impl RowVersion {
    /// Wraps a counter or a hash. Versions have no order.
    pub fn new(version: u64) -> Self {
        Self(version)
    }

    /// The number that was wrapped.
    pub fn get(self) -> u64 {
        self.0
    }
}

/// A row with its key and its version.
#[derive(Clone, Debug)]
pub struct StoredRow {
    key: SessionKey,
    row: Row,
    version: RowVersion,
}

impl StoredRow {
    /// The row that `key` has at `version`.
    pub fn new(key: SessionKey, row: Row, version: RowVersion) -> Self {
        Self { key, row, version }
    }

    /// The key that the row is stored under.
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// The row.
    pub fn row(&self) -> &Row {
        &self.row
    }

    /// The version to name when changing the row.
    pub fn version(&self) -> RowVersion {
        self.version
    }

    /// The row, without a copy.
    pub fn into_row(self) -> Row {
        self.row
    }
}

/// A change to one row, and the version that it was decided on.
#[derive(Clone, Debug)]
pub struct RowChange {
    key: SessionKey,
    expected: Option<RowVersion>,
    row: Option<Row>,
}

impl RowChange {
    /// Stores `row` if the key's row is at `expected`, or is absent when that is `None`.
    pub fn put(key: SessionKey, expected: Option<RowVersion>, row: Row) -> Self {
        Self { key, expected, row: Some(row) }
    }

    /// Removes the key's row if it is at `expected`.
    pub fn remove(key: SessionKey, expected: RowVersion) -> Self {
        Self { key, expected: Some(expected), row: None }
    }

    /// The key whose row changes.
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// The version that the row must have, or `None` if it must be absent.
    pub fn expected(&self) -> Option<RowVersion> {
        self.expected
    }

    /// The new row, or `None` for a removal.
    pub fn row(&self) -> Option<&Row> {
        self.row.as_ref()
    }
}
