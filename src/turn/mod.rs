//! One turn of a conversation, from the lease to its release.

mod compact;
mod finish;
mod flush;
mod prepare;
mod recover;
mod report;
mod state;
mod subagent;
mod write;

pub use flush::Flush;
pub use prepare::Step;
pub use report::{Background, TurnReport};
pub(crate) use state::Occasion;
pub use state::Turn;
pub use subagent::Subagent;
