//! Decodes replies.

use serde::de::Error as _;
use serde_json::{Value, json};
use turnkeep_transcript::{Block, MediaSource, Usage};

use super::{API, REASONING_FIELDS, REASONING_PARTS};
use crate::json::Object;
use crate::wire::import::{linked, optional, parts};
use crate::wire::reply::{Ending, Reply, call_block, cost, count, inclusive_usage};

pub(crate) fn read(mut response: Object) -> serde_json::Result<Reply> {
    let mut choices = response.require::<Vec<Object>>("choices")?.into_iter();
    let mut choice = choices.next().ok_or_else(|| serde_json::Error::custom("no choices"))?;
    let (mut blocks, mut fields) = content(choice.require("message")?)?;
    let mut word = choice.get::<String>("finish_reason").filter(|word| !word.is_empty());

    // Copilot spreads one reply over several choices. Those that `n` asks for are alternatives.
    let lacks_calls = word.as_deref() == Some("tool_calls")
        && blocks.iter().all(|block| block.str_field("name").is_none());
    for mut other in
        choices.filter(|other| lacks_calls || other.get::<u64>("index") == choice.get("index"))
    {
        let (more_blocks, more_fields) = content(optional(&mut other, "message")?)?;
        blocks.extend(more_blocks);
        fields.0.extend(more_fields.without_blanks().0);
    }

    // OpenRouter says `tool_calls` of a call that the output limit cut.
    word = choice.get("native_finish_reason").filter(|native: &String| is_length(native)).or(word);
    let error = choice.get::<Value>("error").or(response.get("error"));
    let complaint = error.as_ref().and_then(|error| error["message"].as_str().map(str::to_owned));
    let complaint =
        complaint.or(fields.get("refusal").filter(|refusal: &String| !refusal.is_empty()));
    let is_complete = |word: &str| {
        [
            "stop",
            "tool_calls",
            "function_call",
            "eos",
            "eos_token",
            "end_turn",
            "stop_sequence",
            "tool_use",
        ]
        .iter()
        .any(|known| word.eq_ignore_ascii_case(known))
    };
    let ending = match word.as_deref() {
        Some(word) if is_length(word) => Ending::Length,
        word if word.is_none_or(is_complete) && complaint.is_none() => Ending::Complete,
        _ => Ending::Failed(complaint),
    };
    let counts = response.take("usage").or_else(|| response.get::<Object>("x_groq")?.get("usage"));
    let (id, model) = (response.take("id"), response.take("model"));
    fields.0.extend(
        response
            .only(&["citations", "search_results"])
            .0
            .into_iter()
            .chain(choice.only(&["error"]).0),
    );
    Ok(Reply { blocks, ending, word, fields, usage: counts.as_ref().map(usage), id, model })
}

fn is_length(word: &str) -> bool {
    ["length", "model_length", "max_tokens", "max_output_tokens"]
        .iter()
        .any(|known| word.eq_ignore_ascii_case(known))
}

/// Decodes an assistant message into its blocks, and the fields that are left.
pub(super) fn content(mut message: Object) -> serde_json::Result<(Vec<Block>, Object)> {
    let mut blocks = Vec::from_iter(reasoning(&mut message));
    for part in parts(&mut message, "content")? {
        let text = part.text("text");
        match part.text("type").as_str() {
            "text" if text.is_empty() => {}
            "text" => blocks.push(Block::text(text)),
            "thinking" => {
                let pieces: Vec<Object> = part.get("thinking").unwrap_or_default();
                let text: String = pieces.iter().map(|piece| piece.text("text")).collect();
                blocks.push(Block::thinking(text, Some(REASONING_PARTS)));
            }
            "refusal" => message.set("refusal", &part.text("refusal")),
            _ => blocks.push(Block::provider(API, &part)),
        }
    }
    if let Some(audio) = message.take::<Object>("audio") {
        let (id, words, data) = (audio.text("id"), audio.text("transcript"), audio.text("data"));
        blocks.extend((!words.is_empty()).then(|| Block::text(words)));
        blocks.extend(
            (!data.is_empty()).then(|| Block::media("audio/*", MediaSource::Base64(&data))),
        );
        if !id.is_empty() {
            message.set("audio", &json!({ "id": id }));
        }
    }
    let images = message.take::<Vec<Value>>("images").unwrap_or_default();
    blocks.extend(
        images
            .iter()
            .filter_map(|image| Some(linked(image["image_url"]["url"].as_str()?, "image/*"))),
    );
    blocks.extend(optional::<Vec<Object>>(&mut message, "tool_calls")?.into_iter().map(call));
    let old_style = message
        .take::<Object>("function_call")
        .filter(|function| !function.text("name").is_empty());
    blocks.extend(old_style.map(|function| call(Object::default().with("function", &function))));
    Ok((blocks, message.without(&["role", "padding", "prefix"])))
}

/// Takes the reasoning's text, which a server may send in two fields. `reasoning_details` stays, since
/// its signatures must go back.
fn reasoning(message: &mut Object) -> Option<Block> {
    let texts = REASONING_FIELDS.map(|name| (name, message.take_text(name)));
    let details = message.get::<Vec<Object>>("reasoning_details").unwrap_or_default();
    let detailed =
        details.iter().flat_map(|detail| [detail.text("text"), detail.text("summary")]).collect();
    let (origin, text) = texts
        .into_iter()
        .chain([("reasoning_details", detailed)])
        .find(|(_, text)| !text.is_empty())?;
    Some(Block::thinking(text, Some(origin)))
}

fn call(mut call: Object) -> Block {
    let id = call.take_text("id");
    let (function, custom) = (call.take::<Object>("function"), call.take::<Object>("custom"));
    let known = match custom.filter(|custom| !custom.text("name").is_empty()) {
        Some(mut custom) => {
            call.set("type", "custom");
            call_block(&id, &custom.take_text("name"), None).with_arguments(&custom)
        }
        None => {
            let mut function = function.unwrap_or_default();
            call.take_raw("type");
            call_block(&id, &function.text("name"), function.take_raw("arguments"))
        }
    };
    call.without(&["index"]).attach(API, known)
}

fn usage(usage: &Value) -> Usage {
    let details = &usage["prompt_tokens_details"];
    let (mut prompt, mut output) =
        (count(&usage["prompt_tokens"]), count(&usage["completion_tokens"]));
    // Only the total counts Mistral's audio, and Gemini's and Grok's thinking.
    let uncounted = count(&usage["total_tokens"]).saturating_sub(prompt.saturating_add(output));
    let mut reasoning = count(&usage["completion_tokens_details"]["reasoning_tokens"]);
    if uncounted == count(&details["audio_tokens"]) {
        prompt += uncounted;
    } else {
        output += uncounted;
        reasoning = reasoning.max(uncounted);
    }
    let cached = count(&details["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"]));
    inclusive_usage(prompt, output, cached, count(&details["cache_write_tokens"]))
        .with_reasoning(reasoning)
        .with_cost(cost(usage))
}
