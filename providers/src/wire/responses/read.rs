//! Decodes replies.

use serde_json::Value;
use turnkeep_transcript::Block;

use super::API;
use crate::hygiene::TextSignature;
use crate::json::Object;
use crate::wire::encode::joined;
use crate::wire::import::parts;
use crate::wire::reply::{Ending, Reply, call_block, cost, count, inclusive_usage, json_text};

/// The fields of a built-in or custom call that are about the call, and are not its arguments.
const CALL_FIELDS: &[&str] =
    &["type", "status", "name", "namespace", "caller", "execution", "async"];

pub(crate) fn read(mut response: Object) -> serde_json::Result<Reply> {
    let output: Vec<Object> = response.require("output")?;
    let contents =
        output.iter().flat_map(|item| item.get::<Vec<Object>>("content").unwrap_or_default());
    let refusal = contents.filter_map(|part| part.get::<String>("refusal")).next();
    let (status, error) = (response.get::<String>("status"), response.get::<Object>("error"));
    let reason =
        response.get::<Object>("incomplete_details").and_then(|it| it.get::<String>("reason"));
    let word = reason.filter(|reason| !reason.is_empty()).or(status);
    let ending = match word.as_deref() {
        None | Some("completed" | "complete") if refusal.is_none() => Ending::Complete,
        Some("incomplete" | "max_output_tokens" | "max_tokens" | "max_messages") => Ending::Length,
        Some("queued" | "in_progress" | "steered") => Ending::Pending,
        _ => Ending::Failed(error.and_then(|error| error.get("message")).or(refusal)),
    };
    Ok(Reply {
        blocks: blocks(output)?,
        ending,
        word,
        usage: response.take("usage").map(|usage: Value| {
            let details = &usage["input_tokens_details"];
            inclusive_usage(
                count(&usage["input_tokens"]),
                count(&usage["output_tokens"]),
                count(&details["cached_tokens"]),
                count(&details["cache_write_tokens"]),
            )
            .with_reasoning(count(&usage["output_tokens_details"]["reasoning_tokens"]))
            .with_cost(cost(&usage))
        }),
        id: response.take("id"),
        model: response.take("model"),
        // The other fields repeat the request, with any credentials in its tools.
        fields: response.only(&["error", "citations"]),
    })
}

/// Decodes the items of one reply.
pub(super) fn blocks(items: Vec<Object>) -> serde_json::Result<Vec<Block>> {
    let is_output = |item: &&Object| item.text("type").ends_with("_output");
    let answered: rustc_hash::FxHashSet<_> =
        items.iter().filter(is_output).map(|item| item.text("call_id")).collect();
    let blocks = items.into_iter().map(|item| match item.text("type").as_str() {
        "message" | "" => message(item),
        "reasoning" => {
            let lists = ["summary", "content"]
                .map(|name| item.get::<Vec<Object>>(name).unwrap_or_default());
            let texts: Vec<_> = lists.iter().flatten().map(|part| part.text("text")).collect();
            let text = joined(texts.iter().map(String::as_str)).unwrap_or_default();
            Ok(Block::thinking(text, Some(&json_text(&serde_json::to_value(&item)?))))
        }
        _ if is_hosts_call(&item) && !answered.contains(&item.text("call_id")) => Ok(call(item)),
        _ => Ok(Block::provider(API, &item)),
    });
    blocks.collect()
}

/// Returns whether the host is to answer this item. Any call that has a `call_id` is the host's, unless
/// the server says that it runs it.
pub(super) fn is_hosts_call(item: &Object) -> bool {
    let kind = item.text("type");
    kind == "function_call"
        || (kind.ends_with("_call")
            && item.raw("call_id").is_some()
            && item.text("execution") != "server")
}

/// Returns the name of the tool that a call is to. A built-in tool goes by its type.
pub(super) fn tool_name(call: &Object) -> String {
    call.get("name").unwrap_or_else(|| call.text("type").trim_end_matches("_call").to_owned())
}

/// Takes a call's two ids, and returns them as one.
pub(super) fn take_ids(call: &mut Object) -> String {
    [call.take::<String>("call_id"), call.take("id")]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("|")
}

fn call(mut item: Object) -> Block {
    let (id, name) = (take_ids(&mut item), tool_name(&item));
    if item.text("type") == "function_call" {
        let call = call_block(&id, &name, item.take_raw("arguments"));
        return item.without(&["type", "name", "status"]).attach(API, call);
    }
    let call = call_block(&id, &name, None).with_arguments(&item.clone().without(CALL_FIELDS));
    item.only(CALL_FIELDS).attach(API, call)
}

fn message(mut item: Object) -> serde_json::Result<Block> {
    let content: Vec<_> =
        parts(&mut item, "content")?.into_iter().map(|part| part.without(&["logprobs"])).collect();
    let text = TextSignature::new(item.take("id"), item.take("phase"))
        .attach_to(&Block::text(part_texts(&content)));
    let says_more =
        |part: &Object| !part.clone().without(&["type", "text"]).without_blanks().is_empty();
    if content.iter().any(says_more) {
        item.set("content", &content);
    }
    Ok(item.without(&["type", "role", "status"]).attach(API, text))
}

/// Returns the text of a message item's parts.
pub(super) fn part_texts(parts: &[Object]) -> String {
    parts.iter().map(|part| part.text("text")).collect()
}
