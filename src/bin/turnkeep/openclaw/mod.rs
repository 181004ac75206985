//! The state of OpenClaw 2026.9 as a read-only backend, for `turnkeep copy` to read.
//!
//! That release keeps each agent's sessions in a SQLite database, which also holds its credentials.
//! Here they look as earlier releases stored them: rows, and transcripts of JSON lines. Only the
//! tables of sessions are read, and one event is in memory at a time. Unlike the library's backends,
//! this one blocks.
//!
//! | In the source | After the copy |
//! | --- | --- |
//! | A session | Has its row, its delivery address and every event of its transcript, those in a cold archive too |
//! | An archived session | Is an ordinary one, with its `archivedAt`. The maintenance that you configure applies to it |
//! | A key's earlier transcripts, and `*.jsonl.reset.*` files | Can be searched and erased under that key |
//! | An agent that still has only a `sessions.json` | Is copied from its files |
//! | Deleted or reclaimed transcripts, queued input, and the memory index | Stay behind |
//! | A session with a damaged row, event or cold archive, or in a newer format | Is named and left out. The rest are copied, and the exit status is 1 |
//! | A database that is damaged or of another version, or is written to meanwhile | Is named, and stops the copy |

mod agent;
mod database;
mod events;
mod row;
mod sources;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;
use parking_lot::Mutex;
use turnkeep::storage::{
    Append, Backend, Chunk, Error, Layout, Lease, LeaseRequest, Locate, LogInfo, Pending, Position,
    ReadLog, ReadRows, Remove, Rename, RowVersion, StoredRow, SwapRows,
};
use turnkeep::{AgentId, Files, SessionKey};

use self::agent::Agent;
pub(crate) use self::database::is_database;
use self::sources::Source;
use crate::failure::Result;

/// The sessions in a state folder, or in one agent's database.
pub(crate) struct State {
    sources: BTreeMap<AgentId, Source>,
    /// The state folder as files, for agents whose sessions have not moved into a database.
    files: Option<Files>,
    /// A copy takes one agent at a time, so only the last is kept.
    current: Mutex<Option<(AgentId, Arc<Agent>)>>,
    left_out: Mutex<IndexSet<String>>,
}

impl State {
    /// Opens a state folder or a database, or returns `None` if OpenClaw has no sessions in SQLite
    /// there. A database that cannot be imported is an error.
    pub(crate) fn find(path: &Path) -> Result<Option<Self>> {
        let found = sources::find(path)?;
        if found.sources.is_empty() && !is_database(path) {
            return Ok(None);
        }
        Ok(Some(Self {
            sources: found.sources,
            files: path.is_dir().then(|| Files::open(path)).transpose()?,
            current: Mutex::default(),
            left_out: Mutex::new(found.left_out.into_iter().collect()),
        }))
    }

    /// Returns what could not be imported of the agents read so far, each with its name and reason.
    pub(crate) fn left_out(&self) -> Vec<String> {
        self.left_out.lock().iter().cloned().collect()
    }

    /// Returns the agent's sessions, if they are in a database.
    async fn agent(&self, id: &AgentId) -> Result<Option<Arc<Agent>>, Error> {
        let Some(source) = self.sources.get(id) else { return Ok(None) };
        if let Some((_, agent)) = self.current.lock().as_ref().filter(|(last, _)| last == id) {
            return Ok(Some(Arc::clone(agent)));
        }
        *self.current.lock() = None;
        let agent = Arc::new(Agent::survey(id, source).await?);
        self.left_out.lock().extend(agent.left_out.iter().cloned());
        *self.current.lock() = Some((id.clone(), Arc::clone(&agent)));
        Ok(Some(agent))
    }

    fn files_of(&self, agent: &AgentId) -> Result<&Files, Error> {
        let files = self.sources.get(agent).map(|source| &source.files).or(self.files.as_ref());
        files.ok_or_else(|| Error::Refused { reason: format!("there is no agent {agent}") })
    }
}

impl Backend for State {
    fn agents(&self) -> Pending<'_, Vec<AgentId>> {
        Box::pin(async {
            let mut agents = Vec::from_iter(self.sources.keys().cloned());
            if let Some(files) = &self.files {
                agents.extend(files.agents().await?);
            }
            agents.sort_unstable();
            agents.dedup();
            Ok(agents)
        })
    }

    fn read_rows<'a>(&'a self, request: ReadRows<'a>) -> Pending<'a, Vec<StoredRow>> {
        Box::pin(async move {
            let Some(agent) = self.agent(request.agent()).await? else {
                return self.files_of(request.agent())?.read_rows(request).await;
            };
            let is_wanted = |row: &&StoredRow| request.key().is_none_or(|key| key == row.key());
            Ok(agent.rows.iter().filter(is_wanted).cloned().collect())
        })
    }

    fn list<'a>(&'a self, id: &'a AgentId) -> Pending<'a, Vec<LogInfo>> {
        Box::pin(async move {
            match self.agent(id).await? {
                Some(agent) => Ok(agent.list()),
                None => self.files_of(id)?.list(id).await,
            }
        })
    }

    fn read<'a>(&'a self, request: ReadLog<'a>) -> Pending<'a, Option<Chunk>> {
        Box::pin(async move {
            match self.agent(request.agent()).await? {
                Some(agent) if !agent.has_file(request.log()) => agent.read(request),
                _ => self.files_of(request.agent())?.read(request).await,
            }
        })
    }

    fn locate<'a>(&'a self, request: Locate<'a>) -> Pending<'a, Option<String>> {
        Box::pin(async move { self.files_of(request.agent())?.locate(request).await })
    }

    fn layout(&self, agent: &AgentId) -> Layout {
        self.files_of(agent).map_or_else(|_| Layout::new(""), |files| files.layout(agent))
    }

    fn leased<'a>(&'a self, _: &'a AgentId) -> Pending<'a, Vec<SessionKey>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    fn lease<'a>(&'a self, _: LeaseRequest<'a>) -> Pending<'a, Lease> {
        read_only()
    }

    fn swap_rows<'a>(&'a self, _: SwapRows<'a>) -> Pending<'a, Vec<Option<RowVersion>>> {
        read_only()
    }

    fn append<'a>(&'a self, _: Append<'a>) -> Pending<'a, Position> {
        read_only()
    }

    fn sync<'a>(&'a self, _: &'a Lease) -> Pending<'a, ()> {
        read_only()
    }

    fn rename<'a>(&'a self, _: Rename<'a>) -> Pending<'a, Position> {
        read_only()
    }

    fn remove<'a>(&'a self, _: Remove<'a>) -> Pending<'a, bool> {
        read_only()
    }
}

impl std::fmt::Debug for State {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("State").field("agents", &self.sources.keys()).finish()
    }
}

fn read_only<'a, T>() -> Pending<'a, T> {
    Box::pin(async { Err(Error::Refused { reason: "OpenClaw's state is only read".into() }) })
}
