//! Decodes replies.

use serde_json::Value;
use turnkeep_transcript::{Block, Usage};

use super::API;
use crate::json::Object;
use crate::wire::reply::{
    Ending, Reply, abandoned, call_block, cost, count, join_cited_sentences, redacted_block,
};

pub(crate) fn read(mut response: Object) -> serde_json::Result<Reply> {
    let blocks = blocks(response.require("content")?);
    let word = response.take::<String>("stop_reason");
    let explanation = response.get::<Object>("stop_details").and_then(|it| it.get("explanation"));
    Ok(Reply {
        blocks,
        ending: match word.as_deref() {
            None | Some("end_turn" | "tool_use" | "stop_sequence") => Ending::Complete,
            Some("max_tokens" | "model_context_window_exceeded") => Ending::Length,
            Some("pause_turn" | "compaction" | "server_timeout") => Ending::Paused,
            Some(_) => Ending::Failed(explanation),
        },
        word,
        usage: response.take("usage").as_ref().map(usage),
        id: response.take("id"),
        model: response.take("model"),
        fields: response.without(&["type", "role"]),
    })
}

/// Decodes the content of an assistant message.
pub(super) fn blocks(content: Vec<Object>) -> Vec<Block> {
    let is_cited: Vec<_> = content.iter().map(|block| block.raw("citations").is_some()).collect();
    // The calls of a model that gave way to its fallback are void.
    let fallback = content.iter().rposition(|block| block.text("type") == "fallback");
    let blocks = content.into_iter().map(block).enumerate();
    let mut blocks: Vec<_> = blocks
        .map(|(at, block)| if Some(at) < fallback { abandoned(block) } else { block })
        .collect();
    join_cited_sentences(&mut blocks, &is_cited);
    blocks
}

fn block(fields: Object) -> Block {
    let mut fields = fields.without(&["cache_control"]);
    let known = match fields.text("type").as_str() {
        "text" => Block::text(fields.take_text("text")),
        "thinking" => Block::thinking(
            fields.take_text("thinking"),
            fields.take::<String>("signature").as_deref(),
        ),
        "redacted_thinking" => redacted_block(&fields.take_text("data")),
        "tool_use" => {
            call_block(&fields.take_text("id"), &fields.take_text("name"), fields.take_raw("input"))
        }
        _ => return Block::provider(API, &fields),
    };
    // A reply's citation names the file that it is from, and a request's may not.
    if let Some(citations) = fields.take::<Vec<Object>>("citations") {
        let citations = citations.into_iter().map(|citation| citation.without(&["file_id"]));
        fields.set("citations", &Vec::from_iter(citations));
    }
    fields.without(&["type"]).attach(API, known)
}

/// Reads usage. Where the server called a model several times, all of the calls are billed, and the
/// last that wrote the reply gives the size of the context.
pub(super) fn usage(usage: &Value) -> Usage {
    let iterations = usage["iterations"].as_array().filter(|iterations| !iterations.is_empty());
    let sum = |calls: &[Value]| {
        let total = |name| calls.iter().map(|call| count(&call[name])).fold(0, u64::saturating_add);
        Usage::new(total("input_tokens"), total("output_tokens"))
            .with_cache_read(total("cache_read_input_tokens"))
            .with_cache_write(total("cache_creation_input_tokens"))
            .with_reasoning(count(&usage["output_tokens_details"]["thinking_tokens"]))
            .with_cost(cost(usage))
    };
    let Some(iterations) = iterations else { return sum(std::slice::from_ref(usage)) };
    let wrote_reply =
        |call: &Value| !matches!(call["type"].as_str(), Some("advisor_message" | "compaction"));
    match iterations.iter().rposition(wrote_reply) {
        Some(last) => sum(iterations).with_total(sum(&iterations[last..=last]).total()),
        None => sum(iterations),
    }
}
