//! Reductions: the cuts that make a prompt acceptable to its provider.

use turnkeep_pruning::Estimator;
use turnkeep_transcript::{Item, MessageView, Role, StopReason};

use super::cut_log::{Decisions, Rule};
use super::pins::holds_pins;
use super::report::CutReason;
use super::state::{MessageStates, media_bytes};

/// A way to reduce a prompt so that its provider accepts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Frees this many tokens by truncating the longest tool results.
    Tokens(u64),
    /// Frees this many bytes by replacing the oldest images with notes.
    Bytes(u64),
    /// Replaces images with notes after a refusal: the unanswered ones, or all if there are none.
    RefusedImage,
    /// Drops reasoning, signatures and the provider's own content after the provider refused the history.
    RefusedHistory,
    /// Fits the history to a fallback model with room for this many tokens. The oldest messages are
    /// left out, but not a summary, a pin or the user's last message.
    History(u64),
}

impl Reduction {
    /// Returns the reduction for a request of `bytes` that was refused as too large: down to the
    /// provider's stated limit, or by half if it stated none below `bytes`.
    pub fn for_refused_bytes(bytes: u64, stated_limit: Option<u64>) -> Self {
        let limit = stated_limit.filter(|&limit| limit < bytes);
        Self::Bytes(limit.map_or(bytes / 2, |limit| bytes - limit))
    }

    pub(super) fn apply(
        self,
        states: &mut MessageStates,
        estimator: &Estimator,
        decisions: &mut Decisions,
    ) {
        match self {
            Self::Tokens(excess) => {
                let tokens = |result: &Item| estimator.message(result);
                let plan = states.cut_context.limits.plan_overflow(states.shown(), excess, tokens);
                states.truncate(&plan, CutReason::Overflow, decisions);
            }
            Self::Bytes(excess) => {
                shed_bytes(states, excess.max(1), 0, decisions);
            }
            Self::History(room) => set_aside(states, room, estimator, decisions),
            Self::RefusedImage => shed_suspects(states, decisions),
            Self::RefusedHistory => {
                for index in 0..states.shown().len() {
                    states.impose(index, Rule::DropReasoning, decisions);
                }
            }
        }
    }
}

/// Leaves out the oldest messages. Keeps half of the room, so that the next few requests leave the
/// prefix alone, and at most half of what is shown, so that asking again makes progress.
fn set_aside(
    states: &mut MessageStates,
    room: u64,
    estimator: &Estimator,
    decisions: &mut Decisions,
) {
    let shown = states.shown();
    let (allowed, mut kept) = (estimator.messages(shown).min(room) / 2, 0_u64);
    let newest_too_many = shown.iter().rposition(|message| {
        kept = kept.saturating_add(estimator.message(message));
        kept > allowed
    });
    let roles: Vec<Role> = shown.iter().map(|message| message.role()).collect();
    let stays: Vec<bool> = shown.iter().map(Item::message).map(holds_pins).collect();
    // Results stay with their call, and the last step stays whatever its size.
    let starts_step = |&index: &usize| roles[index] != Role::ToolResult;
    let first_kept = (newest_too_many.map_or(0, |index| index + 1)..roles.len())
        .find(starts_step)
        .or_else(|| (0..roles.len()).rfind(starts_step));
    let question = roles.iter().rposition(|&role| role == Role::User);
    let rule = Rule::SetAside { window: states.cut_context.window };
    for (index, &stays) in stays.iter().enumerate().take(first_kept.unwrap_or(0)) {
        if !stays && Some(index) != question {
            states.impose(index, rule.clone(), decisions);
        }
    }
}

/// Drops the oldest images until `excess` bytes are gone, and returns whether there were any.
///
/// Images that the model has already answered go for `headroom` bytes more, so that the next
/// few requests leave the prefix alone.
pub(super) fn shed_bytes(
    states: &mut MessageStates,
    excess: u64,
    headroom: u64,
    decisions: &mut Decisions,
) -> bool {
    let mut freed = 0;
    for Images { index, bytes, is_answered } in images(states) {
        if freed >= excess.saturating_add(if is_answered { headroom } else { 0 }) {
            break;
        }
        if states.impose(index, Rule::ShedImages(CutReason::ByteLimit), decisions) {
            freed += bytes;
        }
    }
    freed > 0
}

fn shed_suspects(states: &mut MessageStates, decisions: &mut Decisions) {
    let images = images(states);
    let all_answered = images.iter().all(|images| images.is_answered);
    for suspect in images.iter().filter(|images| all_answered || !images.is_answered) {
        states.impose(suspect.index, Rule::ShedImages(CutReason::RefusedImage), decisions);
    }
}

/// The images of one message.
struct Images {
    index: usize,
    bytes: u64,
    is_answered: bool,
}

fn images(states: &MessageStates) -> Vec<Images> {
    let shown = states.shown();
    let last_answer = shown.iter().map(Item::message).rposition(|message| {
        message.role() == Role::Assistant
            && !message.is_mirror()
            && !message.stop_reason().is_some_and(StopReason::is_failure)
    });
    let images = shown.iter().enumerate().map(|(index, message)| Images {
        index,
        bytes: media_bytes(message.message()),
        is_answered: Some(index) < last_answer,
    });
    images.filter(|images| images.bytes > 0).collect()
}
