//! The trait through which an engine reads and writes a session, with its arguments and results.

use std::sync::Arc;
use std::time::SystemTime;

use serde_json::Value;
use turnkeep_compaction::{
    Budget, CompactOptions, CompactionReport, NewCompaction, SessionTarget, Summarizer,
};
use turnkeep_pruning::Estimator;
use turnkeep_transcript::{Branch, Draft, EntryId, Item, Message, Rewrite, Scan};

use super::compaction::CompactOutcome;
use super::error::EngineFuture;

/// An engine's access to one session, whose lease the host holds for the length of the call.
///
/// turnkeep implements this trait, and an engine gets it from `call.host()`. No method takes a
/// session's name, so an engine cannot reach another conversation. Errors have the kind
/// [`Host`](crate::EngineErrorKind::Host) or [`Summarizer`](crate::EngineErrorKind::Summarizer),
/// and quarantine nothing when passed on with `?`.
///
/// # Examples
///
/// An engine's `after_turn` that counts the conversation's past, and stores the count:
///
/// ```
/// use serde_json::json;
/// use turnkeep::context::{
///     AfterTurnCall, ContextEngine, CustomEntry, EngineError, EngineFuture, EngineHost,
///     PastCursor,
/// };
/// # use turnkeep::context::*;
///
/// async fn store_count(host: &mut dyn EngineHost) -> Result<(), EngineError> {
///     let (mut count, mut next) = (0, Some(PastCursor::default()));
///     while let Some(cursor) = next {
///         let batch = host.read_past(cursor).await?;
///         count += batch.items().len();
///         next = batch.next();
///     }
///     host.append_custom(CustomEntry::new("counter.total", json!(count))).await?;
///     Ok(())
/// }
///
/// # struct Counter;
/// impl ContextEngine for Counter {
///     fn after_turn<'a>(&'a self, mut call: AfterTurnCall<'a>) -> Option<EngineFuture<'a, ()>> {
///         Some(Box::pin(async move { store_count(call.host()).await }))
///     }
///     // The required members are left out here.
/// #     fn info(&self) -> EngineInfo { EngineInfo::new("counter", "Counter") }
/// #     fn ingest<'a>(&'a self, _: IngestCall<'a>) -> EngineFuture<'a, bool> {
/// #         Box::pin(async { Ok(false) })
/// #     }
/// #     fn assemble<'a>(&'a self, call: AssembleCall<'a>) -> EngineFuture<'a, Assembly> {
/// #         Box::pin(async { Ok(Assembly::new(call.into_items())) })
/// #     }
/// #     fn compact<'a>(&'a self, call: CompactCall<'a>) -> EngineFuture<'a, CompactOutcome> {
/// #         call.delegate()
/// #     }
/// }
/// # let sessions = turnkeep::Sessions::builder(turnkeep::Memory::new()).build()?;
/// # sessions.engines().register("counter", "my-app", |_| Ok(Box::new(Counter)))?;
/// # sessions.engines().select("counter");
/// # futures_lite::future::block_on(async {
/// #     let mut turn = sessions.begin(&turnkeep::Inbound::direct("chat", "ada")).await?;
/// #     turn.append(turnkeep::Message::user("Hello")).await?;
/// #     turn.finish().await
/// # })?;
/// # assert_eq!(sessions.engines().health().active(), "counter");
/// # Ok::<(), turnkeep::Error>(())
/// ```
pub trait EngineHost: Send {
    /// Returns the live part of the transcript, from the last compaction's first kept entry on.
    fn branch(&self) -> &Branch;

    /// Returns the history rebuilt from the branch, which never holds one-off messages.
    fn items(&self) -> Vec<Item> {
        self.branch().repaired().into_owned()
    }

    /// Returns the successor session that compactions have moved the conversation to, if any.
    fn successor(&self) -> Option<SessionTarget>;

    /// Returns the host's token estimator.
    fn estimator(&self) -> &Estimator;

    /// Returns the token budget of the model being called, once a model is known.
    fn budget(&self) -> Option<Budget>;

    /// Returns the host's summariser. Its errors convert with `?`, and quarantine nobody.
    fn summarizer(&self) -> Option<Arc<dyn Summarizer>>;

    /// Appends engine state to the transcript, where no model sees it, and returns the entry's id.
    ///
    /// # Errors
    ///
    /// Fails if the transcript cannot be written.
    fn append_custom(&mut self, entry: CustomEntry) -> EngineFuture<'_, EntryId>;

    /// Runs built-in compaction and commits its result.
    ///
    /// # Errors
    ///
    /// Fails if summarising fails or the session cannot be written.
    fn compact_built_in(&mut self, options: CompactOptions) -> EngineFuture<'_, CompactOutcome>;

    /// Commits a compaction that the engine wrote, with the counters, checkpoint and successor of a
    /// built-in one. Pins and standing rules stay in view.
    ///
    /// # Errors
    ///
    /// Fails if the summary is blank, if the first kept entry is not on the branch or separates a
    /// tool call from its result, or if the session cannot be written.
    fn commit_compaction(
        &mut self,
        compaction: NewCompaction,
    ) -> EngineFuture<'_, CompactionReport>;

    /// Replaces messages by appending a copy of the branch from the first of them on. The old
    /// entries stay in the transcript.
    ///
    /// # Errors
    ///
    /// Fails if the transcript cannot be read or written.
    fn rewrite(&mut self, replacements: Replacements) -> EngineFuture<'_, Maintained>;

    /// Reads a bounded batch of the conversation's whole past, oldest first: every message and
    /// summary, across successors, and never from before a reset. A successor repeats some entries.
    ///
    /// # Errors
    ///
    /// Fails if a transcript cannot be read.
    fn read_past(&mut self, cursor: PastCursor) -> EngineFuture<'_, PastBatch>;
}

/// A `custom` transcript entry in which an engine keeps its state.
#[derive(Clone, Debug)]
pub struct CustomEntry {
    custom_type: String,
    data: Value,
}

impl CustomEntry {
    /// Creates an entry. Start `custom_type` with your engine's id, to avoid clashes.
    pub fn new(custom_type: impl Into<String>, data: Value) -> Self {
        Self { custom_type: custom_type.into(), data }
    }

    /// Converts this into the entry to append.
    #[doc(hidden)]
    pub fn into_draft(self) -> Draft {
        Draft::custom(&self.custom_type, self.data)
    }
}

/// Replacement messages for [`EngineHost::rewrite`], by entry id.
#[derive(Clone, Debug)]
pub struct Replacements {
    messages: Vec<(EntryId, Message)>,
    allowed_suffix: Option<Vec<EntryId>>,
}

impl Replacements {
    /// Creates a set of replacements. Ids that name no message on the branch are ignored.
    pub fn new(messages: impl IntoIterator<Item = (EntryId, Message)>) -> Self {
        Self { messages: messages.into_iter().collect(), allowed_suffix: None }
    }

    /// Restricts the rewrite: it changes nothing unless every entry from the first replaced one on
    /// is among `entry_ids`.
    #[must_use]
    pub fn with_allowed_suffix(self, entry_ids: impl IntoIterator<Item = EntryId>) -> Self {
        Self { allowed_suffix: Some(entry_ids.into_iter().collect()), ..self }
    }

    /// Returns the ids of the messages to replace.
    #[doc(hidden)]
    pub fn ids(&self) -> impl Iterator<Item = &EntryId> {
        self.messages.iter().map(|(id, _)| id)
    }

    /// Calls [`Branch::rewrite`] with these replacements.
    #[doc(hidden)]
    pub fn rewrite(self, branch: &Branch, now: SystemTime) -> Scan<Rewrite> {
        branch.rewrite(self.messages, self.allowed_suffix, now)
    }
}

/// A report of what maintenance, or one rewrite, changed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Maintained {
    rewritten_entries: u64,
    bytes_freed: u64,
    reason: Option<String>,
}

impl Maintained {
    /// Creates a report that `entries` messages were replaced.
    pub fn rewritten(entries: u64, bytes_freed: u64) -> Self {
        Self { rewritten_entries: entries, bytes_freed, reason: None }
    }

    /// Creates a report that nothing changed, with the reason.
    pub fn unchanged(reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..Self::default() }
    }

    /// Returns whether anything changed.
    pub fn is_changed(&self) -> bool {
        self.rewritten_entries > 0
    }

    /// Returns how many messages were replaced.
    pub fn rewritten_entries(&self) -> u64 {
        self.rewritten_entries
    }

    /// Returns how many bytes the replacements saved.
    pub fn bytes_freed(&self) -> u64 {
        self.bytes_freed
    }

    /// Returns why nothing changed.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }
}

/// A cursor for [`EngineHost::read_past`]. The default is the conversation's beginning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PastCursor(u64);

impl PastCursor {
    /// Creates a cursor from a position whose meaning only the host knows.
    #[doc(hidden)]
    pub fn new(position: u64) -> Self {
        Self(position)
    }

    /// Returns the position that the host created the cursor with.
    #[doc(hidden)]
    pub fn position(self) -> u64 {
        self.0
    }
}

/// One batch of a conversation's past, from [`EngineHost::read_past`].
#[derive(Clone, Debug)]
pub struct PastBatch {
    items: Vec<Item>,
    next: Option<PastCursor>,
}

impl PastBatch {
    /// Creates a batch, with the cursor of the next one.
    #[doc(hidden)]
    pub fn new(items: Vec<Item>, next: Option<PastCursor>) -> Self {
        Self { items, next }
    }

    /// Returns the messages as they were stored, oldest first. A batch may be empty without being
    /// the last.
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// Returns the cursor of the next batch, or `None` at the end.
    pub fn next(&self) -> Option<PastCursor> {
        self.next
    }
}
