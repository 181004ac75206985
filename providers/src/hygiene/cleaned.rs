//! Cleaned messages, and the cache that avoids repeating a hygiene step.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use turnkeep_transcript::{EntryId, Item, Message, Part, Role, StopReason};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::blocks::is_reasoning;
use super::call_id::split_call_id;
use super::image;
use super::provider_content::References;
use super::repair::{Findings, Repair, RepairKind};
use super::target::Target;
use crate::media::MediaKind;
use crate::model::Api;

/// A cleaned message with the facts that later passes need, so that a cache hit reads no content.
pub(super) struct CleanedMessage {
    pub(super) message: Message,
    /// [`Role::Other`] for a message that is left out.
    pub(super) role: Role,
    /// The repairs that cleaning the stored message needed.
    pub(super) findings: Findings,
    /// One for each call of an assistant message, and one for a result.
    pub(super) labels: Vec<Label>,
    /// How the stored message tied calls to results, in the order of `labels`.
    pub(super) links: Vec<Link>,
    /// Hashes of the Responses item ids that the message would send.
    pub(super) item_ids: Vec<u64>,
    pub(super) references: References,
    pub(super) media: Vec<MediaKind>,
    pub(super) has_reasoning: bool,
    pub(super) is_own_reply: bool,
    /// The model that is to be called paused this reply, and goes on from it.
    pub(super) is_paused: bool,
    /// The hash by which bound reasoning knows the message again.
    pub(super) content_hash: OnceLock<u64>,
    longest_image_side: OnceLock<usize>,
}

/// The id and tool name that a call and its result must share.
pub(super) struct Label {
    pub(super) id: String,
    pub(super) name: String,
    /// The hash of the call id alone, which must be unique in a request.
    pub(super) id_hash: u64,
    pub(super) hash: u64,
}

impl Label {
    fn new(id: &str, name: &str) -> Self {
        let hash = xxh3_64_with_seed(name.as_bytes(), xxh3_64(id.as_bytes()));
        Self { id: id.to_owned(), name: name.to_owned(), id_hash: hash_id(id), hash }
    }
}

/// The stored id that ties a call to its result, before any rewriting.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) stored_id_hash: u64,
    /// The call was never finished, so it is sent only if a tool ran for it.
    pub(super) needs_answer: bool,
}

pub(super) fn hash_id(id: &str) -> u64 {
    xxh3_64(split_call_id(id).0.as_bytes())
}

impl CleanedMessage {
    pub(super) fn new(message: Message, target: &Target) -> Self {
        let labels = match message.role() {
            Role::ToolResult => vec![Label::new(
                message.tool_call_id().unwrap_or_default(),
                message.tool_name().unwrap_or_default(),
            )],
            _ => message.tool_calls().map(|call| Label::new(call.id(), call.name())).collect(),
        };
        let is_own_reply = target.wrote(&message);
        Self {
            role: message.role(),
            findings: Findings::default(),
            labels,
            links: Vec::new(),
            item_ids: Vec::new(),
            references: References::of(&message, target),
            media: message
                .blocks()
                .iter()
                .filter_map(|block| MediaKind::of(block.part()))
                .collect(),
            // On Chat, signed reasoning rides in the fields of the message.
            has_reasoning: message.blocks().iter().any(is_reasoning)
                || (target.api() == Api::OpenAiChat
                    && message.provider_fields().is_some_and(|json| json.contains("\"reasoning_"))),
            is_own_reply,
            is_paused: is_own_reply && message.stop_reason() == Some(StopReason::Paused),
            content_hash: OnceLock::new(),
            longest_image_side: OnceLock::new(),
            message,
        }
    }

    pub(super) fn left_out(message: &Message, reason: RepairKind, target: &Target) -> Self {
        let mut draft = Self::new(message.clone(), target);
        draft.role = Role::Other;
        draft.findings.note(reason);
        draft
    }

    pub(super) fn count(&self, kind: MediaKind) -> usize {
        self.media.iter().filter(|each| **each == kind).count()
    }

    pub(super) fn longest_image_side(&self) -> usize {
        *self.longest_image_side.get_or_init(|| {
            let sides = self.message.blocks().iter().map(|block| match block.part() {
                Part::Image { data, .. } => image::longest_side_of_base64(data),
                _ => 0,
            });
            sides.max().unwrap_or(0)
        })
    }
}

/// A cleaned message at its place in the history.
#[derive(Clone)]
pub(super) struct Line<'a> {
    pub(super) entry_id: Option<&'a EntryId>,
    /// The cache key, which covers the stored message and every step applied to it.
    pub(super) key: u64,
    pub(super) draft: Arc<CleanedMessage>,
}

impl Line<'_> {
    pub(super) fn role(&self) -> Role {
        self.draft.role
    }

    pub(super) fn to_item(&self) -> Item {
        let message = self.draft.message.clone();
        match self.entry_id {
            Some(id) => Item::new(id.clone(), message),
            None => Item::from(message),
        }
    }
}

/// A cache of the cleaned messages that the last whole run and those since have used.
#[derive(Default)]
pub(super) struct Memo(FxHashMap<u64, Remembered>);

/// A cache entry, with whether the current run has used it.
struct Remembered {
    draft: Arc<CleanedMessage>,
    is_used: bool,
}

/// The state of one hygiene run over one history.
pub(super) struct RepairRun<'a> {
    pub(super) target: &'a Target,
    memo: &'a mut Memo,
    repairs: Vec<Repair>,
}

impl<'a> RepairRun<'a> {
    pub(super) fn new(target: &'a Target, memo: &'a mut Memo) -> Self {
        Self { target, memo, repairs: Vec::new() }
    }

    /// Returns the line for `key`, which must cover all that `make` depends on but the target.
    pub(super) fn line<'item>(
        &mut self,
        entry_id: Option<&'item EntryId>,
        key: u64,
        make: impl FnOnce(&Target) -> CleanedMessage,
    ) -> Line<'item> {
        let remembered = self.memo.0.entry(key);
        let remembered = remembered
            .or_insert_with(|| Remembered { draft: Arc::new(make(self.target)), is_used: true });
        remembered.is_used = true;
        Line { entry_id, key, draft: Arc::clone(&remembered.draft) }
    }

    /// Creates a synthetic line, which no entry holds. `step` names the message and covers all that
    /// it depends on.
    pub(super) fn invent(
        &mut self,
        step: impl Hash,
        make: impl FnOnce() -> Message,
    ) -> Line<'static> {
        self.line(None, key_of(step), |target| CleanedMessage::new(make(), target))
    }

    /// Edits a line. `step` names the edit and covers all that it depends on but the message.
    pub(super) fn revise(
        &mut self,
        line: &mut Line<'_>,
        step: impl Hash,
        edit: impl FnOnce(&Message) -> Message,
    ) {
        let key = key_of((line.key, step));
        *line = self.line(line.entry_id, key, |target| {
            CleanedMessage::new(edit(&line.draft.message), target)
        });
    }

    pub(super) fn report(&mut self, kind: RepairKind, entry_id: Option<&EntryId>) {
        self.repairs.push(Repair { kind, entry_id: entry_id.cloned() });
    }

    pub(super) fn report_findings(&mut self, line: &Line<'_>) {
        for kind in line.draft.findings.kinds() {
            self.report(*kind, line.entry_id);
        }
    }

    pub(super) fn take_repairs(&mut self) -> Vec<Repair> {
        std::mem::take(&mut self.repairs)
    }

    /// Ends a run that has visited the whole history, and forgets the messages that are not in it.
    pub(super) fn finish(self) -> Vec<Repair> {
        self.memo.0.retain(|_, remembered| std::mem::take(&mut remembered.is_used));
        self.repairs
    }
}

pub(super) fn key_of(step: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    step.hash(&mut hasher);
    hasher.finish()
}
