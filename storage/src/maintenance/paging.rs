//! Reads an agent's rows and logs a page at a time.

use turnkeep_session_store::{AgentId, SessionKey};

use crate::{Backend, Error, LogInfo, LogPage, ReadRows, RowPage, StoredRow};

/// A cursor over rows, newest first. A row that is written meanwhile moves ahead of the cursor.
pub(super) struct RowPages<'a> {
    backend: &'a dyn Backend,
    agent: &'a AgentId,
    prefix: &'a str,
    limit: usize,
    after: Option<(i64, SessionKey)>,
    since: i64,
    is_done: bool,
}

impl<'a> RowPages<'a> {
    pub(super) fn new(backend: &'a dyn Backend, agent: &'a AgentId, limit: usize) -> Self {
        Self { backend, agent, prefix: "", limit, after: None, since: i64::MIN, is_done: false }
    }

    /// Keeps to the keys with a prefix, and to the rows whose recency is below `before`.
    pub(super) fn matching(self, prefix: &'a str, before: Option<i64>) -> Self {
        Self { prefix, after: before.map(|recency| (recency, SessionKey::new(""))), ..self }
    }

    /// Stops after the page that reaches below this recency.
    pub(super) fn since(self, since: i64) -> Self {
        Self { since, ..self }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Vec<StoredRow>>, Error> {
        if self.is_done {
            return Ok(None);
        }
        let first = RowPage::new(self.prefix, self.limit);
        let page = self.after.as_ref().map_or(first, |(at, key)| first.starting_after(*at, key));
        let rows = page.select(self.backend.read_rows(ReadRows::paged(self.agent, page)).await?);
        self.after = rows.last().map(|last| (RowPage::recency(last.row()), last.key().clone()));
        self.is_done =
            rows.len() < self.limit || self.after.as_ref().is_none_or(|(at, _)| *at < self.since);
        Ok(Some(rows))
    }
}

/// Calls `visit` with each log whose name has the prefix.
pub(super) async fn for_each_log(
    backend: &dyn Backend,
    first: LogPage<'_>,
    mut visit: impl FnMut(&LogInfo),
) -> Result<(), Error> {
    let mut logs = backend.list_page(first).await?;
    loop {
        logs.iter().for_each(&mut visit);
        // More than was asked for means all that there is.
        let Some(last) = logs.last().filter(|_| logs.len() == first.limit()) else { return Ok(()) };
        logs = backend.list_page(first.starting_after(last.name())).await?;
    }
}
