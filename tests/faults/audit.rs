//! What a host was promised, and the check that a folder honours it.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;

use futures_lite::future::block_on;
use turnkeep::transcript::Item;
use turnkeep::{AgentId, Durability, Message, Reader, Role, Row, SessionKey, Sessions, Step};
use turnkeep_context::internal::CutLog;

use crate::erasure::{self, Progress};
use crate::host::{self, MAIN, age_unfinished_locks, first_word, sessions_folder};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Loss {
    Process,
    Power,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Claims(BTreeMap<String, Conversation>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Conversation {
    /// The first word of each message, and the worst that it must survive.
    said: Vec<(String, Loss)>,
    /// Where in `said` the turn under way began.
    turn_start: usize,
    /// The session is being ended, so its messages may be in an archive instead.
    is_ending: bool,
    /// The session may be removed, but as long as it has a row it has all its messages.
    is_expiring: bool,
    /// Messages of ended sessions, which must be in an archive and out of the conversation.
    archived: Vec<String>,
    /// If the key has a row at all, its conversation begins with these.
    inherited: Vec<String>,
    /// A message that no model may be shown.
    excluded: Option<String>,
    /// How far its erase has got, and a word that is in all its text and addresses, and its forks'.
    erase: Option<(Progress, String)>,
}

impl Claims {
    pub(crate) fn of(place: &Path) -> Self {
        let mut claims = Self::default();
        let trace = fs::read_to_string(host::trace_file(place)).unwrap();
        trace
            .split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n'))
            .for_each(|line| claims.read(line));
        claims
    }

    /// Takes in a line of a trace, if it is a host's note.
    pub(crate) fn read(&mut self, line: &str) {
        let [kind, key, detail] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else { return };
        if !key.starts_with("agent:") {
            return;
        }
        let parent_words = self.0.get(detail).map(|parent| parent.owed(Loss::Process));
        let conversation = self.0.entry(key.to_owned()).or_default();
        match kind {
            "appended" => conversation.said.push((detail.to_owned(), Loss::Process)),
            "dropped" => conversation.turn_start = conversation.said.len(),
            "finished" => {
                let this_turn = &mut conversation.said[conversation.turn_start..];
                this_turn.iter_mut().for_each(|(_, survives)| *survives = Loss::Power);
                conversation.turn_start = conversation.said.len();
            }
            "ending" => conversation.is_ending = true,
            "expiring" => conversation.is_expiring = true,
            "ended" => {
                let archived = conversation.owed(Loss::Power);
                *conversation = Conversation { archived, ..Conversation::default() };
            }
            "forking" => conversation.inherited = parent_words.unwrap(),
            "excluded" => conversation.excluded = Some(detail.to_owned()),
            "orphaned" => conversation.archived.push(detail.to_owned()),
            "erasing" | "erased" => {
                let progress = if kind == "erased" { Progress::Returned } else { Progress::Asked };
                let erase = Some((progress, detail.to_owned()));
                *conversation = Conversation { erase, ..Conversation::default() };
            }
            "forgone" => drop(self.0.remove(key)),
            "cleaned" => {}
            _ => panic!("unknown note {line:?}"),
        }
    }

    /// Opens the folder afresh, looks for all that is owed, and takes another turn on each key.
    pub(crate) fn check(&self, place: &Path, loss: Loss) -> Result<(), String> {
        age_unfinished_locks(place);
        let open = || host::open(place, Durability::Process, host::clock());
        let sessions = open();
        // An erase removes files before rows, so one that was cut short is completed first.
        for (key, conversation) in &self.0 {
            if let Some((progress, word)) = &conversation.erase {
                erasure::check(place, &sessions, key, *progress, word)?;
            }
        }
        let rows = block_on(sessions.rows(&AgentId::default())).map_err(describe)?;
        if !host::is_on_sqlite(place) {
            rows.iter().try_for_each(|(_, row)| check_references(place, row))?;
        }

        let mut expected = Vec::new();
        for (key, conversation) in &self.0 {
            let history = conversation.check(place, &sessions, key, loss);
            expected.push((key.as_str(), history.map_err(|fault| format!("{key}: {fault}"))?));
        }
        if expected.is_empty() {
            expected.push((MAIN, history(place, &sessions, MAIN)?));
        }
        // A turn's maintenance may remove the sessions that are expiring, so those get no turn.
        expected.retain(|(key, _)| self.0.get(*key).is_none_or(|each| !each.is_expiring));
        for (key, mut words) in expected {
            block_on(next_turn(&sessions, key)).map_err(|error| format!("next turn: {error}"))?;
            words.push("afterwards".to_owned());
            let found = history(place, &open(), key)?;
            ensure(found == words, || format!("the next turn made {found:?} of {words:?}"))?;
        }
        Ok(())
    }
}

impl Conversation {
    fn owed(&self, loss: Loss) -> Vec<String> {
        let is_owed = |survives| loss == Loss::Process || survives == Loss::Power;
        self.said
            .iter()
            .filter(|(_, survives)| is_owed(*survives))
            .map(|(word, _)| word.clone())
            .collect()
    }

    fn check(
        &self,
        place: &Path,
        sessions: &Sessions,
        key: &str,
        loss: Loss,
    ) -> Result<Vec<String>, String> {
        let found = history(place, sessions, key)?;
        let (mut owed, mut archived) = (self.owed(loss), self.archived.clone());
        if self.is_ending && found.is_empty() {
            archived.append(&mut owed);
        }
        if let Some(reader) = block_on(sessions.reader(&SessionKey::new(key))).map_err(describe)? {
            owed.splice(..0, self.inherited.iter().cloned());
            self.check_context(&reader, &found)?;
        } else if self.is_expiring {
            owed.clear();
        }
        let is_each_once = found.iter().collect::<HashSet<_>>().len() == found.len();
        ensure(is_each_once, || format!("{found:?} repeats a message"))?;
        let mut rest = found.iter();
        let is_kept = owed.iter().all(|word| rest.any(|other| other == word));
        ensure(is_kept, || format!("{owed:?} was acknowledged, and {found:?} is left"))?;
        for word in &archived {
            ensure(!found.contains(word), || format!("{word} is back from an ended session"))?;
            ensure(is_in_some_file(place, word), || format!("no file has {word}"))?;
        }
        Ok(found)
    }

    /// The model sees the end of the history and, unless there is a summary, all of it.
    fn check_context(&self, reader: &Reader, history: &[String]) -> Result<(), String> {
        let branch = block_on(reader.context()).map_err(describe)?;
        let shown = words(branch.items());
        let is_right = match branch.compaction() {
            // A successor also keeps the last reply that was summarised.
            Some(_) => history.ends_with(shown.get(1..).unwrap_or_default()),
            None => shown == history,
        };
        ensure(is_right, || format!("the context is {shown:?} and the history {history:?}"))?;

        let cut_log = CutLog::of(&branch);
        let is_let_in = |item: &Item| {
            Some(first_word(item.message())) == self.excluded
                && !item.entry_id().is_some_and(|id| cut_log.is_excluded(id))
        };
        ensure(!branch.items().iter().any(is_let_in), || "an excluded message is back".into())
    }
}

/// The first word of every message under a key, through its predecessors.
pub(crate) fn history(place: &Path, sessions: &Sessions, key: &str) -> Result<Vec<String>, String> {
    let read = async {
        let key = SessionKey::new(key);
        let mut readers = Vec::new();
        for name in sessions.row(&key).await?.iter().flat_map(Row::predecessors) {
            readers.push(Reader::open(sessions_folder(place).join(name)).await?);
        }
        readers.extend(sessions.reader(&key).await?);
        let (mut history, mut earlier) = (Vec::new(), HashSet::new());
        for reader in readers {
            let all = words(reader.tail(10_000).await?.items());
            history.extend(all.iter().filter(|word| !earlier.contains(*word)).cloned());
            earlier.extend(all);
        }
        Ok(history)
    };
    block_on(read).map_err(describe)
}

fn words(items: &[Item]) -> Vec<String> {
    let messages = items.iter().map(Item::message);
    messages
        .filter(|message| matches!(message.role(), Role::User | Role::Assistant))
        .map(first_word)
        .collect()
}

/// A row's own transcript is not among these: it does not exist until something is said.
fn check_references(place: &Path, row: &Row) -> Result<(), String> {
    let checkpoints = row.checkpoints();
    let sources = checkpoints.iter().filter_map(|checkpoint| checkpoint.source().file());
    let mut names =
        sources.map(str::to_owned).chain(row.predecessors()).chain(row.skills_prompt_file());
    names.try_for_each(|name| {
        ensure(sessions_folder(place).join(&name).exists(), || {
            format!("a row refers to the missing {name}")
        })
    })
}

async fn next_turn(sessions: &Sessions, key: &str) -> Result<(), turnkeep::Error> {
    let mut turn = sessions.begin_key(&SessionKey::new(key)).await?;
    turn.append(Message::user("afterwards")).await?;
    while !matches!(turn.prepare(&host::request()).await?, Step::Send(_)) {}
    turn.finish().await.map(drop)
}

fn is_in_some_file(place: &Path, word: &str) -> bool {
    let has_word = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).contains(word);
    let mut entries = fs::read_dir(sessions_folder(place)).unwrap();
    entries.any(|entry| fs::read(entry.unwrap().path()).is_ok_and(has_word))
}

fn ensure(holds: bool, fault: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault()) }
}

fn describe(error: turnkeep::Error) -> String {
    error.to_string()
}
