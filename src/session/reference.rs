//! A reference to a session, for work that outlasts the turn that began it.

use std::sync::Arc;

use turnkeep_session_store::{AgentId, Row, SessionId, SessionKey};

use super::LeasedSession;
use crate::Error;
use crate::sessions::shared::Shared;
use crate::store::RowCell;

/// A session whose lease is not held, so its key may have moved on to another.
#[derive(Clone)]
pub(crate) struct SessionRef {
    pub(crate) shared: Arc<Shared>,
    pub(crate) agent: AgentId,
    pub(crate) key: SessionKey,
    pub(crate) id: SessionId,
}

impl SessionRef {
    pub(crate) async fn read_row(&self) -> Result<RowCell, Error> {
        RowCell::read(&self.shared.storage, &self.agent, &self.key).await
    }

    /// Returns whether the row still leads to this session.
    pub(crate) fn is_in(&self, row: &Row) -> bool {
        row.session_id().as_ref() == Some(&self.id)
    }

    /// Takes the lease and resumes the session, unless it has ended.
    pub(crate) async fn resume(&self) -> Result<Option<LeasedSession>, Error> {
        let lease = self.shared.lease(&self.agent, &self.key).await?;
        let cell = self.read_row().await?;
        if !cell.get().is_some_and(|row| self.is_in(row)) {
            return Ok(None);
        }
        LeasedSession::resume(&self.shared, lease, cell).await.map(Some)
    }
}

impl LeasedSession {
    pub(crate) fn reference(&self) -> SessionRef {
        SessionRef {
            shared: Arc::clone(&self.shared),
            agent: self.lease.agent().clone(),
            key: self.key().clone(),
            id: self.session_id.clone(),
        }
    }
}
