//! Repairs the order of roles: the user first, the user or a result last, and neighbours merged.

use turnkeep_transcript::{Message, Role, StopReason};

use super::cleaned::{Line, RepairRun};
use super::repair::RepairKind;
use super::target::Target;
use crate::json::Object;
use crate::model::Api;
use crate::quirks::Quirk;

pub(super) const CONTINUE: &str = "(continue)";
const BOOTSTRAP: &str = "(session bootstrap)";
const RESULTS_RECEIVED: &str = "(tool results received)";

/// Inserts the short messages that the order of roles needs. `is_last` says that the lines end the request.
pub(super) fn add_fillers<'a>(
    pass: &mut RepairRun<'_>,
    lines: Vec<Line<'a>>,
    order: &mut Order,
    is_last: bool,
) -> Vec<Line<'a>> {
    let mut arranged = Vec::with_capacity(lines.len() + 2);
    for next in lines.into_iter().map(Some).chain(is_last.then_some(None)) {
        if let Some((role, text)) = order.filler(pass.target, next.as_ref()) {
            pass.report(RepairKind::MessageAdded, next.as_ref().and_then(|line| line.entry_id));
            let filler = pass.invent(("filler", text), || match role {
                Role::Assistant => Message::assistant(text),
                _ => Message::user(text),
            });
            order.follow(&filler);
            arranged.push(filler);
        }
        if let Some(line) = next {
            order.follow(&line);
            arranged.push(line);
        }
    }
    arranged
}

/// The state for deciding where a filler message must be inserted.
#[derive(Clone, Copy, Default)]
pub(super) struct Order {
    pub(super) previous: Option<Role>,
    is_paused: bool,
    /// Whether the first reply since the user last spoke had reasoning.
    turn_has_reasoning: Option<bool>,
}

impl Order {
    fn follow(&mut self, line: &Line<'_>) {
        (self.previous, self.is_paused) = (Some(line.role()), line.draft.is_paused);
        match line.role() {
            Role::User => self.turn_has_reasoning = None,
            _ => _ = self.turn_has_reasoning.get_or_insert(line.draft.has_reasoning),
        }
    }

    /// Returns the message that must come before `next`, which is `None` at the end.
    ///
    /// A filler that ends one request is put back before the reply to it, so the prefix holds.
    fn filler(&self, target: &Target, next: Option<&Line<'_>>) -> Option<(Role, &'static str)> {
        let next = next.map(|line| &line.draft);
        if next.is_some_and(|next| next.role == Role::User) {
            let needs_bridge =
                self.previous == Some(Role::ToolResult) && target.has(Quirk::NoUserAfterResult);
            return needs_bridge.then_some((Role::Assistant, RESULTS_RECEIVED));
        }
        let needs_user = match self.previous {
            None => return Some((Role::User, BOOTSTRAP)),
            Some(Role::Assistant) => !self.is_paused && next.is_none_or(|next| next.is_own_reply),
            // With thinking on, a tool turn that began without reasoning cannot go on.
            Some(Role::ToolResult) => {
                self.turn_has_reasoning == Some(false)
                    && target.needs_reasoning_to_open_turn()
                    && next.is_none_or(|next| next.has_reasoning)
            }
            Some(_) => false,
        };
        let is_result_next = next.is_some_and(|next| next.role == Role::ToolResult);
        (needs_user && !is_result_next).then_some((Role::User, CONTINUE))
    }
}

/// Merges neighbours of one role, where the API needs that.
pub(super) fn merge<'a>(pass: &mut RepairRun<'_>, lines: Vec<Line<'a>>) -> Vec<Line<'a>> {
    let users = pass.target.has(Quirk::AlternatingRoles);
    let assistants = users || pass.target.api() == Api::Gemini;
    let belong_together = |left: &Line<'_>, right: &Line<'_>| match (left.role(), right.role()) {
        (Role::User, Role::User) => users,
        (Role::Assistant, Role::Assistant) => assistants,
        _ => false,
    };
    let mut merged = Vec::with_capacity(lines.len());
    let mut lines = lines.into_iter().peekable();
    while let Some(mut first) = lines.next() {
        let rest: Vec<_> =
            std::iter::from_fn(|| lines.next_if(|next| belong_together(&first, next))).collect();
        if !rest.is_empty() {
            rest.iter().for_each(|line| pass.report(RepairKind::MessagesMerged, line.entry_id));
            let keys: Vec<_> = rest.iter().map(|line| line.key).collect();
            pass.revise(&mut first, ("merge", keys), |message| joined(message, &rest));
        }
        merged.push(first);
    }
    merged
}

fn joined(first: &Message, rest: &[Line<'_>]) -> Message {
    let added = rest.iter().flat_map(|line| line.draft.message.blocks());
    let joined = first.with_blocks(first.blocks().iter().chain(added).cloned());
    let Some(last) = rest.last().map(|line| &line.draft.message) else { return joined };
    // The last reply says how the turn stands: whether it is paused, and in which container.
    let joined = match last.provider_fields().zip(last.api()) {
        Some((json, api)) => joined.with_provider_fields(api, &Object::parse(json)),
        None => joined,
    };
    match joined.tool_calls().next().map(|_| StopReason::ToolUse).or(last.stop_reason()) {
        Some(reason) => joined.with_stop_reason(reason),
        None => joined.without_field("stopReason"),
    }
}
