//! Rows as a backend holds them, and changes to them.

use turnkeep_session_store::{Row, SessionKey};

/// The version of a row, for compare-and-swap. Any change to the row, a person's edit included,
/// gives it another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowVersion(u64);

impl RowVersion {
    /// Creates a version from a counter or a hash. Versions have no order.
    pub fn new(version: u64) -> Self {
        Self(version)
    }

    /// Returns the version's counter or hash.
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
    /// Creates a stored row from its key, content and version.
    pub fn new(key: SessionKey, row: Row, version: RowVersion) -> Self {
        Self { key, row, version }
    }

    /// Returns the key that the row is stored under.
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// Returns the row's content.
    pub fn row(&self) -> &Row {
        &self.row
    }

    /// Returns the version to name when changing the row.
    pub fn version(&self) -> RowVersion {
        self.version
    }

    /// Converts this into the row's content, without a copy.
    pub fn into_row(self) -> Row {
        self.row
    }
}

/// A put or removal of one row, conditional on the row's current version.
#[derive(Clone, Debug)]
pub struct RowChange {
    key: SessionKey,
    expected: Option<RowVersion>,
    row: Option<Row>,
}

impl RowChange {
    /// Creates a change that stores `row` if the key's row is at `expected`, or is absent when that
    /// is `None`.
    pub fn put(key: SessionKey, expected: Option<RowVersion>, row: Row) -> Self {
        Self { key, expected, row: Some(row) }
    }

    /// Creates a change that removes the key's row if it is at `expected`.
    pub fn remove(key: SessionKey, expected: RowVersion) -> Self {
        Self { key, expected: Some(expected), row: None }
    }

    /// Returns the key whose row changes.
    pub fn key(&self) -> &SessionKey {
        &self.key
    }

    /// Returns the version that the row must have, or `None` if it must be absent.
    pub fn expected(&self) -> Option<RowVersion> {
        self.expected
    }

    /// Returns the new row, or `None` for a removal.
    pub fn row(&self) -> Option<&Row> {
        self.row.as_ref()
    }
}
