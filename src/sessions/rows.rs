//! Key lookups, and the reads and updates of rows that take no lease.

use serde_json::Value;
use turnkeep_session_store::{AgentId, Inbound, Row, SessionKey};
use turnkeep_storage::{ReadLog, ReadRows};

use crate::sessions::open::{self, routing};
use crate::{Error, Reader, Sessions};

impl Sessions {
    /// Returns the key that [`begin`](Self::begin) would use for a message now.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails. Retry if it is `Unavailable`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::Inbound;
    ///
    /// assert_eq!(sessions.route(&Inbound::direct("telegram", "5550101")).await?, key);
    /// assert_ne!(sessions.route(&Inbound::direct("telegram", "5550102")).await?, key);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn route(&self, inbound: &Inbound) -> Result<SessionKey, Error> {
        let route = self.shared.config.session().route(&self.addressed(inbound));
        Ok(routing::follow(&self.shared, &route).await?.key().clone())
    }

    /// Returns the key of the session that a message would join, or `None` if it would create one.
    ///
    /// Use this to show people their own history. A key from [`route`](Self::route) that has no
    /// session yet may go to another sender, whose id differs only in case, before it is read.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails. Retry if it is `Unavailable`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::Inbound;
    ///
    /// assert_eq!(sessions.find(&inbound).await?, Some(key));
    /// assert_eq!(sessions.find(&Inbound::direct("telegram", "5550102")).await?, None);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn find(&self, inbound: &Inbound) -> Result<Option<SessionKey>, Error> {
        let route = self.shared.config.session().route(&self.addressed(inbound));
        let row = routing::follow(&self.shared, &route).await?;
        Ok(row.get().map(|_| row.key().clone()))
    }

    /// Returns a read-only view of the key's current session, or `None` if it has none.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails. Retry if it is `Unavailable`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::Reader;
    ///
    /// let reader: Reader = sessions.reader(&key).await?.expect("a session");
    /// assert_eq!(reader.tail(1).await?.items()[0].message().text(), "Oslo.");
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn reader(&self, key: &SessionKey) -> Result<Option<Reader>, Error> {
        let cell = self.look_up(key).await?;
        let Some(row) = cell.get() else { return Ok(None) };
        Ok(cell.transcript().await?.map(|log| Reader::new(log, cell.key().clone(), row.clone())))
    }

    /// Returns the key's row, or `None` if it has none.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails. Retry if it is `Unavailable`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::SessionKey;
    ///
    /// assert!(sessions.row(&key).await?.is_some_and(|row| row.session_id().is_some()));
    /// assert!(sessions.row(&SessionKey::new("agent:main:unused")).await?.is_none());
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn row(&self, key: &SessionKey) -> Result<Option<Row>, Error> {
        Ok(self.look_up(key).await?.get().cloned())
    }

    /// Returns the row's `skillsSnapshot.prompt`, from the row or from the file that holds a long
    /// one.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails. Retry if it is `Unavailable`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::Row;
    ///
    /// let snapshot = serde_json::json!({"prompt": "You can check the weather."});
    /// sessions.update_row(&key, |row: &mut Row| row.set("skillsSnapshot", &snapshot)).await?;
    /// assert_eq!(sessions.skills_prompt(&key).await?.unwrap(), "You can check the weather.");
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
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

    /// Returns all of an agent's rows, in the order in which they were created. For many, use
    /// [`list`](Self::list).
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails. Retry if it is `Unavailable`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::AgentId;
    ///
    /// let rows = sessions.rows(&AgentId::default()).await?;
    /// assert_eq!(rows.iter().map(|(key, _)| key).collect::<Vec<_>>(), [&key]);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn rows(&self, agent: &AgentId) -> Result<Vec<(SessionKey, Row)>, Error> {
        let rows = self.shared.backend().read_rows(ReadRows::all(agent)).await?;
        Ok(rows.into_iter().map(|stored| (stored.key().clone(), stored.into_row())).collect())
    }

    /// Returns the agents that have anything stored.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails. Retry if it is `Unavailable`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::AgentId;
    ///
    /// assert_eq!(sessions.agents().await?, [AgentId::new("main")]);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn agents(&self) -> Result<Vec<AgentId>, Error> {
        Ok(self.shared.backend().agents().await?)
    }

    /// Updates a row without waiting for a turn, and returns it as stored.
    ///
    /// `change` is retried if another writer changed the row first.
    ///
    /// # Errors
    ///
    /// [`Error::NoSession`] if the key has no row, and [`Error::Row`] if `change` fails. Nothing is
    /// stored then. [`Error::Storage`] if the backend fails. Retry if it is `Unavailable`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::Row;
    ///
    /// let row: Row = sessions.update_row(&key, |row| row.set("label", "Trip")).await?;
    /// assert_eq!(row.label(), Some("Trip"));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn update_row(
        &self,
        key: &SessionKey,
        mut change: impl FnMut(&mut Row) -> Result<(), turnkeep_session_store::Error> + Send,
    ) -> Result<Row, Error> {
        let mut cell = self.look_up(key).await?;
        let first_read = cell.existing()?.clone();
        let dated = open::with_start(&self.shared, &cell).await?;
        cell.update(None, |stored| {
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
