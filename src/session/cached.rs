//! The state of a session that stays in memory between its turns.

use std::mem;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use turnkeep_compaction::SummaryCache;
use turnkeep_context::internal::{PromptBuilder, PromptCache};

use crate::sessions::shared::Shared;
use crate::store::{Journal, Log};

/// The cached state of one session. All of it can be rebuilt from storage.
#[derive(Debug)]
pub(crate) struct CachedSession {
    pub(super) journal: Journal,
    pub(super) prompts: PromptCache,
    pub(super) summaries: Arc<async_lock::Mutex<SummaryCache>>,
}

impl CachedSession {
    fn new(log: Log, builder: PromptBuilder) -> Self {
        let (journal, prompts) = (Journal::new(log), PromptCache::new(builder));
        Self { journal, prompts, summaries: Arc::default() }
    }

    /// Estimates the memory held. A prompt's trimmed and repaired copies are at most as large as
    /// the messages.
    fn bytes_held(&self) -> u64 {
        let messages = self.journal.branch().bytes_held().saturating_mul(2);
        messages.saturating_add(self.summaries.try_lock().map_or(0, |answers| answers.bytes_held()))
    }
}

/// A guard that puts a session's state back in the cache, however its turn ends.
pub(super) struct CacheGuard {
    state: CachedSession,
    shared: Arc<Shared>,
}

impl CacheGuard {
    /// Takes a transcript's state out of the cache, or starts with none.
    pub(super) fn take(shared: &Arc<Shared>, log: Log) -> Self {
        let cached = shared.sessions.take(log.id());
        let state = cached.unwrap_or_else(|| CachedSession::new(log, shared.prompt_builder()));
        Self { state, shared: Arc::clone(shared) }
    }
}

impl Deref for CacheGuard {
    type Target = CachedSession;

    fn deref(&self) -> &CachedSession {
        &self.state
    }
}

impl DerefMut for CacheGuard {
    fn deref_mut(&mut self) -> &mut CachedSession {
        &mut self.state
    }
}

impl Drop for CacheGuard {
    fn drop(&mut self) {
        let log = self.journal.log().clone();
        let id = log.id().clone();
        let empty = CachedSession::new(log, PromptBuilder::default());
        let mut state = mem::replace(&mut self.state, empty);
        state.prompts.end_turn();
        let bytes = state.bytes_held();
        self.shared.sessions.put(id, state, bytes);
    }
}
