//! The [`Backend`] methods of [`Files`]. Each makes one trip to the blocking pool.

use std::fs::{self, File};
use std::sync::Arc;

use turnkeep_session_store::{AgentId, SessionKey};

use super::disk::{self, At};
use super::file_lease::FileLease;
use super::folder::Folder;
use super::lock_set::{LockSet, Writing};
use super::log_file::{self, LogFile};
use super::{Files, pool};
use crate::queue::Deadline;
use crate::{
    Append, Backend, Chunk, Durability, Error, Layout, Lease, LeaseRequest, ListFolder, Locate,
    LockLog, LockSettings, LogInfo, Pending, Position, ReadLog, ReadRows, Remove, Rename,
    RowVersion, StoredRow, SwapRows,
};

impl Backend for Files {
    fn lease<'a>(&'a self, request: LeaseRequest<'a>) -> Pending<'a, Lease> {
        Box::pin(async move {
            let deadline = Deadline::after(request.timeout());
            let ticket = self.queue.acquire(&request).await?;
            let file_lease =
                FileLease::begin(self.folder(request.agent()), &request, ticket, deadline);
            Ok(Lease::new(request.agent().clone(), request.key().clone(), file_lease.await?))
        })
    }

    fn release(&self, lease: Lease) -> Pending<'_, ()> {
        let file_lease = lease.hold::<Arc<FileLease>>().cloned();
        drop(lease);
        Box::pin(async move {
            let Some(file_lease) = file_lease else { return Ok(()) };
            file_lease.end().await
        })
    }

    fn leased<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<SessionKey>> {
        let folder = self.folder(agent);
        Box::pin(async move {
            let claimed = pool::run(move || folder.claims.keys()).await?;
            let mut keys = self.queue.held(agent);
            keys.extend(claimed.iter().map(|key| SessionKey::new(key)));
            keys.sort_unstable();
            keys.dedup();
            Ok(keys)
        })
    }

    fn lock_log<'a>(&'a self, request: LockLog<'a>) -> Pending<'a, ()> {
        let (lease, name) = (request.lease(), request.log().to_owned());
        Box::pin(self.write(lease.agent(), Some(lease), move |folder, writing| {
            writing.lock(&folder.resolve(&name)?)
        }))
    }

    fn read_rows<'a>(&'a self, request: ReadRows<'a>) -> Pending<'a, Vec<StoredRow>> {
        let (folder, key) = (self.folder(request.agent()), request.key().cloned());
        Box::pin(async move {
            let rows = pool::run(move || folder.store.read(key.as_ref())).await?;
            Ok(match request.page() {
                Some(page) => page.select(rows),
                None => rows,
            })
        })
    }

    fn swap_rows<'a>(&'a self, request: SwapRows<'a>) -> Pending<'a, Vec<Option<RowVersion>>> {
        Box::pin(async move {
            let fence = request.lease().map(|lease| self.file_lease(lease, request.agent()));
            self.folder(request.agent()).swap_rows(&request, fence.transpose()?).await
        })
    }

    /// Leaves the sync of the store's folder to the swap, unless a log in it is new or has gone.
    fn sync_and_swap<'a>(&'a self, request: SwapRows<'a>) -> Pending<'a, Vec<Option<RowVersion>>> {
        Box::pin(async move {
            if let Some(lease) = request.lease() {
                let file_lease = self.file_lease(lease, lease.agent())?;
                let rewrites = request.durability() >= Durability::Power
                    && !request.is_provisional()
                    && !request.changes().is_empty();
                pool::run(move || file_lease.sync(rewrites)).await?;
            }
            self.swap_rows(request).await
        })
    }

    fn read<'a>(&'a self, request: ReadLog<'a>) -> Pending<'a, Option<Chunk>> {
        let (folder, name) = (self.folder(request.agent()), request.log().to_owned());
        let (span, earlier) = (request.span(), request.earlier());
        let chosen = self.chosen_path(&name);
        Box::pin(pool::run(move || {
            let path = chosen.map_or_else(|| folder.resolve(&name), Ok)?;
            log_file::read(&path, span, earlier)
        }))
    }

    fn append<'a>(&'a self, request: Append<'a>) -> Pending<'a, Position> {
        Box::pin(async move {
            let lease = request.lease();
            let file_lease = self.file_lease(lease, lease.agent())?;
            let (name, bytes) = (request.log().to_owned(), request.bytes().to_vec());
            let (expected, durability) = (request.expected(), request.durability());
            let job = move |folder: &Folder, writing: &Writing<'_>| {
                let path = folder.resolve(&name)?;
                writing.lock(&path)?;
                let end = log_file::append(&path, expected, &bytes, durability)?;
                if durability < Durability::Power {
                    file_lease.note_unsynced(path, expected.is_none());
                }
                Ok(end)
            };
            self.write(lease.agent(), Some(lease), job).await
        })
    }

    fn sync<'a>(&'a self, lease: &'a Lease) -> Pending<'a, ()> {
        let file_lease = self.file_lease(lease, lease.agent());
        Box::pin(pool::run(move || file_lease?.sync(false)))
    }

    fn rename<'a>(&'a self, request: Rename<'a>) -> Pending<'a, Position> {
        let (old_name, new_name) = (request.from().to_owned(), request.to().to_owned());
        let replaced = request.replaced();
        Box::pin(self.write(request.agent(), request.lease(), move |folder, writing| {
            let (from, to) = (folder.resolve(&old_name)?, folder.resolve(&new_name)?);
            writing.lock(&from)?;
            writing.lock(&to)?;
            // Windows syncs only what is open for writing; elsewhere the log may be read-only.
            let log = LogFile::open(&from, File::options().read(true).write(cfg!(windows)))?;
            let log = log.ok_or_else(|| Error::NotFound { name: old_name.clone() })?;
            let end = log_file::rename(log, &to, replaced)?;
            writing.unlock(&from);
            Ok(end)
        }))
    }

    fn remove<'a>(&'a self, request: Remove<'a>) -> Pending<'a, bool> {
        let name = request.log().to_owned();
        let file_lease =
            request.lease().and_then(|lease| self.file_lease(lease, request.agent()).ok());
        Box::pin(self.write(request.agent(), request.lease(), move |folder, writing| {
            let path = folder.resolve(&name)?;
            if !path.try_exists().at(&path)? {
                // Whoever removed it may have failed or died before its sync.
                file_lease
                    .iter()
                    .for_each(|file_lease| file_lease.note_unsynced(path.clone(), true));
                return Ok(false);
            }
            writing.lock(&path)?;
            folder.store.settle()?;
            let removed = disk::if_present(fs::remove_file(&path)).at(&path)?;
            writing.unlock(&path);
            file_lease.iter().for_each(|file_lease| file_lease.note_unsynced(path.clone(), true));
            Ok(removed.is_some())
        }))
    }

    fn list<'a>(&'a self, agent: &'a AgentId) -> Pending<'a, Vec<LogInfo>> {
        let folder = self.folder(agent);
        Box::pin(pool::run(move || folder.list()))
    }

    fn list_folder<'a>(&'a self, request: ListFolder<'a>) -> Pending<'a, Vec<LogInfo>> {
        let (folder, top) = (self.folder(request.agent()), request.folder().to_owned());
        Box::pin(pool::run(move || folder.list_folder(&top)))
    }

    fn agents(&self) -> Pending<'_, Vec<AgentId>> {
        let paths = self.paths.clone();
        Box::pin(pool::run(move || {
            let mut agents = paths.candidates()?;
            agents.retain(|agent| !Folder::new(paths.store_path(agent)).is_vacant());
            Ok(agents)
        }))
    }

    fn locate<'a>(&'a self, request: Locate<'a>) -> Pending<'a, Option<String>> {
        let folder = self.folder(request.agent());
        let row = request.row().clone();
        Box::pin(pool::run(move || Ok(folder.locate(&row))))
    }

    fn layout(&self, agent: &AgentId) -> Layout {
        Layout::new(self.store_path(agent))
    }
}

impl Files {
    /// Runs a write with the lease's locks, waiting for them as the lease does. Without a lease, a
    /// lock is tried once and held for this write alone.
    async fn write<T: Send + 'static>(
        &self,
        agent: &AgentId,
        lease: Option<&Lease>,
        job: impl Fn(&Folder, &Writing<'_>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        if let Some(lease) = lease {
            let file_lease = self.file_lease(lease, agent)?;
            let deadline = file_lease.deadline();
            return pool::retry(deadline, move || {
                job(&file_lease.folder, &file_lease.begin_write()?)
            })
            .await;
        }
        let folder = self.folder(agent);
        pool::run(move || job(&folder, &LockSet::new(LockSettings::default()).begin_write())).await
    }
}
