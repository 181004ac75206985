//! A session whose lease is held: its row, its transcript, and all that writes to them.

mod call;
mod compaction;
mod host;
mod pins;
mod shaping;
mod state;

pub(crate) use call::Call;
pub(crate) use pins::carry_over_reset;
pub(crate) use state::LeasedSession;
