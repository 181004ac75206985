//! Read-only access to a session's transcript, without a lease.

mod branches;
mod export;

use std::io;
use std::path::Path;
use std::sync::Arc;

use turnkeep_session_store::{AgentId, Row, SessionKey};
use turnkeep_storage::{self as storage, Durability, Files};
use turnkeep_transcript::{
    self as transcript, Branch, Entry, EntryId, Outline, Page, PageCursor, Repaired, Scan, Search,
    SearchHit, TailLimits, Usage, find_entry, last_usage, outline, page_before, repair, tail,
};

use crate::Error;
use crate::store::{
    EarlierFile, Log, Next, Past, Storage, find_earlier_files, find_predecessors, find_row,
};

pub use export::Export;

/// Enough for the offset index of a few million entries.
const LONE_FILE_INDEX_BYTES: u64 = 256 << 20;

/// A read-only view of one session's transcript, which never waits for a turn.
///
/// Each call sees the transcript as it is then, and reads no more of it than it needs. A reader
/// stays with its session: after a reset or a successor, ask [`Sessions`](crate::Sessions) again.
///
/// In the examples, `reader` reads `key`. The other variables are those of the examples of
/// [`Sessions`](crate::Sessions).
#[derive(Clone, Debug)]
pub struct Reader {
    log: Log,
    /// The conversation, unless the reader was opened on a file.
    owner: Option<(SessionKey, Row)>,
    /// The transcripts that this one succeeded, if they are not to be taken from the row.
    predecessors: Option<Vec<String>>,
    /// The transcripts from before the last reset, if the host has asked for them.
    earlier: Option<Vec<EarlierFile>>,
}

impl Reader {
    pub(crate) fn new(log: Log, key: SessionKey, row: Row) -> Self {
        Self { log, owner: Some((key, row)), predecessors: None, earlier: None }
    }

    /// Opens one transcript file, which needs no store beside it.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the file does not exist or cannot be read. Check the path.
    ///
    /// # Examples
    ///
    /// ```no_run
    #[doc = given!(nothing)]
    /// use turnkeep::Reader;
    ///
    /// let reader = Reader::open("sessions/6f1c2a.jsonl").await?;
    /// for item in reader.tail(20).await?.items() {
    ///     println!("{}", item.message().text());
    /// }
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (files, name) = Files::beside(path.as_ref())?;
        let storage = Storage::new(Box::new(files), Durability::Process, LONE_FILE_INDEX_BYTES);
        let log = Arc::new(storage).log(&AgentId::default(), &name);
        if log.end().await?.is_none() {
            let cause = io::Error::new(io::ErrorKind::NotFound, "no such file");
            return Err(storage::Error::io(path.as_ref(), cause).into());
        }
        Ok(Self { log, owner: None, predecessors: None, earlier: None })
    }

    /// Finds the transcripts that this one succeeded, so that [`search`](Self::search) and
    /// [`entry`](Self::entry) reach them.
    ///
    /// A reader from [`Sessions`](crate::Sessions) knows those that its row lists. This asks the
    /// store beside the file, and then the files' headers. It never goes back past a reset, nor
    /// into the conversation that this one was forked from.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails: retry if it is `Unavailable`. [`Error::Transcript`]
    /// if the file is not a readable transcript.
    ///
    /// # Examples
    ///
    /// ```no_run
    #[doc = given!(nothing)]
    /// use turnkeep::Reader;
    ///
    /// let reader = Reader::open("sessions/6f1c2a.jsonl").await?.with_predecessors().await?;
    /// let hits = reader.search("booking code", 5).await?;
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn with_predecessors(self) -> Result<Self, Error> {
        Ok(Self { predecessors: Some(find_predecessors(&self.log).await?), ..self })
    }

    /// Finds the conversation's sessions from before its resets, so that [`search`](Self::search)
    /// and [`entry`](Self::entry) reach them.
    ///
    /// They are the sessions that the key's row has had, for as long as their archives are kept.
    /// Those of its threads are not among them, nor those of a row that had the key before. Where
    /// the config makes senders share a key, they hold what all of them said. For a reader from
    /// [`open`](Self::open), the row is the one in the store beside the file whose transcript it is.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails or the store is damaged. Retry if it is
    /// `Unavailable`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// sessions.reset(&key).await?;
    /// let reader = sessions.reader(&key).await?.expect("a session");
    /// assert!(reader.search("Norway", 5).await?.is_empty());
    ///
    /// let hits = reader.with_earlier_sessions().await?.search("Norway", 5).await?;
    /// assert!(hits[0].earlier_session().is_some());
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn with_earlier_sessions(mut self) -> Result<Self, Error> {
        if self.owner.is_none() {
            self.owner = find_row(&self.log).await?;
        }
        let predecessors = self.predecessors().await?;
        let earlier = match &self.owner {
            Some((key, row)) => find_earlier_files(&self.log, &predecessors, key, row).await?,
            None => Vec::new(),
        };
        Ok(Self { earlier: Some(earlier), ..self })
    }

    /// Returns the location of the transcript: a path on files, and a name on other backends.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(reader)]
    /// use turnkeep::SessionId;
    ///
    /// let id: SessionId = sessions.row(&key).await?.unwrap().session_id().unwrap();
    /// assert!(reader.transcript().contains(id.as_str()));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn transcript(&self) -> String {
        self.log.session_file()
    }

    /// Returns the last `count` messages and compactions, oldest first. Compaction hides nothing
    /// here.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails: retry if it is `Unavailable`. [`Error::Transcript`]
    /// if the file is not a readable transcript.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(reader)]
    /// use turnkeep::Role;
    ///
    /// let page = reader.tail(20).await?;
    /// let roles: Vec<_> = page.items().iter().map(|item| item.message().role()).collect();
    /// assert_eq!(roles, [Role::User, Role::Assistant]);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn tail(&self, count: usize) -> Result<Page, Error> {
        self.tail_within(TailLimits::new(count)).await
    }

    /// Returns the last messages as [`tail`](Self::tail) does, looking back no further than
    /// `limits`.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails: retry if it is `Unavailable`. [`Error::Transcript`]
    /// if the file is not a readable transcript.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(reader)]
    /// use turnkeep::transcript::TailLimits;
    ///
    /// let page = reader.tail_within(TailLimits::new(1).with_max_bytes(64 << 10)).await?;
    /// assert_eq!(page.items()[0].message().text(), "Oslo.");
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn tail_within(&self, limits: TailLimits) -> Result<Page, Error> {
        self.read(|| tail(limits)).await
    }

    /// Returns the `count` messages and compactions before the page whose [`Page::older`] is
    /// `cursor`.
    ///
    /// # Errors
    ///
    /// [`Error::Transcript`] if the file is unreadable or no longer has the cursor's entry: start
    /// again from [`tail`](Self::tail). [`Error::Storage`] if the backend fails. Retry if it is
    /// `Unavailable`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(reader)]
    /// use turnkeep::transcript::Page;
    ///
    /// let newest: Page = reader.tail(1).await?;
    /// let older = reader.page_before(newest.older().expect("an earlier message"), 1).await?;
    /// assert_eq!(older.items()[0].message().text(), "What is the capital of Norway?");
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn page_before(&self, cursor: &PageCursor, count: usize) -> Result<Page, Error> {
        let page = self.read(|| page_before(cursor.clone(), count)).await;
        // The cursor may be from a branch that a successor has left behind.
        if matches!(&page, Err(Error::Transcript { cause: transcript::Error::UnknownEntry(_), .. }))
        {
            for name in self.predecessors().await?.iter().rev() {
                if let Ok(page) =
                    self.log.sibling(name).run(page_before(cursor.clone(), count)).await
                {
                    return Ok(page);
                }
            }
        }
        page
    }

    /// Returns the model's context before any pruning or repair: the last summary and all since.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails: retry if it is `Unavailable`. [`Error::Transcript`]
    /// if the file is not a readable transcript.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(reader)]
    /// use turnkeep::transcript::Branch;
    ///
    /// let context: Branch = reader.context().await?;
    /// assert_eq!(context.items().len(), 2);
    /// assert!(context.compaction().is_none());
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn context(&self) -> Result<Branch, Error> {
        self.read(Branch::resume).await
    }

    /// Returns the [`context`](Self::context), reading on until it knows the model and thinking
    /// level.
    ///
    /// In another program's transcript that may mean reading all of it.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails: retry if it is `Unavailable`. [`Error::Transcript`]
    /// if the file is not a readable transcript.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::Draft;
    ///
    /// turn.append_entry(Draft::thinking_level_change("high")).await?;
    /// assert_eq!(turn.reader().context_with_settings().await?.thinking_level(), Some("high"));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn context_with_settings(&self) -> Result<Branch, Error> {
        self.read(Branch::resume_with_settings).await
    }

    /// Returns the provider's token usage for the last reply that has one.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails: retry if it is `Unavailable`. [`Error::Transcript`]
    /// if the file is not a readable transcript.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::{Message, Usage};
    ///
    /// turn.append(Message::user("And of Sweden?")).await?;
    /// turn.append(Message::assistant("Stockholm.").with_usage(Usage::new(30, 4))).await?;
    /// assert_eq!(turn.reader().last_usage().await?.map(Usage::output), Some(4));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn last_usage(&self) -> Result<Option<Usage>, Error> {
        Ok(self.read(last_usage).await?.and_then(|item| item.message().usage()))
    }

    /// Returns an outline of the whole tree: its branches, labels, compactions and damage.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails: retry if it is `Unavailable`. [`Error::Transcript`]
    /// if the file is not a readable transcript.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(reader)]
    /// use turnkeep::transcript::Outline;
    ///
    /// let outline: Outline = reader.outline().await?;
    /// assert_eq!((outline.branches().len(), outline.compactions().len()), (1, 0));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn outline(&self) -> Result<Outline, Error> {
        self.read(outline).await
    }

    /// Returns what [`Sessions::repair`](crate::Sessions::repair) would change, or `None` if
    /// nothing.
    ///
    /// A lost header is not reported. This reads the whole transcript.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails: retry if it is `Unavailable`. [`Error::Transcript`]
    /// if the file is not a readable transcript.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(reader)]
    /// use turnkeep::transcript::Repaired;
    ///
    /// let repairs: Option<Repaired> = reader.needed_repairs().await?;
    /// assert!(repairs.is_none());
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn needed_repairs(&self) -> Result<Option<Repaired>, Error> {
        let mut reading = self.log.reading(repair());
        loop {
            if let Next::Done(repairs) = reading.next().await? {
                return Ok(repairs);
            }
        }
    }

    /// Returns an entry as first stored, even if compaction, pruning or a successor has hidden it.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails: retry if it is `Unavailable`. [`Error::Transcript`]
    /// if the file is not a readable transcript.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::Message;
    ///
    /// let id = turn.append(Message::user("And of Sweden?")).await?;
    /// let entry = turn.reader().entry(&id).await?.expect("a stored entry");
    /// assert_eq!(entry.message().unwrap().text(), "And of Sweden?");
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn entry(&self, id: &EntryId) -> Result<Option<Entry>, Error> {
        for name in &self.predecessors().await? {
            if let Some(entry) = self.log.sibling(name).run(find_entry(id.clone())).await? {
                return Ok(Some(entry));
            }
        }
        let mut entry = self.read(|| find_entry(id.clone())).await?;
        let mut earlier = self.earlier.iter().flatten();
        while entry.is_none()
            && let Some(file) = earlier.next_back()
        {
            entry = self.log.sibling(&file.name).run(find_entry(id.clone())).await?;
        }
        Ok(entry)
    }

    /// Searches the active branch's messages since the last reset, and returns the `limit` best
    /// matches for `query`, which may be a question.
    ///
    /// To search past resets, call [`with_earlier_sessions`](Self::with_earlier_sessions) first.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails: retry if it is `Unavailable`. [`Error::Transcript`]
    /// if the file is not a readable transcript.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(reader)]
    /// use turnkeep::context::SearchHit;
    ///
    /// let hits: Vec<SearchHit> = reader.search("Norway", 5).await?;
    /// assert_eq!(hits[0].excerpt(), "What is the capital of Norway?");
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn search(&self, query: &str, limit: usize) -> Result<Vec<SearchHit>, Error> {
        let mut search = Search::new(query).with_limit(limit);
        for file in self.earlier.iter().flatten() {
            search.begin_session(Some(&file.session));
            feed(&mut search, Past::ignoring_resets([self.log.sibling(&file.name)])).await?;
        }
        let present = match self.earlier {
            Some(_) => Past::ignoring_resets(self.logs().await?),
            None => Past::new(&self.log, &self.predecessors().await?).await?,
        };
        search.begin_session(None);
        feed(&mut search, present).await?;
        Ok(search.finish())
    }

    async fn predecessors(&self) -> Result<Vec<String>, Error> {
        match (&self.predecessors, &self.owner) {
            (None, Some((_, row))) => self.log.predecessors(row).await,
            (found, _) => Ok(found.clone().unwrap_or_default()),
        }
    }

    /// Returns the session's files, oldest first: the predecessors, and then the transcript.
    async fn logs(&self) -> Result<Vec<Log>, Error> {
        let predecessors = self.predecessors().await?;
        Ok(predecessors
            .iter()
            .map(|name| self.log.sibling(name))
            .chain([self.log.clone()])
            .collect())
    }

    async fn read<T>(&self, scan: impl Fn() -> Scan<T>) -> Result<T, Error> {
        read(&self.log, scan).await
    }
}

/// Runs a scan, and retries once if a migration, a repair or a purge replaced the file meanwhile.
async fn read<T>(log: &Log, scan: impl Fn() -> Scan<T>) -> Result<T, Error> {
    match log.run(scan()).await {
        Err(error) if error.is_conflict() => log.run(scan()).await,
        read => read,
    }
}

async fn feed(search: &mut Search, mut past: Past) -> Result<(), Error> {
    while let Some(items) = past.next_batch().await? {
        items.iter().for_each(|item| search.feed(item));
    }
    Ok(())
}
