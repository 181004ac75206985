//! Lists an agent's conversations, a page at a time.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use turnkeep_session_store::{AgentId, Row, SessionKey};
use turnkeep_storage::{ReadRows, RowPage};

use crate::{Error, Inbound, Sessions};

/// One page of conversations, from [`Sessions::list`].
#[derive(Clone, Debug)]
pub struct Listing {
    rows: Vec<(SessionKey, Row)>,
    older: Option<String>,
}

impl Listing {
    /// Returns the conversations, the one that was last used first.
    pub fn rows(&self) -> &[(SessionKey, Row)] {
        &self.rows
    }

    /// Returns the cursor of the next page, or `None` if this is the last. It is safe in a URL.
    pub fn older(&self) -> Option<&str> {
        self.older.as_deref()
    }
}

impl Sessions {
    /// Returns up to `count` of an agent's conversations whose keys begin with `prefix`, newest first.
    ///
    /// `cursor` is the [`older`](Listing::older) of the page before. End a prefix with a colon, or `ada`
    /// matches `adam` too. This is the operator's view, in which case does not count. To show people
    /// their own conversations, use [`list_threads`](Self::list_threads).
    ///
    /// # Errors
    ///
    /// [`Error::InvalidCursor`] for a cursor that no page gave. [`Error::Storage`] if the backend fails.
    /// Retry if it is `Unavailable`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::AgentId;
    ///
    /// sessions.update_row(&key, |row| row.set_lasting("title", "Capitals")).await?;
    /// let page = sessions.list(&AgentId::default(), "agent:main:telegram:", None, 20).await?;
    /// assert_eq!(page.rows()[0].1.text("title"), Some("Capitals"));
    /// assert_eq!(page.older(), None);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn list(
        &self,
        agent: &AgentId,
        prefix: &str,
        cursor: Option<&str>,
        count: usize,
    ) -> Result<Listing, Error> {
        self.list_where(agent, SessionKey::new(prefix).as_str(), cursor, count, |_| true).await
    }

    /// Returns up to `count` of the threads in a sender's chat or a group, newest first.
    ///
    /// It lists no one else's, however alike their ids are. `cursor` is as for [`list`](Self::list).
    ///
    /// # Errors
    ///
    /// As for [`list`](Self::list).
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::Inbound;
    ///
    /// for user in ["ada", "Ada"] {
    ///     let chat = Inbound::direct("web", user).with_thread("holiday");
    ///     sessions.begin(&chat).await?.finish().await?;
    /// }
    /// let page = sessions.list_threads(&Inbound::direct("web", "ada"), None, 20).await?;
    /// assert_eq!(page.rows().len(), 1);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn list_threads(
        &self,
        chat: &Inbound,
        cursor: Option<&str>,
        count: usize,
    ) -> Result<Listing, Error> {
        let route = self.config().session().route(&self.addressed(chat));
        let prefix = format!("{}:thread:", route.key());
        self.list_where(route.agent(), &prefix, cursor, count, |row| route.has_thread(row)).await
    }

    async fn list_where(
        &self,
        agent: &AgentId,
        prefix: &str,
        cursor: Option<&str>,
        count: usize,
        is_wanted: impl Fn(&Row) -> bool,
    ) -> Result<Listing, Error> {
        let mut after =
            cursor.map(|cursor| decode(cursor).ok_or(Error::InvalidCursor)).transpose()?;
        // One more shows whether another page follows.
        let (count, batch) = (count.max(1), count.max(1).saturating_add(1));
        let mut rows = Vec::new();
        while rows.len() < batch {
            let mut page = RowPage::new(prefix, batch);
            if let Some((recency, key)) = &after {
                page = page.starting_after(*recency, key);
            }
            let found =
                page.select(self.shared.backend().read_rows(ReadRows::paged(agent, page)).await?);
            let found = found.into_iter().map(|stored| (stored.key().clone(), stored.into_row()));
            let found = Vec::from_iter(found);
            let last = found.last().filter(|_| found.len() == batch);
            after = last.map(|(key, row)| (RowPage::recency(row), key.clone()));
            rows.extend(found.into_iter().filter(|(_, row)| is_wanted(row)));
            if after.is_none() {
                break;
            }
        }
        let has_older = rows.len() > count;
        rows.truncate(count);
        let older =
            rows.last().filter(|_| has_older).map(|(key, row)| encode(RowPage::recency(row), key));
        Ok(Listing { rows, older })
    }
}

fn encode(recency: i64, key: &SessionKey) -> String {
    URL_SAFE_NO_PAD.encode(serde_json::json!([recency, key]).to_string())
}

fn decode(cursor: &str) -> Option<(i64, SessionKey)> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()
}
