//! Messages in rig's types and in turnkeep's: text, tool calls and tool results.

use rig_agent::agent::{CompletionCall, PromptResponse};
use rig_core::completion::FinishReason;
use rig_core::message::{
    self as rig, AssistantContent, CallId, ToolCall, ToolFunction, ToolName, ToolResult,
    ToolResultContent, UserContent,
};
use turnkeep::transcript::Part;
use turnkeep::{Block, Message, Role, StopReason, Usage};

/// A prompt has no roles but these three: a summary comes as a user's message.
pub fn to_rig(message: &Message) -> Option<rig::Message> {
    Some(match message.role() {
        Role::Assistant => {
            message.blocks().iter().filter_map(block_to_rig).collect::<Vec<_>>().into()
        }
        Role::ToolResult => rig::Message::tool_results(vec![ToolResult {
            call: CallId::from_wire(message.tool_call_id()?),
            name: ToolName::new(message.tool_name()?).ok()?,
            content: vec![ToolResultContent::text(message.text())],
            is_error: message.is_error(),
        }]),
        _ => rig::Message::user(message.text()),
    })
}

fn block_to_rig(block: &Block) -> Option<AssistantContent> {
    match block.part() {
        Part::Text(text) => Some(AssistantContent::text(text)),
        Part::ToolCall { id, name, arguments } => {
            let function = ToolFunction::parse(ToolName::new(name).ok()?, arguments);
            Some(AssistantContent::ToolCall(ToolCall::from_wire(id, function)))
        }
        _ => None,
    }
}

/// The messages of a run, less the first, which was its prompt.
pub fn added_by(response: &PromptResponse) -> Vec<Message> {
    let mut added: Vec<_> = response.messages().iter().skip(1).flat_map(from_rig).collect();
    if let (Some(reply), Some(call)) = (added.last_mut(), response.completion_calls().last()) {
        *reply = with_outcome(reply, call);
    }
    added
}

fn from_rig(message: &rig::Message) -> Vec<Message> {
    match message {
        rig::Message::System { .. } => Vec::new(),
        rig::Message::User { content } => content.iter().filter_map(user_part_from_rig).collect(),
        rig::Message::Assistant(reply) => {
            vec![Message::assistant_blocks(reply.content.iter().filter_map(block_from_rig))]
        }
    }
}

fn user_part_from_rig(part: &UserContent) -> Option<Message> {
    match part {
        UserContent::Text(text) => Some(Message::user(text.text())),
        UserContent::ToolResult(result) => {
            let texts = result.content.iter().filter_map(|part| match part {
                ToolResultContent::Text(text) => Some(text.to_string()),
                ToolResultContent::Json { value } => Some(value.to_string()),
                ToolResultContent::Image(_) => None,
            });
            let make = if result.is_error { Message::tool_error } else { Message::tool_result };
            let text = texts.collect::<Vec<_>>().join("\n");
            Some(make(&result.call.wire(), result.name.as_str(), text))
        }
        _ => None,
    }
}

fn block_from_rig(part: &AssistantContent) -> Option<Block> {
    match part {
        AssistantContent::Text(text) => Some(Block::text(text.text())),
        AssistantContent::ToolCall(ToolCall { id, function, .. }) => {
            Some(Block::tool_call(&id.wire(), function.name.as_str(), function.arguments_value()))
        }
        _ => None,
    }
}

/// The provider's count of the context is better than any estimate. rig's input includes the
/// cached tokens, and turnkeep's does not.
fn with_outcome(reply: &Message, call: &CompletionCall) -> Message {
    let counts =
        [call.usage.input_tokens, call.usage.cached_input_tokens, call.usage.output_tokens];
    let [input, cached, output] = counts.map(Option::unwrap_or_default);
    let usage = Usage::new(input.saturating_sub(cached), output).with_cache_read(cached);
    let is_cut = call.finish_reason == Some(FinishReason::Length);
    reply.with_usage(usage).with_stop_reason(if is_cut {
        StopReason::Length
    } else {
        StopReason::Stop
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_exchange_comes_back_as_it_went() {
        let call = Block::tool_call("call_1", "weather", serde_json::json!({"city": "Lisbon"}));
        for message in [
            Message::user("Is it raining?"),
            Message::assistant_blocks([Block::text("I will look."), call]),
            Message::tool_result("call_1", "weather", "Dry"),
            Message::tool_error("call_1", "weather", "No such city"),
        ] {
            assert_eq!(from_rig(&to_rig(&message).unwrap()), [message]);
        }
    }
}
