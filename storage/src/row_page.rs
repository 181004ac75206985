//! One page of an agent's rows, newest first.

use std::cmp::Reverse;
use std::time::UNIX_EPOCH;

use turnkeep_session_store::{Row, SessionKey};

use crate::StoredRow;

/// The rows that a paged [`ReadRows`](crate::ReadRows) asks for.
///
/// Pages run in descending order of [`recency`](Self::recency), and then of the key's bytes. A
/// backend with an index returns just the page. Any other may return more rows, even all of them,
/// since the caller passes the answer through [`select`](Self::select).
#[derive(Clone, Copy, Debug)]
pub struct RowPage<'a> {
    prefix: &'a str,
    after: Option<(i64, &'a SessionKey)>,
    limit: usize,
}

impl<'a> RowPage<'a> {
    /// Creates the first page: at most `limit` rows whose keys begin with `prefix`.
    pub fn new(prefix: &'a str, limit: usize) -> Self {
        Self { prefix, after: None, limit }
    }

    /// Starts the page after the row that had this recency and key.
    #[must_use]
    pub fn starting_after(self, recency: i64, key: &'a SessionKey) -> Self {
        Self { after: Some((recency, key)), ..self }
    }

    /// Returns the text that every key begins with. It is no pattern.
    pub fn prefix(&self) -> &'a str {
        self.prefix
    }

    /// Returns the recency and the key of the last row of the page before.
    pub fn after(&self) -> Option<(i64, &'a SessionKey)> {
        self.after
    }

    /// Returns the maximum number of rows.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Returns the value that rows are ordered by: `updatedAt` in milliseconds since 1970, or zero
    /// if the row has no such time.
    pub fn recency(row: &Row) -> i64 {
        let age = row.updated_at().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        age.map_or(0, |age| i64::try_from(age.as_millis()).unwrap_or(i64::MAX))
    }

    /// Returns those of `rows` that are on this page, in its order.
    pub fn select(&self, rows: Vec<StoredRow>) -> Vec<StoredRow> {
        self.pick(&rows, |stored| (stored.key(), stored.row())).cloned().collect()
    }

    /// Returns the items whose rows are on this page, in its order, and sorts no others.
    pub(crate) fn pick<'r, T: Copy>(
        &self,
        items: impl IntoIterator<Item = T>,
        row_of: impl Fn(T) -> (&'r SessionKey, &'r Row),
    ) -> impl Iterator<Item = T> {
        let after = self.after.map(|(recency, key)| (recency, key.as_str()));
        let placed = |item| {
            let (key, row) = row_of(item);
            let place = key
                .as_str()
                .starts_with(self.prefix)
                .then(|| (Self::recency(row), key.as_str()))?;
            after.is_none_or(|after| place < after).then_some((Reverse(place), item))
        };
        let mut page: Vec<_> = items.into_iter().filter_map(placed).collect();
        if page.len() > self.limit {
            page.select_nth_unstable_by_key(self.limit, |(place, _)| *place);
            page.truncate(self.limit);
        }
        page.sort_unstable_by_key(|(place, _)| *place);
        page.into_iter().map(|(_, item)| item)
    }
}
