//! Decodes requests.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use serde_json::Value;
use serde_json::value::to_raw_value;
use turnkeep_transcript::{Block, MediaSource};

use super::{API, read};
use crate::json::Object;
use crate::wire::import::{Importer, Result, each, fault, optional, structured_text};

pub(crate) fn import(request: Object, importer: &mut Importer<'_>) -> Result {
    let mut request = camel_cased(request);
    let system = parts(&mut optional(&mut request, "systemInstruction")?)?;
    importer.system(system.iter().map(|part| Block::text(part.text("text"))).collect());
    each(&mut request, "tools", |tool| {
        let mut tool = camel_cased(tool);
        each(&mut tool, "functionDeclarations", |function| {
            declare(camel_cased(function), importer)
        })?;
        let own_tools = tool.0.into_iter().filter(|(_, settings)| settings.get() != "null");
        own_tools.into_iter().try_for_each(|entry| importer.provider_tool(Object([entry].into())))
    })?;
    if request.raw("contents").is_none() {
        return fault("it has no `contents`");
    }
    // A result without an id answers the first unanswered call of its name in the last reply.
    let mut waiting = FxHashMap::<String, VecDeque<String>>::default();
    each(&mut request, "contents", |mut turn| {
        let parts = parts(&mut turn)?;
        if matches!(turn.text("role").as_str(), "model" | "assistant") {
            waiting.clear();
            for call in importer.assistant(read::blocks(parts), Object::default()).tool_calls() {
                waiting.entry(call.name().to_owned()).or_default().push_back(call.id().to_owned());
            }
            return Ok(());
        }
        let mut said = Vec::new();
        for mut part in parts {
            let Some(response) = part.take::<Object>("functionResponse") else {
                said.push(block(part, importer));
                continue;
            };
            let by_name = waiting.get_mut(&response.text("name")).and_then(VecDeque::pop_front);
            result(&response.get("id").or(by_name).unwrap_or_default(), response, importer)?;
        }
        importer.user(said);
        Ok(())
    })
}

fn declare(mut function: Object, importer: &mut Importer<'_>) -> Result {
    let schema = match function.take::<Value>("parameters") {
        Some(mut schema) => {
            lower_types(&mut schema);
            Some(to_raw_value(&schema)?)
        }
        None => function.take_raw("parametersJsonSchema"),
    };
    importer.function(function, schema)
}

/// Turns the type names of Gemini's own schemas, such as `OBJECT`, into those of JSON Schema.
fn lower_types(schema: &mut Value) {
    match schema {
        Value::Object(fields) => fields.iter_mut().for_each(|(name, value)| match value {
            Value::String(kind) if name == "type" => kind.make_ascii_lowercase(),
            value => lower_types(value),
        }),
        Value::Array(list) => list.iter_mut().for_each(lower_types),
        _ => {}
    }
}

fn result(call_id: &str, mut response: Object, importer: &mut Importer<'_>) -> Result {
    let json =
        response.take_raw("response").map_or_else(|| to_raw_value(&Object::default()), Ok)?;
    let outcome = Object::parse(json.get());
    let text =
        outcome.get::<String>("output").or(outcome.get("error")).filter(|_| outcome.0.len() == 1);
    let mut blocks = vec![text.map_or_else(|| structured_text(API, &json), Block::text)];
    blocks.extend(parts(&mut response)?.into_iter().map(|part| block(part, importer)));
    importer.result(call_id, blocks, outcome.raw("error").is_some());
    Ok(())
}

fn block(mut part: Object, importer: &Importer<'_>) -> Block {
    let known = if let Some(text) = part.take::<String>("text") {
        Block::text(text)
    } else if let Some(data) = part.take::<Object>("inlineData") {
        read::inline(&data)
    } else if let Some(file) = part.take::<Object>("fileData") {
        // Only YouTube's videos go without a type.
        let (uri, media_type) =
            (file.text("fileUri"), file.get("mimeType").unwrap_or("video/*".to_owned()));
        match uri.starts_with("https://generativelanguage.googleapis.com/") {
            true => importer.file(&media_type, &uri),
            false => Block::media(&media_type, MediaSource::Url(&uri)),
        }
    } else {
        return Block::provider(API, &part);
    };
    part.without(&["thought"]).attach(API, known)
}

fn parts(holder: &mut Object) -> Result<Vec<Object>> {
    let parts = optional::<Vec<Object>>(holder, "parts")?.into_iter().map(|part| {
        let mut part = camel_cased(part).without_blanks();
        for name in ["inlineData", "fileData"] {
            if let Some(medium) = part.take(name) {
                part.set(name, &camel_cased(medium));
            }
        }
        // An empty text may carry a signature.
        if part.0.keys().all(|name| name.starts_with("thought")) {
            part.with("text", "")
        } else {
            part
        }
    });
    Ok(parts.collect())
}

/// Respells an object's names in camel case. The API takes snake case too, and its SDKs write both.
fn camel_cased(object: Object) -> Object {
    let respell = |name: &str| {
        let mut words = name.split('_');
        let mut camel = words.next().unwrap_or_default().to_owned();
        for mut letters in words.map(str::chars) {
            camel.extend(
                letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters),
            );
        }
        camel
    };
    Object(object.0.into_iter().map(|(name, value)| (respell(&name), value)).collect())
}
