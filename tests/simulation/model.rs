//! The reference model: what each conversation should hold, in plain lists.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde_json::Value;
use turnkeep::storage::Position;
use turnkeep::transcript::Branch;
use turnkeep::{EntryId, Inbound, Message, Model, Request, SessionId, SessionKey};

use crate::words::Marker;

#[derive(Clone, Debug)]
pub(crate) enum Address {
    Chat(Box<Inbound>),
    Key(SessionKey),
}

/// One conversation, through all its sessions. Others refer to it by its place in the list.
#[derive(Debug)]
pub(crate) struct Conversation {
    pub(crate) address: Address,
    pub(crate) parent: Option<usize>,
    /// What the host calls the model with, until it switches.
    pub(crate) request: Request,
    /// All that it has ever been told, which is all that a fork can take from it.
    pub(crate) ever_told: BTreeSet<Marker>,
    /// What was said in it first, and not inherited from its parent.
    pub(crate) own_words: BTreeSet<Marker>,
    /// The keys and the transcripts that it has had since it was last erased.
    pub(crate) keys: BTreeSet<SessionKey>,
    pub(crate) files: BTreeSet<String>,
    /// The sessions that have ended since then.
    pub(crate) ended: Vec<Session>,
    /// This step has asked for a reset or an erase, or sent a message after the expiry.
    pub(crate) may_end: bool,
    /// This step has sent a message after the expiry, so the next session may have this one's pins.
    pub(crate) may_expire: bool,
    /// This step has asked to go back to a checkpoint.
    pub(crate) may_go_back: bool,
    /// This step has called the library for it.
    pub(crate) was_called: bool,
    pub(crate) session: Option<Session>,
    pub(crate) last_read: Option<(Option<Position>, Branch)>,
}

/// A conversation from one reset to the next.
#[derive(Debug)]
pub(crate) struct Session {
    pub(crate) id: SessionId,
    pub(crate) key: SessionKey,
    pub(crate) file: String,
    /// Neither is later than what the row says.
    pub(crate) began: SystemTime,
    pub(crate) used: SystemTime,
    /// The active branch, oldest first.
    pub(crate) line: Vec<Marker>,
    /// How much of the line was said before the last compaction.
    pub(crate) compacted: usize,
    /// How much of the line was said before the present transcript began.
    pub(crate) moved: usize,
    pub(crate) compaction: Option<Compaction>,
    pub(crate) said: BTreeMap<Marker, Said>,
    /// What may turn up in its prompts, summaries and transcripts.
    pub(crate) known: BTreeSet<Marker>,
    pub(crate) pins: Vec<String>,
    /// Each with the step that excluded it.
    pub(crate) excluded: BTreeMap<Marker, usize>,
    pub(crate) annotations: Vec<String>,
    pub(crate) last_prompt: Option<SentPrompt>,
}

/// What tells one compaction from the next. Its id would not: a rewrite changes that.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Compaction {
    pub(crate) summary: String,
    pub(crate) tokens_before: Option<u64>,
    pub(crate) time: SystemTime,
}

#[derive(Debug)]
pub(crate) struct Said {
    pub(crate) message: Message,
    pub(crate) entry_id: EntryId,
    pub(crate) file: String,
    /// For a tool result, the reply that called for it.
    pub(crate) answers: Option<Marker>,
    pub(crate) is_replaced: bool,
}

#[derive(Debug)]
pub(crate) struct SentPrompt {
    pub(crate) is_stand_in: bool,
    pub(crate) model: Model,
    pub(crate) system: String,
    pub(crate) tools: Vec<String>,
    pub(crate) history: Vec<Value>,
    /// Which `Sessions` made it.
    pub(crate) host: usize,
    /// Its turn has finished, or is the one under way.
    pub(crate) is_on_record: bool,
    /// A later call did not return, or a later turn was dropped.
    pub(crate) was_followed_by_mishap: bool,
    pub(crate) was_compacted_since: bool,
    pub(crate) was_rewritten_since: bool,
}

impl Conversation {
    pub(crate) fn last_prompt(&mut self) -> Option<&mut SentPrompt> {
        self.session.as_mut()?.last_prompt.as_mut()
    }

    /// The pins that a new session may begin with.
    pub(crate) fn pins_after_expiry(&self) -> Vec<String> {
        let expired = self.ended.last().filter(|_| self.may_expire);
        expired.map(|session| session.pins.clone()).unwrap_or_default()
    }

    pub(crate) fn note_mishap(&mut self) {
        if let Some(prompt) = self.last_prompt() {
            prompt.was_followed_by_mishap = true;
        }
    }

    pub(crate) fn new(address: Address, parent: Option<usize>, request: Request) -> Self {
        Self {
            address,
            parent,
            request,
            ever_told: BTreeSet::new(),
            own_words: BTreeSet::new(),
            keys: BTreeSet::new(),
            files: BTreeSet::new(),
            ended: Vec::new(),
            may_end: false,
            may_expire: false,
            may_go_back: false,
            was_called: false,
            session: None,
            last_read: None,
        }
    }
}

impl Session {
    pub(crate) fn new(id: SessionId, key: SessionKey, file: String, now: SystemTime) -> Self {
        Self {
            id,
            key,
            file,
            began: now,
            used: now,
            line: Vec::new(),
            compacted: 0,
            moved: 0,
            compaction: None,
            said: BTreeMap::new(),
            known: BTreeSet::new(),
            pins: Vec::new(),
            excluded: BTreeMap::new(),
            annotations: Vec::new(),
            last_prompt: None,
        }
    }

    pub(crate) fn add(&mut self, entry_id: EntryId, message: Message, answers: Option<Marker>) {
        let Some(marker) = Marker::of(&message) else { return };
        self.line.push(marker);
        let file = self.file.clone();
        let said = Said { message, entry_id, file, answers, is_replaced: false };
        self.said.entry(marker).or_insert(said);
    }

    pub(crate) fn replace(&mut self, old: Marker, entry_id: EntryId, message: Message) {
        let replaced = self.said.get_mut(&old).unwrap();
        replaced.is_replaced = true;
        let answers = replaced.answers;
        self.add(entry_id, message, answers);
        let place = self.line.iter().position(|marker| *marker == old).unwrap();
        self.line.swap_remove(place);
        if let Some(prompt) = &mut self.last_prompt {
            prompt.was_rewritten_since = true;
        }
    }
}
