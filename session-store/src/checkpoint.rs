//! Compaction checkpoints, and branching or restoring a conversation from one.

use std::time::SystemTime;

use serde_json::json;
use serde_json::value::RawValue;

use crate::epoch;
use crate::id::SessionId;
use crate::key::SessionKey;
use crate::routing::CLAIM_FIELDS;
use crate::row::{CheckpointReason, RECEIPT_FIELDS, Row};

const CHECKPOINTS: &str = "compactionCheckpoints";
const KEPT: usize = 25;

/// The fields that describe one run of a session, and would be untrue of a copy.
const RUN_STATE: [&str; 12] = [
    "inputTokens",
    "outputTokens",
    "cacheRead",
    "cacheWrite",
    "totalTokens",
    "estimatedCostUsd",
    "memoryFlushAt",
    "memoryFlushCompactionCount",
    "memoryFlushFailureCount",
    "cliSessionBindings",
    "cliSessionIds",
    "claudeCliSessionId",
];

/// A row's record of one compaction, from which the conversation can be branched or restored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    fields: Row,
    before: CheckpointSide,
    after: CheckpointSide,
}

impl Checkpoint {
    /// Creates a checkpoint of the conversation under `key`. Its `id` is a fresh UUID.
    #[doc(hidden)]
    pub fn new(
        id: &str,
        key: &SessionKey,
        reason: CheckpointReason,
        now: SystemTime,
        mut before: CheckpointSide,
        after: CheckpointSide,
    ) -> Self {
        let mut fields = Row::default();
        fields.set_text("checkpointId", id);
        fields.set_text("sessionKey", key.as_str());
        fields.copy_from(&after.0, &["sessionId"]);
        fields.set_time("createdAt", now);
        fields.set_value("reason", json!(reason));
        // A file on this side would mark an old-style copy, and be branched from.
        before.0.remove("sessionFile");
        fields.set_object("preCompaction", &before.0);
        fields.set_object("postCompaction", &after.0);
        Self { fields, before, after }
    }

    /// Sets the size of the context before and after the compaction, in tokens.
    #[must_use]
    #[doc(hidden)]
    pub fn with_tokens(mut self, before: u64, after: impl Into<Option<u64>>) -> Self {
        self.fields.set_value("tokensBefore", before);
        self.fields.set_or_remove("tokensAfter", after.into());
        self
    }

    /// Sets the id of the first entry that the compaction kept.
    #[must_use]
    #[doc(hidden)]
    pub fn with_first_kept_entry(mut self, id: &str) -> Self {
        self.fields.set_text("firstKeptEntryId", id);
        self
    }

    /// Returns the id by which a branch or a restore names this checkpoint.
    pub fn id(&self) -> &str {
        self.fields.text("checkpointId").unwrap_or_default()
    }

    /// Returns when the compaction was made.
    pub fn created_at(&self) -> Option<SystemTime> {
        self.fields.millis("createdAt").map(epoch::instant)
    }

    /// Returns what triggered the compaction.
    pub fn reason(&self) -> Option<CheckpointReason> {
        self.fields.get("reason")
    }

    /// Returns the size of the context before the compaction.
    pub fn tokens_before(&self) -> Option<u64> {
        self.fields.count("tokensBefore")
    }

    /// Returns the size of the context after the compaction.
    pub fn tokens_after(&self) -> Option<u64> {
        self.fields.count("tokensAfter")
    }

    /// Returns the position that a branch or a restore copies up to. It is just after the
    /// compaction, or just before it if an older program kept a copy of that.
    pub fn source(&self) -> &CheckpointSide {
        if self.has_old_copy() { &self.before } else { &self.after }
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &str> {
        [&self.before, &self.after].into_iter().filter_map(CheckpointSide::file)
    }

    fn has_old_copy(&self) -> bool {
        self.before.file().is_some()
    }

    fn read(raw: &RawValue) -> Option<Self> {
        let fields = Row::parse_object(raw.get()).ok()?;
        let side = |name| CheckpointSide(fields.object(name).unwrap_or_default());
        Some(Self { before: side("preCompaction"), after: side("postCompaction"), fields })
    }
}

/// A position in a transcript, just before or just after a compaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckpointSide(Row);

impl CheckpointSide {
    /// Creates the position of `entry` in `session`, whose transcript is at `file`.
    #[doc(hidden)]
    pub fn new(session: &SessionId, file: Option<&str>, entry: Option<&str>) -> Self {
        let mut fields = Row::default();
        fields.set_text("sessionId", session.as_str());
        fields.set_or_remove("sessionFile", file);
        fields.set_or_remove("leafId", entry);
        fields.set_or_remove("entryId", entry);
        Self(fields)
    }

    /// Returns the id of the session that the position is in.
    pub fn session_id(&self) -> Option<SessionId> {
        self.0.session_id()
    }

    /// Returns the transcript's path, spelled as a row's `sessionFile` is.
    pub fn file(&self) -> Option<&str> {
        self.0.session_file()
    }

    /// Returns the id of the last entry to copy.
    pub fn entry(&self) -> Option<&str> {
        self.0.filled("entryId").or(self.0.filled("leafId"))
    }

    /// Returns a row that names the same transcript, for finding it as any other is found.
    #[doc(hidden)]
    pub fn to_row(&self) -> Row {
        self.0.clone()
    }
}

impl Row {
    /// Returns the row's compaction checkpoints, oldest first.
    pub fn checkpoints(&self) -> Vec<Checkpoint> {
        self.raw_checkpoints().iter().filter_map(|raw| Checkpoint::read(raw)).collect()
    }

    /// Adds a checkpoint, and forgets all but the newest 25, and their summaries.
    #[doc(hidden)]
    pub fn add_checkpoint(&mut self, checkpoint: &Checkpoint) {
        let mut all = self.checkpoints_without_summaries();
        all.drain(..all.len().saturating_sub(KEPT - 1));
        all.push(checkpoint.fields.to_json());
        self.set_json(CHECKPOINTS, &format!("[{}]", all.join(",")));
    }

    /// Removes the summaries that other writers put in checkpoints. The transcript has them.
    #[doc(hidden)]
    pub fn forget_checkpoint_summaries(&mut self) {
        let all = self.checkpoints_without_summaries();
        if !all.is_empty() {
            self.set_json(CHECKPOINTS, &format!("[{}]", all.join(",")));
        }
    }

    fn checkpoints_without_summaries(&self) -> Vec<String> {
        let without_summary = |raw: &RawValue| match Self::parse_object(raw.get()) {
            Ok(mut fields) => {
                fields.remove("summary");
                fields.to_json()
            }
            Err(_) => raw.get().to_owned(),
        };
        self.raw_checkpoints().iter().map(|raw| without_summary(raw)).collect()
    }

    /// Returns the row of a new conversation that starts from a copy of a checkpoint. `key` is this
    /// row's.
    #[must_use]
    #[doc(hidden)]
    pub fn branched(
        &self,
        key: &SessionKey,
        checkpoint: &Checkpoint,
        id: &SessionId,
        session_file: &str,
        now: SystemTime,
    ) -> Self {
        let mut branch = self.clone();
        // Were the branch to list its source's files, erasing one would reach the other's.
        branch.forget_lineage();
        branch.remove_all(&RECEIPT_FIELDS);
        branch.remove(CHECKPOINTS);
        branch.remove_all(&CLAIM_FIELDS);
        branch.set_parent_session_key(key);
        branch.set_text("sessionId", id.as_str());
        branch.set_session_file(session_file);
        branch.start_from(checkpoint, now);
        branch
    }

    /// Points the row at a copy of a checkpoint. The transcript that it leaves, whose name is
    /// `replaced`, becomes a predecessor.
    #[doc(hidden)]
    pub fn restore(
        &mut self,
        checkpoint: &Checkpoint,
        id: &SessionId,
        session_file: &str,
        replaced: &str,
        now: SystemTime,
    ) {
        self.move_to_successor(id, session_file, replaced);
        self.start_from(checkpoint, now);
    }

    /// Starts the copy as a new session, or the next message could reset it at once.
    fn start_from(&mut self, checkpoint: &Checkpoint, now: SystemTime) {
        self.remove_all(&RUN_STATE);
        for name in ["updatedAt", "sessionStartedAt", "lastInteractionAt"] {
            self.set_time(name, now);
        }
        self.set_value("systemSent", false);
        self.set_value("abortedLastRun", false);
        let size = if checkpoint.has_old_copy() {
            checkpoint.tokens_before()
        } else {
            checkpoint.tokens_after()
        };
        self.set_context_size(size);
    }

    fn raw_checkpoints(&self) -> Vec<Box<RawValue>> {
        self.get(CHECKPOINTS).unwrap_or_default()
    }
}
