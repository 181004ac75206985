//! The offer to write a summary from the chat's own prompt, which its provider has cached.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The chat's last prompt, as a type of the crate that builds prompts.
pub type CachedPrefix = Arc<dyn Any + Send + Sync>;

/// An offer to answer a whole summary job with one call: the chat's last prompt and one instruction.
///
/// It rides on the job's first request. A summariser that ignores it answers that request as usual.
#[derive(Debug)]
pub struct CacheOffer {
    /// The prompt that the instruction follows.
    pub prefix: CachedPrefix,
    /// The text of the last user message.
    pub instruction: String,
    /// The length that the instruction asks for.
    pub target_tokens: u64,
    /// The output limit to call the model with, if the window has room for it.
    pub max_output_tokens: u64,
    pub(crate) is_taken: AtomicBool,
}

impl CacheOffer {
    /// Holds the job's other requests back until this one is answered, since it may replace them.
    pub fn take(&self) {
        self.is_taken.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_taken(&self) -> bool {
        self.is_taken.load(Ordering::Relaxed)
    }
}

impl PartialEq for CacheOffer {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.prefix, &other.prefix) && self.instruction == other.instruction
    }
}

impl Eq for CacheOffer {}
