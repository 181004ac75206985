//! The one tool that the examples give their model.

use serde_json::json;
use turnkeep::{Message, StopReason, Tool, ToolCall};

/// A model that calls tools for ever must not hold its session for ever.
pub(crate) const MAX_STEPS: usize = 8;

pub(crate) fn clock() -> Tool {
    Tool::new("clock", "Gives the date and time.", json!({"type": "object", "properties": {}}))
}

pub(crate) fn run(call: ToolCall<'_>) -> Message {
    match call.name() {
        "clock" => {
            Message::tool_result(call.id(), call.name(), format!("{:.0}", jiff::Timestamp::now()))
        }
        _ => Message::tool_error(call.id(), call.name(), "There is no such tool."),
    }
}

/// Returns whether the model is to be called again after this reply and the results of its calls.
pub(crate) fn goes_on(reply: &Message) -> bool {
    reply.tool_calls().next().is_some() || reply.stop_reason() == Some(StopReason::Paused)
}
