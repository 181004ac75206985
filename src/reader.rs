use std::io;
use std::path::Path;
use std::sync::Arc;

use turnkeep_session_store::{AgentId, Row};
use turnkeep_storage::{self as storage, Durability, Files};
use turnkeep_transcript::{
    Branch, Entry, EntryId, Outline, Page, PageCursor, Repaired, Scan, Search, SearchHit,
    TailLimits, Usage, find_entry, last_usage, outline, page_before, repair, tail,
};

use crate::Error;
use crate::store::{Log, Next, Past, Storage, find_predecessors};

/// Enough for the offset index of a few million entries.
const LONE_FILE_INDEX_BYTES: u64 = 256 << 20;

/// A look at one session's transcript. It never writes, and never waits for a turn.
///
/// Each call sees the transcript as it is then, and reads no more of it than it needs. A reader
/// stays with its session: after a reset or a successor, ask [`Sessions`](crate::Sessions) again.
#[derive(Clone, Debug)]
pub struct Reader {
    log: Log,
    predecessors: Predecessors,
}

/// Where the names of the transcripts that this one succeeded come from.
#[derive(Clone, Debug)]
enum Predecessors {
    OfRow(Row),
    Found(Vec<String>),
}

impl Reader {
    pub(crate) fn new(log: Log, row: Row) -> Self {
        Self { log, predecessors: Predecessors::OfRow(row) }
    }

    /// Reads one transcript file, with no store beside it.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (files, name) = Files::beside(path.as_ref())?;
        let storage = Storage::new(Box::new(files), Durability::Process, LONE_FILE_INDEX_BYTES);
        let log = Arc::new(storage).log(&AgentId::default(), &name);
        if log.end().await?.is_none() {
            let cause = io::Error::new(io::ErrorKind::NotFound, "no such file");
            return Err(storage::Error::io(path.as_ref(), cause).into());
        }
        Ok(Self::new(log, Row::default()))
    }

    /// Looks for the files that this one succeeded, so that [`search`](Self::search) and
    /// [`entry`](Self::entry) reach them. A reader from [`Sessions`](crate::Sessions) knows those
    /// that its row lists. This asks the store beside the file, and then the files' headers. It
    /// never goes back past a reset, nor into the conversation that this one was forked from.
    pub async fn with_predecessors(self) -> Result<Self, Error> {
        Ok(Self { predecessors: Predecessors::Found(find_predecessors(&self.log).await?), ..self })
    }

    /// The transcript: a path on files, and a name on other backends.
    pub fn transcript(&self) -> String {
        self.log.session_file()
    }

    /// The last `count` messages and compactions, oldest first. Compaction hides nothing here.
    pub async fn tail(&self, count: usize) -> Result<Page, Error> {
        self.tail_within(TailLimits::new(count)).await
    }

    /// As [`tail`](Self::tail), with limits of the caller's on how far back to look.
    pub async fn tail_within(&self, limits: TailLimits) -> Result<Page, Error> {
        self.read(|| tail(limits)).await
    }

    /// The `count` before those of an earlier page, whose [`Page::older`] is `cursor`.
    pub async fn page_before(&self, cursor: &PageCursor, count: usize) -> Result<Page, Error> {
        self.read(|| page_before(cursor.clone(), count)).await
    }

    /// What a model would be given, before any pruning or repair: the last summary and all since.
    pub async fn context(&self) -> Result<Branch, Error> {
        self.read(Branch::resume).await
    }

    /// As [`context`](Self::context), but sure to know the model and the thinking level. In
    /// another program's transcript that may mean reading all of it.
    pub async fn context_with_settings(&self) -> Result<Branch, Error> {
        self.read(Branch::resume_with_settings).await
    }

    /// What the provider counted for the last reply that has a count.
    pub async fn last_usage(&self) -> Result<Option<Usage>, Error> {
        Ok(self.read(last_usage).await?.and_then(|item| item.message().usage()))
    }

    /// The shape of the whole tree: branches, labels, compactions and damage.
    pub async fn outline(&self) -> Result<Outline, Error> {
        self.read(outline).await
    }

    /// What [`Sessions::repair`](crate::Sessions::repair) would change, if anything, apart from
    /// restoring a lost header. This reads the whole transcript.
    pub async fn needed_repairs(&self) -> Result<Option<Repaired>, Error> {
        let mut reading = self.log.reading(repair());
        loop {
            if let Next::Done(repairs) = reading.next().await? {
                return Ok(repairs);
            }
        }
    }

    /// One entry as it was first stored, even if compaction, pruning or a successor has taken it
    /// out of view.
    pub async fn entry(&self, id: &EntryId) -> Result<Option<Entry>, Error> {
        for name in &self.predecessors().await? {
            if let Some(entry) = self.log.sibling(name).run(find_entry(id.clone())).await? {
                return Ok(Some(entry));
            }
        }
        self.read(|| find_entry(id.clone())).await
    }

    /// The `limit` messages that best match `query`, from all that was said since the last reset.
    pub async fn search(&self, query: &str, limit: usize) -> Result<Vec<SearchHit>, Error> {
        let mut search = Search::new(query).with_limit(limit);
        let mut past = Past::new(&self.log, &self.predecessors().await?).await?;
        while let Some(items) = past.next_batch().await? {
            items.iter().for_each(|item| search.feed(item));
        }
        Ok(search.finish())
    }

    async fn predecessors(&self) -> Result<Vec<String>, Error> {
        match &self.predecessors {
            Predecessors::OfRow(row) => self.log.predecessors(row).await,
            Predecessors::Found(names) => Ok(names.clone()),
        }
    }

    /// A migration or a repair may replace the file during a scan. Each happens once.
    async fn read<T>(&self, scan: impl Fn() -> Scan<T>) -> Result<T, Error> {
        match self.log.run(scan()).await {
            Err(error) if error.is_conflict() => self.log.run(scan()).await,
            read => read,
        }
    }
}
