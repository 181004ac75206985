//! Reads a row, and updates it by compare-and-swap.

use std::sync::Arc;

use turnkeep_session_store::{AgentId, Row, SessionKey};
use turnkeep_storage::{self as storage, Lease, ReadRows, RowChange, RowVersion, SwapRows};

use super::{Log, Storage};
use crate::Error;

/// The limit on tries of a swap. Each conflict means that another writer succeeded, so only a flood
/// of them reaches it.
pub(crate) const MAX_SWAP_ATTEMPTS: usize = 64;

/// The way in which a row is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RowWrite {
    Plain,
    /// A power cut may undo it, until the row's next write.
    Provisional,
    /// The lease's appends are synced first.
    AfterSync,
}

/// A key's row as it was last read or written.
#[derive(Debug)]
pub(crate) struct RowCell {
    storage: Arc<Storage>,
    agent: AgentId,
    key: SessionKey,
    stored: Option<(Row, RowVersion)>,
}

impl RowCell {
    pub(crate) async fn read(
        storage: &Arc<Storage>,
        agent: &AgentId,
        key: &SessionKey,
    ) -> Result<Self, Error> {
        let mut rows = storage.backend.read_rows(ReadRows::one(agent, key)).await?;
        let stored = rows.pop().map(|stored| (stored.row().clone(), stored.version()));
        Ok(Self { storage: Arc::clone(storage), agent: agent.clone(), key: key.clone(), stored })
    }

    pub(crate) async fn reread(&mut self) -> Result<(), Error> {
        *self = Self::read(&self.storage, &self.agent, &self.key).await?;
        Ok(())
    }

    pub(crate) fn agent(&self) -> &AgentId {
        &self.agent
    }

    pub(crate) fn key(&self) -> &SessionKey {
        &self.key
    }

    pub(crate) fn get(&self) -> Option<&Row> {
        self.stored.as_ref().map(|(row, _)| row)
    }

    pub(crate) fn existing(&self) -> Result<&Row, Error> {
        self.get().ok_or_else(|| Error::NoSession { key: self.key.clone() })
    }

    /// Returns the transcript that the row names, which need not exist.
    pub(crate) async fn transcript(&self) -> Result<Option<Log>, Error> {
        let Some(row) = self.get() else { return Ok(None) };
        self.storage.locate(&self.agent, &self.key, row).await
    }

    /// Stores `row`, or fails as a conflict if the stored row has changed since this cell saw it.
    pub(crate) async fn put(&mut self, lease: Option<&Lease>, row: Row) -> Result<(), Error> {
        self.put_as(RowWrite::Plain, lease, row).await
    }

    /// Stores `row` as [`put`](Self::put) does, in the given way.
    pub(crate) async fn put_as(
        &mut self,
        write: RowWrite,
        lease: Option<&Lease>,
        row: Row,
    ) -> Result<(), Error> {
        let expected = self.stored.as_ref().map(|(_, version)| *version);
        let changes = [RowChange::put(self.key.clone(), expected, row.clone())];
        let swap = SwapRows::new(&self.agent, &changes).with_durability(self.storage.durability);
        let swap = lease.map_or(swap, |lease| swap.with_lease(lease));
        let swapped = match write {
            RowWrite::Plain => self.storage.backend.swap_rows(swap),
            RowWrite::Provisional => self.storage.backend.swap_rows(swap.provisional()),
            RowWrite::AfterSync => self.storage.backend.sync_and_swap(swap),
        };
        let version = swapped.await?.pop().flatten();
        self.stored = version.map(|version| (row, version));
        Ok(())
    }

    /// Moves the row to a key that has none, in one swap, and returns what is under that key then.
    pub(crate) async fn move_to(self, lease: &Lease, key: &SessionKey) -> Result<Self, Error> {
        if let Some((row, version)) = self.stored {
            let changes =
                [RowChange::remove(self.key, version), RowChange::put(key.clone(), None, row)];
            let swap = SwapRows::new(&self.agent, &changes).with_lease(lease);
            match self.storage.backend.swap_rows(swap).await {
                Ok(_) | Err(storage::Error::Conflict { .. }) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Self::read(&self.storage, &self.agent, key).await
    }

    /// Stores the row that `change` returns, and retries whenever another writer came first. `None`
    /// from `change` leaves the row as it is.
    pub(crate) async fn update(
        &mut self,
        lease: Option<&Lease>,
        change: impl FnMut(Option<&Row>) -> Result<Option<Row>, Error> + Send,
    ) -> Result<(), Error> {
        self.update_as(RowWrite::Plain, lease, change).await
    }

    /// Changes the row as [`update`](Self::update) does, in the given way.
    pub(crate) async fn update_as(
        &mut self,
        write: RowWrite,
        lease: Option<&Lease>,
        mut change: impl FnMut(Option<&Row>) -> Result<Option<Row>, Error> + Send,
    ) -> Result<(), Error> {
        for _ in 0..MAX_SWAP_ATTEMPTS {
            let Some(row) = change(self.get())? else {
                return match lease.filter(|_| write == RowWrite::AfterSync) {
                    Some(lease) => Ok(self.storage.backend.sync(lease).await?),
                    None => Ok(()),
                };
            };
            match self.put_as(write, lease, row).await {
                Err(error) if error.is_conflict() => self.reread().await?,
                done => return done,
            }
        }
        Err(storage::Error::Conflict { what: format!("the row of {}", self.key) }.into())
    }
}
