//! One agent's rows and logs, worked out and checked before any of them is copied.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use indexmap::{IndexMap, IndexSet};
use parking_lot::Mutex;
use serde::Deserialize;
use turnkeep::storage::{
    Backend, Chunk, Error, LogInfo, Position, ReadLog, RowVersion, StoredRow, check_log_name,
};
use turnkeep::{AgentId, Row, SessionKey};
use turnkeep_session_store::internal::{RECORD_FOLDER, Record, base, session_of};
use turnkeep_session_store::{SessionId, StoreFolder};
use turnkeep_storage::internal::with_all_predecessors;

use super::database::Database;
use super::events::{Events, Transcripts};
use super::row::{DATES, Node};
use super::sources::{Source, agent_of};
use crate::failure::Result;

const NEWEST_TRANSCRIPT: f64 = 4.0;

/// An agent's sessions as turnkeep stores them.
pub(super) struct Agent {
    pub(super) rows: Vec<StoredRow>,
    pub(super) left_out: Vec<String>,
    logs: BTreeMap<String, Log>,
    database: Arc<Database>,
    transcripts: Transcripts,
    /// Where the last read ended, which is where a copy's next one begins.
    cursor: Mutex<Option<Cursor>>,
}

enum Log {
    Transcript {
        session: String,
        len: u64,
    },
    /// An ownership record, which ties a transcript to a key that has no row.
    Record(String),
    /// A file in the folder of sessions.
    File(LogInfo),
}

/// A record of the table `session_windows`, which stands for one transcript.
struct Window {
    key: SessionKey,
    /// The session that this one goes on from after a compaction.
    predecessor: Option<String>,
    /// The transcript's length, which is zero if nothing has been said, or why it cannot be read.
    len: Result<u64, String>,
}

struct Cursor {
    session: String,
    events: Events,
    /// The line that was read last, and its offset.
    line: Vec<u8>,
    start: u64,
}

/// The file names that sessions had before they moved into the database, by their ids. Rows and
/// headers still refer to them by those.
#[derive(Default)]
struct Names(HashMap<String, String>);

impl Agent {
    /// Reads the agent's rows, and every transcript once to check and measure it.
    pub(super) async fn survey(id: &AgentId, source: &Source) -> Result<Self, Error> {
        let database = Arc::new(Database::open(&source.database)?);
        let mut agent = Self {
            rows: Vec::new(),
            left_out: Vec::new(),
            logs: BTreeMap::new(),
            transcripts: Transcripts::new(&database, &source.folder)?,
            database,
            cursor: Mutex::default(),
        };
        let is_own = |key: &SessionKey| {
            source.shared_with.as_ref().is_none_or(|owner| agent_of(key, owner) == *id)
        };
        let (mut rows, mut refused, mut names) =
            (IndexMap::new(), HashSet::new(), Names::default());
        for node in agent.nodes()?.into_iter().filter(|node| is_own(&node.key)) {
            match node.to_row() {
                Ok(row) => rows.extend(row.map(|row| (node.key, (node.session, row)))),
                Err(reason) => {
                    agent.left_out.push(format!("session {}: {reason}", node.key));
                    refused.insert(node.key);
                }
            }
        }
        for (_, row) in rows.values() {
            names.note_all(&with_all_predecessors(&source.files, id, row).await?);
        }

        let mut windows = IndexMap::new();
        let listed = agent.windows()?.into_iter().filter(|(_, key, _)| is_own(key));
        let current = rows.iter().map(|(key, (session, _))| (session.clone(), key.clone(), None));
        for (session, key, predecessor) in listed.chain(current) {
            windows.entry(session).or_insert_with_key(|session| {
                let len = agent.measure(session, &mut names).map_err(|reason| reason.to_string());
                Window { key, predecessor, len }
            });
        }
        agent.database.check_unchanged()?;

        rows.retain(|key, (session, _)| {
            let Err(reason) = &windows[&*session].len else { return true };
            agent.left_out.push(format!("session {key} (transcript {session}): {reason}"));
            refused.insert(key.clone());
            false
        });
        for (session, row) in rows.values_mut() {
            row.set_session_file(&names.of(session));
            link_predecessors(row, session, &windows, &names);
        }
        agent.add_files(id, source, &rows).await?;
        agent.add_transcripts(&windows, &mut rows, &refused, &names);
        let stored = |(key, (_, row))| StoredRow::new(key, row, RowVersion::new(0));
        agent.rows = rows.into_iter().map(stored).collect();
        Ok(agent)
    }

    pub(super) fn list(&self) -> Vec<LogInfo> {
        let info = |(name, log): (&String, &Log)| LogInfo::new(name, log.len(), UNIX_EPOCH);
        self.logs.iter().map(info).collect()
    }

    /// Returns whether a log is to be read from the folder of sessions.
    pub(super) fn has_file(&self, name: &str) -> bool {
        matches!(self.logs.get(name), Some(Log::File(_)))
    }

    pub(super) fn read(&self, request: ReadLog<'_>) -> Result<Option<Chunk>, Error> {
        let Some(log) = self.logs.get(request.log()) else { return Ok(None) };
        let range = request.span().within(log.len());
        let bytes = match log {
            Log::File(_) => return Ok(None),
            Log::Record(text) => text.as_bytes()[range.start as usize..range.end as usize].into(),
            Log::Transcript { session, .. } => {
                let bytes = self.read_transcript(session, range.clone());
                bytes.map_err(|reason| self.database.refusal(format!("{session}: {reason}")))?
            }
        };
        self.database.check_unchanged()?;
        Ok(Some(Chunk::new(range.start, bytes, Position::new(0, log.len()))))
    }

    fn read_transcript(&self, session: &str, mut range: Range<u64>) -> Result<Vec<u8>> {
        let (mut bytes, mut last) = (Vec::new(), self.cursor.lock());
        if range.is_empty() {
            return Ok(bytes);
        }
        let cursor = match last.take().filter(|it| it.session == session && it.start <= range.start)
        {
            Some(cursor) => last.insert(cursor),
            None => {
                let (events, session) = (self.transcripts.open(session)?, session.to_owned());
                last.insert(Cursor { session, events, line: Vec::new(), start: 0 })
            }
        };
        while !range.is_empty() {
            let end = cursor.start + cursor.line.len() as u64;
            if range.start < end {
                let [from, to] = [range.start, range.end.min(end)].map(|at| at - cursor.start);
                bytes.extend(&cursor.line[from as usize..to as usize]);
                range.start = range.end.min(end);
            } else {
                cursor.line = cursor.events.next_line()?.ok_or("it has become shorter")?;
                cursor.start = end;
            }
        }
        Ok(bytes)
    }

    /// Returns the nodes in the order in which they were added.
    fn nodes(&self) -> Result<Vec<Node>, Error> {
        let validity = self.database.optional("session_nodes", &["entry_valid"])?;
        let dates = self.database.optional("session_nodes", &DATES.map(|(column, _)| column))?;
        let query = format!(
            "SELECT session_key, current_session_id, entry_json, {validity}, {dates}
             FROM session_nodes ORDER BY rowid"
        );
        self.database.rows(&query, [], |row| {
            Ok(Node {
                key: SessionKey::new(row.get_ref(0)?.as_str()?),
                session: row.get(1)?,
                entry: row.get_ref(2)?.as_bytes().unwrap_or_default().into(),
                is_invalid: row.get::<_, Option<i64>>(3)? == Some(-1),
                dates: [row.get(4)?, row.get(5)?, row.get(6)?],
            })
        })
    }

    fn windows(&self) -> Result<Vec<(String, SessionKey, Option<String>)>, Error> {
        let link = self.database.optional("session_windows", &["previous_session_id", "reason"])?;
        let query =
            format!("SELECT session_id, session_key, {link} FROM session_windows ORDER BY rowid");
        self.database.rows(&query, [], |row| {
            let is_successor = row.get_ref(3)?.as_str_or_null()? == Some("compaction");
            let predecessor = row.get::<_, Option<String>>(2)?.filter(|_| is_successor);
            Ok((row.get(0)?, SessionKey::new(row.get_ref(1)?.as_str()?), predecessor))
        })
    }

    /// Reads a whole transcript, and returns its length.
    fn measure(&self, session: &str, names: &mut Names) -> Result<u64> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Header {
            r#type: String,
            version: Option<f64>,
            parent_session: Option<String>,
        }

        if !SessionId::parse(session).is_ok_and(|id| id.as_str() == session) {
            return Err("its id cannot be a file's name".into());
        }
        let mut events = self.transcripts.open(session)?;
        let Some(first) = events.next_line()? else { return Ok(0) };
        let header = serde_json::from_slice::<Header>(&first).ok();
        let header = header.filter(|it| it.r#type == "session").ok_or("it has no header")?;
        if let Some(version) = header.version.filter(|version| *version > NEWEST_TRANSCRIPT) {
            return Err(format!("its format has version {version}; upgrade turnkeep").into());
        }
        header.parent_session.iter().for_each(|file| names.note(file));
        let mut len = first.len() as u64;
        while let Some(line) = events.next_line()? {
            len += line.len() as u64;
        }
        Ok(len)
    }

    /// Adds the files that stayed in the folder of sessions. What OpenClaw deleted stays behind, and
    /// so does a transcript there, which has gone stale.
    async fn add_files(&mut self, id: &AgentId, source: &Source, rows: &Rows) -> Result<(), Error> {
        let mut reclaimed = HashSet::new();
        if self.database.has("session_transcript_archives", "archive_name")? {
            let query = "SELECT archive_name FROM session_transcript_archives";
            reclaimed.extend(self.database.rows(query, [], |row| row.get::<_, String>(0))?);
        }
        let named = rows.values().flat_map(|(_, row)| {
            [row.skills_prompt_file(), row.older_predecessors_record().map(String::from)]
        });
        let named: HashSet<_> = named.flatten().collect();
        let owns_folder = source.shared_with.as_ref().is_none_or(|owner| owner == id);
        for file in source.files.list(id).await? {
            let name = file.name();
            let is_history = name.contains(".jsonl.reset.")
                || (name.contains(".checkpoint.") && name.ends_with(".jsonl"))
                || name.starts_with(RECORD_FOLDER);
            let is_gone =
                name.contains(".deleted.") || name.ends_with(".zst") || reclaimed.contains(name);
            if named.contains(name) || (owns_folder && is_history && !is_gone) {
                self.logs.insert(name.to_owned(), Log::File(file));
            }
        }
        Ok(())
    }

    fn add_transcripts(
        &mut self,
        windows: &IndexMap<String, Window>,
        rows: &mut Rows,
        refused: &HashSet<SessionKey>,
        names: &Names,
    ) {
        let current: HashSet<_> = rows.values().map(|(session, _)| session.clone()).collect();
        let mut earlier: HashMap<_, Vec<_>> = HashMap::new();
        for (session, Window { key, len, .. }) in windows {
            if !current.contains(session) {
                if refused.contains(key) {
                    continue;
                }
                earlier.entry(key).or_default().push(session.clone());
            }
            match len {
                Ok(0) => {}
                &Ok(len) => {
                    let transcript = Log::Transcript { session: session.clone(), len };
                    self.logs.insert(names.of(session), transcript);
                }
                Err(reason) => {
                    self.left_out.push(format!("transcript {session} of session {key}: {reason}"))
                }
            }
        }
        for (key, mut sessions) in earlier {
            sessions.retain(|session| SessionId::parse(session).is_ok());
            if let Some((_, row)) = rows.get_mut(key) {
                extend_family(row, sessions);
                continue;
            }
            for record in sessions.iter().flat_map(|it| ownership_records(key, &names.of(it))) {
                self.logs.entry(record.name).or_insert(Log::Record(record.text));
            }
        }
    }
}

/// The rows by their keys, each with the id of its transcript.
type Rows = IndexMap<SessionKey, (String, Row)>;

/// Lists in the row the transcripts that compactions replaced, so that recall still reaches them.
fn link_predecessors(row: &mut Row, id: &str, windows: &IndexMap<String, Window>, names: &Names) {
    let (mut files, mut seen) = (row.predecessors(), HashSet::from([id]));
    let (listed, mut window) = (files.len(), windows.get(id));
    while let Some(previous) = window.and_then(|window| window.predecessor.as_deref())
        && windows.contains_key(previous)
        && seen.insert(previous)
        && !files[..listed].contains(&names.of(previous))
    {
        files.push(names.of(previous));
        window = windows.get(previous);
    }
    if files.len() > listed {
        files[listed..].reverse();
        let _ = row.set("turnkeepPredecessors", files);
    }
}

/// Lists a key's earlier sessions in its row, so that a search of them finds them and an erase
/// removes them. The row's next turn cuts a long list short.
fn extend_family(row: &mut Row, mut sessions: Vec<String>) {
    let family: IndexSet<_> = row.family().into_iter().collect();
    sessions.retain(|session| !family.contains(session));
    if !sessions.is_empty() {
        sessions.extend(family);
        let _ = row.set("usageFamilySessionIds", sessions);
    }
}

/// Returns what lets an erase find a transcript whose key has no row.
fn ownership_records(key: &SessionKey, file: &str) -> Vec<Record> {
    let mut row = Row::default();
    row.set_session_file(file);
    row.ownership_records(key, &StoreFolder::of_store("sessions/sessions.json"))
}

impl Log {
    fn len(&self) -> u64 {
        match self {
            Self::Transcript { len, .. } => *len,
            Self::Record(text) => text.len() as u64,
            Self::File(file) => file.size(),
        }
    }
}

impl Names {
    fn note_all(&mut self, row: &Row) {
        let checkpoints = row.checkpoints();
        let in_checkpoints = checkpoints.iter().filter_map(|it| it.source().file());
        row.predecessors().iter().chain(&row.earlier_files()).for_each(|file| self.note(file));
        in_checkpoints.chain(row.session_file()).for_each(|file| self.note(file));
    }

    fn note(&mut self, path: &str) {
        let name = path.rsplit(['/', '\\']).next().unwrap_or_default();
        if name.strip_suffix(".jsonl") == Some(base(name)) && check_log_name(name).is_ok() {
            self.0.entry(session_of(base(name)).to_owned()).or_insert_with(|| name.to_owned());
        }
    }

    fn of(&self, session: &str) -> String {
        self.0.get(session).cloned().unwrap_or_else(|| format!("{session}.jsonl"))
    }
}
