//! Lists an agent's conversations, a page at a time.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use turnkeep_session_store::{AgentId, Row, SessionKey};
use turnkeep_storage::{ReadRows, RowPage};

use crate::{Error, Sessions};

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
    /// matches `adam` too. Senders choose their own ids, so before you show a row to a user, check an
    /// owner that you have stored with [`Row::set_lasting`].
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
        let after = cursor.map(|cursor| decode(cursor).ok_or(Error::InvalidCursor)).transpose()?;
        let (prefix, count) = (SessionKey::new(prefix), count.max(1));
        // One more shows whether another page follows.
        let mut page = RowPage::new(prefix.as_str(), count.saturating_add(1));
        if let Some((recency, key)) = &after {
            page = page.starting_after(*recency, key);
        }
        let found =
            page.select(self.shared.backend().read_rows(ReadRows::paged(agent, page)).await?);
        let has_older = found.len() > count;
        let rows =
            found.into_iter().take(count).map(|stored| (stored.key().clone(), stored.into_row()));
        let rows = Vec::from_iter(rows);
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
