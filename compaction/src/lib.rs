//! When and where to compact a conversation, and the summary requests that do it.

mod budget;
mod error;
mod exchange;
mod flush;
mod governor;
mod load;
mod notice;
mod order;
mod settings;

pub use budget::Budget;
pub use error::{Error, Flaw, Sizes, SummaryError};
pub use exchange::{SummaryReply, SummaryRequest};
pub use flush::{FlushDirective, FlushState};
pub use governor::{Decision, Governor, Outcome};
pub use load::{EngineRole, Load};
pub use notice::Notice;
pub use order::{Order, Reason};
pub use settings::{CompactionMode, CompactionSettings, FlushSettings, IdentifierPolicy};
