//! Shapes a session's context into what one model call is sent, and says what that took.

#[cfg(feature = "wire")]
mod body;
mod ledger;
mod mark;
mod outgoing;
mod relief;
mod report;
mod request;
mod shaper;
mod size;
mod slot;
mod summary;
#[cfg(test)]
mod tests;

pub use ledger::{Ledger, LedgerRecord};
pub use mark::PromptMark;
pub use outgoing::Prompt;
pub use relief::Relief;
pub use report::{Cut, CutReason, PrefixChange, PromptReport};
pub use request::{Request, Tool};
pub use shaper::{ShapeInput, Shaped, Shaper};
pub use size::PromptSize;
