use std::sync::Arc;

use serde_json::Value;
use turnkeep_compaction::{Order, Reason};
use turnkeep_transcript::EntryId;

use crate::compactor::{CompactionTask, SummaryAuthor};

/// What a compaction is asked to do.
#[derive(Clone, Debug)]
pub struct CompactOptions {
    order: Order,
    instructions: Option<String>,
    author: Option<Arc<dyn SummaryAuthor>>,
}

impl CompactOptions {
    /// Options that carry out `order`.
    pub fn new(order: Order) -> Self {
        Self { order, instructions: None, author: None }
    }

    /// Sets what the summary should dwell on.
    #[must_use]
    pub fn with_instructions(self, instructions: impl Into<String>) -> Self {
        Self { instructions: Some(instructions.into()), ..self }
    }

    /// Has `author` write the summary's body, while built-in compaction does all the rest.
    #[must_use]
    pub fn with_author(self, author: Arc<dyn SummaryAuthor>) -> Self {
        Self { author: Some(author), ..self }
    }

    /// Why, and within what budget.
    pub fn order(&self) -> Order {
        self.order
    }

    /// What the summary should dwell on.
    pub fn instructions(&self) -> Option<&str> {
        self.instructions.as_deref()
    }

    /// The tokens that a prompt may have.
    pub fn token_budget(&self) -> u64 {
        self.order.budget().threshold()
    }

    /// The size that set the compaction off, if it is known.
    pub fn current_tokens(&self) -> Option<u64> {
        self.order.observed_tokens()
    }

    /// Whether to compact even if the context looks small enough to the engine.
    pub fn is_forced(&self) -> bool {
        self.order.reason() != Reason::Threshold
    }

    /// How far the context must shrink.
    pub fn target(&self) -> CompactTarget {
        match self.order.reason() {
            Reason::Manual | Reason::Threshold => CompactTarget::Threshold,
            _ => CompactTarget::Budget,
        }
    }

    /// Applies the instructions and the author to a task. A host must do this in
    /// [`compact_built_in`](crate::EngineHost::compact_built_in).
    pub fn shape<'a>(&'a self, mut task: CompactionTask<'a>) -> CompactionTask<'a> {
        if let Some(instructions) = &self.instructions {
            task = task.with_focus(instructions);
        }
        if let Some(author) = &self.author {
            task = task.with_author(Arc::clone(author));
        }
        task
    }
}

/// How far a compaction must shrink the context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CompactTarget {
    /// Until the waiting request fits the token budget.
    Budget,
    /// To below the size at which the engine would compact by itself.
    Threshold,
}

/// How a compaction ended. None of these quarantines an engine.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum CompactOutcome {
    /// The context is smaller.
    Compacted(Box<CompactResult>),
    /// There was nothing to do, for this reason.
    Skipped(String),
    /// It could not be done, for this reason. The session is as it was.
    Failed(String),
}

impl From<CompactResult> for CompactOutcome {
    fn from(result: CompactResult) -> Self {
        Self::Compacted(Box::new(result))
    }
}

/// What a compaction did.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CompactResult {
    tokens_before: u64,
    tokens_after: Option<u64>,
    summary: Option<String>,
    first_kept: Option<EntryId>,
    details: Option<Value>,
    successor: Option<SessionTarget>,
}

impl CompactResult {
    /// A compaction of a context of `tokens_before`.
    pub fn new(tokens_before: u64) -> Self {
        Self { tokens_before, ..Self::default() }
    }

    /// Sets the new size.
    #[must_use]
    pub fn with_tokens_after(self, tokens: u64) -> Self {
        Self { tokens_after: Some(tokens), ..self }
    }

    /// Sets the summary.
    #[must_use]
    pub fn with_summary(self, summary: impl Into<String>) -> Self {
        Self { summary: Some(summary.into()), ..self }
    }

    /// Sets the first entry that stayed in view.
    #[must_use]
    pub fn with_first_kept(self, entry_id: EntryId) -> Self {
        Self { first_kept: Some(entry_id), ..self }
    }

    /// Sets whatever else the engine wants reported.
    #[must_use]
    pub fn with_details(self, details: Value) -> Self {
        Self { details: Some(details), ..self }
    }

    /// Names the session that the retry and later turns must use.
    #[must_use]
    pub fn with_successor(self, successor: SessionTarget) -> Self {
        Self { successor: Some(successor), ..self }
    }

    /// The size before.
    pub fn tokens_before(&self) -> u64 {
        self.tokens_before
    }

    /// The size after.
    pub fn tokens_after(&self) -> Option<u64> {
        self.tokens_after
    }

    /// The summary.
    pub fn summary(&self) -> Option<&str> {
        self.summary.as_deref()
    }

    /// The first entry that stayed in view.
    pub fn first_kept(&self) -> Option<&EntryId> {
        self.first_kept.as_ref()
    }

    /// Whatever else the engine reported.
    pub fn details(&self) -> Option<&Value> {
        self.details.as_ref()
    }

    /// The session that the retry and later turns must use, if it is another.
    pub fn successor(&self) -> Option<&SessionTarget> {
        self.successor.as_ref()
    }
}

/// The session that a compaction moved the conversation to. What is unset stays as it was.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SessionTarget {
    session_id: String,
    key: Option<String>,
    agent_id: Option<String>,
    file: Option<String>,
    store_path: Option<String>,
}

impl SessionTarget {
    /// The session with this id.
    pub fn new(session_id: impl Into<String>) -> Self {
        Self { session_id: session_id.into(), ..Self::default() }
    }

    /// Sets the session's key.
    #[must_use]
    pub fn with_key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Sets the session's agent.
    #[must_use]
    pub fn with_agent_id(self, agent_id: impl Into<String>) -> Self {
        Self { agent_id: Some(agent_id.into()), ..self }
    }

    /// Sets the session's transcript.
    #[must_use]
    pub fn with_file(self, file: impl Into<String>) -> Self {
        Self { file: Some(file.into()), ..self }
    }

    /// Sets the store that holds the session's row.
    #[must_use]
    pub fn with_store_path(self, store_path: impl Into<String>) -> Self {
        Self { store_path: Some(store_path.into()), ..self }
    }

    /// The session's id.
    pub fn session_id(&self) -> &str {
        &self.session_id
    }

    /// The session's key.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The session's agent.
    pub fn agent_id(&self) -> Option<&str> {
        self.agent_id.as_deref()
    }

    /// The session's transcript.
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    /// The store that holds the session's row.
    pub fn store_path(&self) -> Option<&str> {
        self.store_path.as_deref()
    }
}
