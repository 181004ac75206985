//! Builds the prompt of one model call from a session's context, and reports its cuts and repairs.

#[cfg(feature = "wire")]
mod body;
mod builder;
mod cut_log;
mod fingerprint;
mod miscount;
mod outgoing;
mod pins;
mod reduction;
mod report;
mod request;
mod size;
mod state;
mod summary;
mod tally;
#[cfg(test)]
mod tests;

pub use builder::{BuiltPrompt, PromptBuilder, PromptInput};
pub use cut_log::{CutLog, CutRecord};
pub use fingerprint::PromptFingerprint;
pub use miscount::Miscount;
pub use outgoing::Prompt;
pub(crate) use pins::Pins;
pub use reduction::Reduction;
pub use report::{Cut, CutReason, PrefixChange, PromptReport};
pub use request::Request;
pub use size::PromptSize;
pub(crate) use summary::WarmPrompt;
