//! Lists what a body says, whichever of its API's spellings it uses. It shares no code with the decoders.

use serde_json::Value;

/// The fields that hold no content: framing, cache marks, and what has the same value by default.
const FRAMING: &[&str] = &[
    "role",
    "status",
    "index",
    "prefix",
    "cachecontrol",
    "cachepoint",
    "promptcachebreakpoint",
    "logprobs",
    "mimetype",
    "mediatype",
    "format",
    "thought",
    "iserror",
];
/// The types that only say how text or a call is spelled.
const PLAIN_TYPES: &[&str] =
    &["text", "input_text", "output_text", "message", "function", "base64"];

/// One string of a body, under the name of its field.
#[derive(Debug, PartialEq)]
pub(crate) struct Fact {
    pub(crate) place: String,
    pub(crate) text: String,
}

/// Returns the facts of a request's history and system prompt.
pub(crate) fn of_request(body: &Value) -> Vec<Fact> {
    let mut facts = Vec::new();
    for name in ["system", "instructions", "systemInstruction", "messages", "input", "contents"] {
        collect(name, "", &body[name], &mut facts);
    }
    facts
}

/// Returns the facts of the model's own messages and items in a request.
pub(crate) fn of_replies(body: &Value) -> Vec<Fact> {
    let history =
        ["messages", "input", "contents"].into_iter().find_map(|name| body[name].as_array());
    let is_models = |item: &&Value| match item["role"].as_str() {
        Some(role) => matches!(role, "assistant" | "model"),
        None => {
            item["call_id"].is_null() || !item["type"].as_str().unwrap_or("").ends_with("_output")
        }
    };
    let mut facts = Vec::new();
    history
        .into_iter()
        .flatten()
        .filter(is_models)
        .for_each(|item| collect("", "", item, &mut facts));
    facts
}

fn collect(name: &str, parent: &str, value: &Value, facts: &mut Vec<Fact>) {
    let name = name.replace('_', "").to_lowercase();
    let mut note =
        |text: &str| facts.push(Fact { place: format!("{parent}.{name}"), text: normalized(text) });
    match value {
        _ if FRAMING.contains(&name.as_str()) => {}
        // A Responses item that is only text or a call is sent whole, and its id adds nothing to it.
        Value::String(_) if name == "id" && matches!(parent, "message" | "function_call") => {}
        Value::Object(fields) => {
            let parent = value["type"].as_str().or(value["role"].as_str()).unwrap_or(&name);
            fields.iter().for_each(|(name, field)| collect(name, parent, field, facts));
        }
        Value::Array(list) => {
            list.iter().for_each(|element| collect(&name, parent, element, facts))
        }
        Value::String(kind) if name == "type" && PLAIN_TYPES.contains(&kind.as_str()) => {}
        // Arguments may be spaced and ordered in any way.
        Value::String(json) if name == "arguments" && json.starts_with('{') => {
            match serde_json::from_str(json) {
                Ok(arguments) => collect("", "arguments", &arguments, facts),
                Err(_) => note(json),
            }
        }
        Value::String(text) if !text.trim().is_empty() => note(text),
        Value::Number(number) => note(&number.to_string()),
        _ => {}
    }
}

/// Removes what a client may change in passing: white space, and the alphabet of base64.
pub(crate) fn normalized(text: &str) -> String {
    let bytes = text.bytes().filter(|byte| !byte.is_ascii_whitespace()).map(|byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    });
    String::from_utf8(bytes.collect()).unwrap()
}

/// Returns the first of the `wanted` facts that is not among `ours`. Ours may join several texts in one.
pub(crate) fn first_missing<'a>(
    wanted: impl IntoIterator<Item = &'a Fact>,
    ours: &[Fact],
) -> Option<String> {
    let is_carried = |fact: &&Fact| {
        ours.iter().any(|our| {
            our.text == fact.text || (fact.text.len() > 3 && our.text.contains(&fact.text))
        })
    };
    wanted.into_iter().find(|fact| !is_carried(fact)).map(|fact| fact.place.clone())
}
