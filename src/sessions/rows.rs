//! Key lookups, and the reads and updates of rows that take no lease.

use serde_json::Value;
use turnkeep_session_store::{AgentId, Inbound, Row, SessionKey};
use turnkeep_storage::{ReadLog, ReadRows};

use crate::sessions::open::{self, routing};
use crate::{Error, Reader, Sessions};

impl Sessions {
    /// The key that [`begin`](Self::begin) would use for a message now.
    pub async fn route(&self, inbound: &Inbound) -> Result<SessionKey, Error> {
        let route = self.shared.config.session().route(&self.addressed(inbound));
        Ok(routing::follow(&self.shared, &route).await?.key().clone())
    }

    /// The key of the session that a message would join, or `None` if it would open one.
    ///
    /// Use this to show people their own history. A key from [`route`](Self::route) that has no
    /// session yet may go to another sender, whose id differs only in case, before it is read.
    pub async fn find(&self, inbound: &Inbound) -> Result<Option<SessionKey>, Error> {
        let route = self.shared.config.session().route(&self.addressed(inbound));
        let row = routing::follow(&self.shared, &route).await?;
        Ok(row.get().map(|_| row.key().clone()))
    }

    /// A view of the key's current session, or `None` if it has none.
    pub async fn reader(&self, key: &SessionKey) -> Result<Option<Reader>, Error> {
        let cell = self.look_up(key).await?;
        let Some(row) = cell.get() else { return Ok(None) };
        let log = self.shared.storage.locate(cell.agent(), cell.key(), row).await?;
        Ok(log.map(|log| Reader::new(log, row.clone())))
    }

    /// The key's row, if it has one.
    pub async fn row(&self, key: &SessionKey) -> Result<Option<Row>, Error> {
        Ok(self.look_up(key).await?.get().cloned())
    }

    /// The row's `skillsSnapshot.prompt`, whether it is in the row or, being long, in a file.
    pub async fn skills_prompt(&self, key: &SessionKey) -> Result<Option<String>, Error> {
        let cell = self.look_up(key).await?;
        let Some(row) = cell.get() else { return Ok(None) };
        let snapshot: Value = row.get("skillsSnapshot").unwrap_or_default();
        let (None, Some(name)) = (snapshot["prompt"].as_str(), row.skills_prompt_file()) else {
            return Ok(snapshot["prompt"].as_str().map(String::from));
        };
        let file = self.shared.backend().read(ReadLog::last(cell.agent(), &name, u64::MAX)).await?;
        Ok(file.map(|file| String::from_utf8_lossy(file.bytes()).into_owned()))
    }

    /// All of an agent's rows, in the order in which they were created.
    pub async fn rows(&self, agent: &AgentId) -> Result<Vec<(SessionKey, Row)>, Error> {
        let rows = self.shared.backend().read_rows(ReadRows::all(agent)).await?;
        Ok(rows.into_iter().map(|stored| (stored.key().clone(), stored.into_row())).collect())
    }

    /// The agents that have anything stored.
    pub async fn agents(&self) -> Result<Vec<AgentId>, Error> {
        Ok(self.shared.backend().agents().await?)
    }

    /// Changes a row without waiting for a turn, and gives it as stored. `change` runs again if
    /// another writer changed the row first.
    pub async fn update_row(
        &self,
        key: &SessionKey,
        mut change: impl FnMut(&mut Row) -> Result<(), turnkeep_session_store::Error> + Send,
    ) -> Result<Row, Error> {
        let (storage, mut cell) = (&self.shared.storage, self.look_up(key).await?);
        let first_read = cell.existing()?.clone();
        let dated = open::with_start(&self.shared, cell.agent(), cell.key(), &first_read).await?;
        cell.update(storage, None, |stored| {
            let Some(stored) = stored else { return Ok(None) };
            let mut row = if *stored == first_read { &dated } else { stored }.clone();
            row.touch(self.shared.now());
            change(&mut row)?;
            Ok(Some(row))
        })
        .await?;
        cell.existing().cloned()
    }
}
