//! The models that are called, and what they answer.

use serde_json::{Value, json};
use turnkeep::providers::Quirk;
use turnkeep::pruning::Estimator;
use turnkeep::{Api, Block, Failure, Message, Model, Prompt, Request, StopReason, Tool, Usage};

use crate::hazards::Hazards;
use crate::words::Marker;

const MODELS: [(Api, &str, &str); 10] = [
    (Api::AnthropicMessages, "anthropic", "claude-sonnet-4-5"),
    (Api::AnthropicMessages, "anthropic", "claude-opus-4-1"),
    (Api::OpenAiChat, "openai", "gpt-4o"),
    (Api::OpenAiChat, "mistral", "mistral-large"),
    (Api::OpenAiChat, "deepseek", "deepseek-reasoner"),
    (Api::OpenAiResponses, "openai", "gpt-5"),
    (Api::Gemini, "google", "gemini-2.5-pro"),
    (Api::Gemini, "google", "gemini-3-pro"),
    (Api::BedrockConverse, "amazon-bedrock", "anthropic.claude-sonnet-4-5"),
    (Api::BedrockConverse, "amazon-bedrock", "amazon.nova-pro"),
];

/// What a provider counts beyond the request, for its own framing of it.
const TEMPLATE_TOKENS: u64 = 100;

const REFUSALS: [&str; 8] = [
    "Context size has been exceeded.",
    "Request payload size exceeds the limit: 30000 bytes.",
    "Could not process image",
    "messages.1.content.0: Invalid `signature` in `thinking` block",
    "overloaded_error",
    "request timed out",
    "413 Request Entity Too Large",
    "401 invalid api key",
];

pub(crate) fn any_request(hazards: &Hazards) -> Request {
    let (api, provider, id) = hazards.pick(&MODELS);
    let window = hazards.pick(&[2048, 2048, 3000, 4096, 4096, 8192, 16_000, 200_000]);
    let mut model = Model::new(api, id, window)
        .with_provider(provider)
        .with_reasoning(hazards.chance(40))
        .with_images(hazards.chance(85));
    if hazards.chance(15) {
        model = model.with_max_request_bytes(24_000);
    }
    let read = Tool::new("read", "Reads a file.", json!({"type": "object"}));
    Request::new(model)
        .with_system("You keep the garden's records. ".repeat(hazards.pick(&[0, 1, 1, 20])))
        .with_tools(hazards.chance(90).then_some(read))
}

/// The body as a host would send it, with thinking switched on where that takes a field.
pub(crate) fn body_of(prompt: &Prompt) -> String {
    let (model, thinking) = (prompt.model(), json!({"type": "enabled"}));
    let body = match (model.api(), model.reasoning() && model.id().contains("claude")) {
        (Api::AnthropicMessages, true) => prompt.body().with_field("thinking", thinking),
        (Api::BedrockConverse, true) => {
            prompt.body().with_field("additionalModelRequestFields", json!({"thinking": thinking}))
        }
        _ => prompt.body(),
    };
    serde_json::to_string(&body).unwrap()
}

/// The history as a cache sees it: block by block, however they are grouped into turns.
pub(crate) fn history_of(prompt: &Prompt) -> Vec<Value> {
    let Ok(Value::Object(history)) = serde_json::to_value(prompt.history()) else { unreachable!() };
    let mut blocks = Vec::new();
    for turns in history.into_values() {
        let Value::Array(turns) = turns else { unreachable!() };
        for mut turn in turns {
            let field = if turn["parts"].is_array() { "parts" } else { "content" };
            let content = turn[field].take();
            blocks.push(turn);
            match content {
                Value::Array(content) => blocks.extend(content),
                content => blocks.push(content),
            }
        }
    }
    blocks
}

/// Counted afresh from what is sent, with no reported usage to lean on.
pub(crate) fn tokens_of(prompt: &Prompt, estimator: &Estimator) -> u64 {
    let tool = |tool: &Tool| estimator.tool(tool.name(), tool.description(), tool.schema().get());
    let has_hidden_prompt =
        !prompt.tools().is_empty() && prompt.model().has_quirk(Quirk::HiddenToolPrompt);
    estimator.system(prompt.system())
        + if has_hidden_prompt { 530 } else { 0 }
        + prompt.tools().iter().map(tool).sum::<u64>()
        + estimator.messages(prompt.items())
}

/// A provider always refuses what is over its window, and in bad weather other things too.
pub(crate) fn refusal(prompt: &Prompt, tokens: u64, hazards: &Hazards) -> Option<Failure> {
    let is_cross = hazards.chance(hazards.weather().provider);
    let mut limit = prompt.model().window();
    if is_cross && hazards.chance(30) {
        limit = (limit * 3 / 4).max(2048);
    }
    if tokens + prompt.max_output_tokens() > limit {
        let total = tokens + prompt.max_output_tokens();
        return Some(Failure::new(format!("prompt is too long: {total} tokens > {limit} maximum")));
    }
    is_cross.then(|| Failure::new(hazards.pick(&REFUSALS)))
}

/// A reply with `calls`, each a tool's name and its arguments.
pub(crate) fn reply(
    prompt: &Prompt,
    marker: Marker,
    calls: Vec<(&str, Value)>,
    estimator: &Estimator,
    hazards: &Hazards,
) -> Message {
    let stop_reason = if calls.is_empty() { StopReason::Stop } else { StopReason::ToolUse };
    let mut blocks = Vec::new();
    if prompt.model().reasoning() {
        blocks.push(thinking(prompt.model().api(), marker, hazards));
    }
    blocks.push(Block::text(marker.text(hazards.pick(&[20, 20, 200, 700]), hazards)));
    for (index, (name, arguments)) in calls.into_iter().enumerate() {
        let id = match hazards.within(0..10) {
            0 => format!("call_{index}"),
            1 => format!("call {}/{index}|fc_{}", marker.0, "é".repeat(50)),
            _ => format!("call_{}_{index}", marker.0),
        };
        blocks.push(Block::tool_call(&id, name, arguments));
    }
    let reply = Message::assistant_blocks(blocks).with_stop_reason(stop_reason);
    match hazards.chance(80) {
        true => reply.with_usage(Usage::new(
            tokens_of(prompt, estimator) + TEMPLATE_TOKENS,
            estimator.message(&reply),
        )),
        false => reply,
    }
}

fn thinking(api: Api, marker: Marker, hazards: &Hazards) -> Block {
    let signature = match api {
        Api::OpenAiResponses => {
            let id = format!("rs_{}", marker.0);
            json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": "c2ln"})
                .to_string()
        }
        Api::OpenAiChat => "reasoning_content".to_owned(),
        _ => "c2lnbmVk".to_owned(),
    };
    Block::thinking("Let me see.", hazards.chance(90).then_some(signature.as_str()))
}
