//! Reads, copies and indexes transcripts by running scans against a backend.

use std::convert::Infallible;
use std::sync::Arc;

use turnkeep_session_store::{AgentId, Row, SessionKey};
use turnkeep_storage::{
    self as storage, Append, Backend, Durability, Lease, Locate, Position, ReadLog, Remove, Rename,
};
use turnkeep_transcript::{EntryId, Index, Scan, ScanStep};

use super::Merge;
use crate::Error;
use crate::cache::Cache;

/// A backend, with the offset indexes of its transcripts.
#[derive(Debug)]
pub(crate) struct Storage {
    pub(crate) backend: Box<dyn Backend>,
    /// What a row, and a finished turn's messages, must survive.
    pub(crate) durability: Durability,
    indexes: Cache<LogId, IndexSlot>,
}

/// A cached offset index. Whoever holds the lock builds it, and those who wait find it built.
type IndexSlot = Arc<async_lock::Mutex<Option<(Position, Arc<Index>)>>>;

impl Storage {
    pub(crate) fn new(backend: Box<dyn Backend>, durability: Durability, index_bytes: u64) -> Self {
        Self { backend, durability, indexes: Cache::new(index_bytes) }
    }

    pub(crate) fn log(self: &Arc<Self>, agent: &AgentId, name: &str) -> Log {
        Log { storage: Arc::clone(self), id: LogId { agent: agent.clone(), name: name.into() } }
    }

    /// Returns the transcript that a row names, which need not exist.
    pub(crate) async fn locate(
        self: &Arc<Self>,
        agent: &AgentId,
        key: &SessionKey,
        row: &Row,
    ) -> Result<Option<Log>, Error> {
        let name = self.backend.locate(Locate::new(agent, key, row)).await?;
        Ok(name.map(|name| self.log(agent, &name)))
    }
}

/// The cache key of a transcript: its agent and its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LogId {
    agent: AgentId,
    name: Arc<str>,
}

/// One transcript of a backend.
#[derive(Clone, Debug)]
pub(crate) struct Log {
    storage: Arc<Storage>,
    id: LogId,
}

impl Log {
    pub(crate) fn id(&self) -> &LogId {
        &self.id
    }

    pub(crate) fn agent(&self) -> &AgentId {
        &self.id.agent
    }

    pub(crate) fn name(&self) -> &str {
        &self.id.name
    }

    pub(crate) fn backend(&self) -> &dyn Backend {
        &*self.storage.backend
    }

    /// Returns the name by which rows, headers and error messages refer to this log.
    pub(crate) fn session_file(&self) -> String {
        self.backend().layout(&self.id.agent).session_file(self.name())
    }

    /// Returns another log of the same agent.
    pub(crate) fn sibling(&self, name: &str) -> Self {
        self.storage.log(&self.id.agent, name)
    }

    /// Returns the names of all the transcripts that the row's successors replaced, oldest first.
    pub(crate) async fn predecessors(&self, row: &Row) -> Result<Vec<String>, Error> {
        Ok(storage::internal::with_all_predecessors(self.backend(), self.agent(), row)
            .await?
            .predecessors())
    }

    /// Returns the row's predecessors and then this log, from the first of them that has the entry.
    pub(crate) async fn lineage_from(&self, row: &Row, id: &EntryId) -> Result<Vec<Self>, Error> {
        let mut logs =
            Vec::from_iter(self.predecessors(row).await?.iter().map(|name| self.sibling(name)));
        let mut first = 0;
        while first < logs.len() && !logs[first].index().await?.1.contains(id) {
            first += 1;
        }
        logs.push(self.clone());
        Ok(logs.split_off(first))
    }

    /// Returns the log's end, or `None` if the log does not exist.
    pub(crate) async fn end(&self) -> Result<Option<Position>, Error> {
        let nothing = ReadLog::last(&self.id.agent, self.name(), 0);
        Ok(self.backend().read(nothing).await?.map(|chunk| chunk.end()))
    }

    /// Returns up to `limit` of the bytes after `known`, and the log's end. Returns `None` if the
    /// log has changed in any way but by growing.
    pub(crate) async fn growth(
        &self,
        known: Position,
        limit: u64,
    ) -> Result<Option<storage::Chunk>, Error> {
        let range = known.len()..known.len().saturating_add(limit);
        let request = ReadLog::range(&self.id.agent, self.name(), range).extending(known);
        match self.backend().read(request).await {
            Err(storage::Error::Conflict { .. }) => Ok(None),
            chunk => Ok(chunk?),
        }
    }

    pub(crate) fn reading<T, Batch>(&self, scan: Scan<T, Batch>) -> Reading<T, Batch> {
        Reading { log: self.clone(), scan, end: None }
    }

    pub(crate) async fn run<T>(&self, scan: Scan<T>) -> Result<T, Error> {
        self.reading(scan).finish().await
    }

    /// Runs a scan that yields a new transcript, and keeps that under a temporary name.
    pub(crate) async fn copy<T>(
        &self,
        lease: &Lease,
        scan: Scan<T, Vec<u8>>,
    ) -> Result<(T, Temporary), Error> {
        let temporary = self.temporary();
        let (mut reading, mut end) = (self.reading(scan), None);
        let copied = async {
            loop {
                match reading.next().await? {
                    Next::Batch(bytes) => end = Some(temporary.0.append(lease, end, &bytes).await?),
                    Next::Done(value) => return Ok(value),
                }
            }
        };
        match copied.await {
            Ok(value) => Ok((value, temporary)),
            Err(error) => Err(temporary.abandon(lease, error).await),
        }
    }

    /// Writes a merge of logs under a temporary name.
    pub(crate) async fn copy_merge(
        &self,
        lease: &Lease,
        mut merge: Merge,
    ) -> Result<Temporary, Error> {
        let (temporary, mut end) = (self.temporary(), None);
        let copied = async {
            while let Some(bytes) = merge.next_chunk().await? {
                end = Some(temporary.0.append(lease, end, &bytes).await?);
            }
            Ok(())
        };
        match copied.await {
            Ok(()) => Ok(temporary),
            Err(error) => Err(temporary.abandon(lease, error).await),
        }
    }

    /// Copies the log byte for byte, under a temporary name.
    pub(crate) async fn duplicate(&self, lease: &Lease) -> Result<Temporary, Error> {
        const BATCH_BYTES: u64 = 1 << 20;
        let temporary = self.temporary();
        let source = self.end().await?.ok_or_else(|| self.replaced())?;
        let mut end = None;
        for start in (0..source.len().max(1)).step_by(BATCH_BYTES as usize) {
            let read = ReadLog::range(&self.id.agent, self.name(), start..start + BATCH_BYTES);
            let chunk = self.backend().read(read.extending(source)).await?;
            let chunk = chunk.ok_or_else(|| self.replaced())?;
            end = Some(temporary.0.append(lease, end, chunk.bytes()).await?);
        }
        Ok(temporary)
    }

    pub(crate) async fn append(
        &self,
        lease: &Lease,
        expected: Option<Position>,
        bytes: &[u8],
    ) -> Result<Position, Error> {
        Ok(self.backend().append(Append::new(lease, self.name(), expected, bytes)).await?)
    }

    /// Renames the log, replacing the log that ends at `replacing`, if any.
    pub(crate) async fn rename(
        &self,
        lease: &Lease,
        name: &str,
        replacing: Option<Position>,
    ) -> Result<Position, storage::Error> {
        let rename = Rename::new(&self.id.agent, self.name(), name).with_lease(lease);
        self.backend().rename(replacing.map_or(rename, |end| rename.replacing(end))).await
    }

    /// Returns the offset index of the whole log, reading only what the cached one lacks.
    pub(crate) async fn index(&self) -> Result<(Option<Position>, Arc<Index>), Error> {
        let slot = self.storage.indexes.share(self.id.clone());
        let mut cached = slot.lock().await;
        let mut reading = self.reading(Index::build());
        if let Some((known, index)) = cached.take()
            && let Some(growth) = self.growth(known, 0).await?
        {
            if growth.end() == known {
                *cached = Some((known, Arc::clone(&index)));
                return Ok((Some(known), index));
            }
            reading.scan = Arc::unwrap_or_clone(index).extend();
            reading.end = Some(growth.end());
        }
        let ScanStep::Done(index) = reading.read_on().await? else {
            unreachable!("building an index only reads")
        };
        let index = Arc::new(index);
        *cached = reading.end.map(|end| (end, Arc::clone(&index)));
        self.storage.indexes.put(self.id.clone(), Arc::clone(&slot), index.bytes_held());
        Ok((reading.end, index))
    }

    /// Returns the cached index as it was last updated, unless it has been evicted.
    pub(crate) async fn cached_index(&self) -> Option<Arc<Index>> {
        let slot = self.storage.indexes.share(self.id.clone());
        slot.lock().await.as_ref().map(|(_, index)| Arc::clone(index))
    }

    pub(crate) fn unreadable(&self, cause: turnkeep_transcript::Error) -> Error {
        Error::Transcript { file: self.session_file(), cause }
    }

    fn temporary(&self) -> Temporary {
        Temporary(self.sibling(&self.backend().layout(&self.id.agent).temp_name()))
    }

    fn replaced(&self) -> Error {
        storage::Error::Conflict { what: self.session_file() }.into()
    }
}

/// A finished copy of a log, still under its temporary name.
#[derive(Debug)]
pub(crate) struct Temporary(Log);

impl Temporary {
    pub(crate) fn log(&self) -> &Log {
        &self.0
    }

    pub(crate) async fn discard(self, lease: &Lease) -> Result<(), Error> {
        let remove = Remove::new(&self.0.id.agent, self.0.name()).with_lease(lease);
        Ok(self.0.backend().remove(remove).await.map(drop)?)
    }

    pub(crate) async fn keep_as(
        self,
        lease: &Lease,
        name: &str,
        replacing: Option<Position>,
    ) -> Result<Log, Error> {
        match self.0.rename(lease, name, replacing).await {
            Ok(_) => Ok(self.0.sibling(name)),
            Err(error) => Err(self.abandon(lease, error.into()).await),
        }
    }

    /// Removes the copy at once, since a full disk is the likeliest cause. If this fails too, or
    /// the process dies first, a cleanup removes the file.
    pub(crate) async fn abandon(self, lease: &Lease, cause: Error) -> Error {
        if let Err(error) = self.discard(lease).await {
            tracing::warn!(error.type = error.kind(), "an unfinished copy is left for cleanup");
        }
        cause
    }
}

/// A scan under way. All that it reads comes from one state of the log, or it fails as a conflict.
#[derive(Debug)]
pub(crate) struct Reading<T, Batch> {
    log: Log,
    scan: Scan<T, Batch>,
    /// Where the log ended at the first read.
    end: Option<Position>,
}

/// The next output of a scan: a batch, or its final value.
pub(crate) enum Next<T, Batch> {
    Batch(Batch),
    Done(T),
}

impl<T, Batch> Reading<T, Batch> {
    pub(crate) fn end(&self) -> Option<Position> {
        self.end
    }

    pub(crate) async fn next(&mut self) -> Result<Next<T, Batch>, Error> {
        loop {
            match self.read_on().await? {
                ScanStep::Yield(batch) => return Ok(Next::Batch(batch)),
                ScanStep::Done(value) => return Ok(Next::Done(value)),
                _ => {
                    let (indexed, index) = self.log.index().await?;
                    if let Some(end) = self.end
                        && !indexed.is_some_and(|indexed| indexed.extends(end))
                    {
                        return Err(self.log.replaced());
                    }
                    // The scan goes by the index if that is ahead of its first read.
                    self.end = indexed;
                    self.scan.feed_index(index);
                }
            }
        }
    }

    /// Serves the scan's reads until it takes another kind of step.
    async fn read_on(&mut self) -> Result<ScanStep<T, Batch>, Error> {
        let LogId { agent, name } = &self.log.id;
        loop {
            let request = match self.scan.step().map_err(|cause| self.log.unreadable(cause))? {
                ScanStep::Read(range) => ReadLog::range(agent, name, range),
                ScanStep::ReadLast(count) => ReadLog::last(agent, name, count),
                step => return Ok(step),
            };
            let request = self.end.map_or(request, |end| request.extending(end));
            match self.log.backend().read(request).await? {
                Some(chunk) => {
                    let length = chunk.end().len();
                    self.end.get_or_insert(chunk.end());
                    self.scan.feed(chunk.into_bytes(), length);
                }
                None if self.end.is_none() => self.scan.feed(Vec::new(), 0),
                None => return Err(self.log.replaced()),
            }
        }
    }
}

impl<T> Reading<T, Infallible> {
    pub(crate) async fn finish(&mut self) -> Result<T, Error> {
        let Next::Done(value) = self.next().await?;
        Ok(value)
    }
}
