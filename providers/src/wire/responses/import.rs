//! Decodes requests.

use turnkeep_transcript::Block;

use super::{API, read};
use crate::json::Object;
use crate::wire::import::{Importer, Result, each, fault, linked, named, parts};

pub(crate) fn import(mut request: Object, importer: &mut Importer<'_>) -> Result {
    importer.system(Vec::from_iter(request.take::<String>("instructions").map(Block::text)));
    each(&mut request, "tools", |mut tool| match tool.text("type").as_str() {
        "function" => {
            let schema = tool.take_raw("parameters");
            importer.function(tool, schema)
        }
        _ => importer.provider_tool(tool),
    })?;
    if let Some(text) = request.take::<String>("input") {
        importer.user(vec![Block::text(text)]);
        return Ok(());
    } else if request.raw("input").is_none() {
        return fault("it has no `input`");
    }
    // The items of one reply follow each other, up to the next that the host wrote.
    let mut reply: Vec<Object> = Vec::new();
    each(&mut request, "input", |item| {
        if is_models(&item) {
            reply.push(item);
            return Ok(());
        }
        add_reply(std::mem::take(&mut reply), importer)?;
        add_input(item, importer)
    })?;
    add_reply(reply, importer)
}

fn is_models(item: &Object) -> bool {
    let kind = item.text("type");
    match item.get::<String>("role") {
        Some(role) => role == "assistant",
        None if kind.ends_with("_output") => {
            item.raw("call_id").is_none()
                || item.text("execution") == "server"
                || kind == "program_output"
        }
        None => !matches!(kind.as_str(), "mcp_approval_response" | "compaction_trigger" | ""),
    }
}

fn add_reply(items: Vec<Object>, importer: &mut Importer<'_>) -> Result {
    if !items.is_empty() {
        importer.assistant(read::blocks(items)?, Object::default());
    }
    Ok(())
}

fn add_input(mut item: Object, importer: &mut Importer<'_>) -> Result {
    let (kind, role, call_id) = (item.text("type"), item.text("role"), item.text("call_id"));
    let name = if kind.ends_with("_output") { "output" } else { "content" };
    let blocks = match kind.as_str() {
        "message" | "" | "function_call_output" | "custom_tool_call_output" => {
            parts(&mut item, name)?.into_iter().map(|part| block(part, importer)).collect()
        }
        _ => vec![Block::provider(API, &item)],
    };
    match (kind.as_str(), role.as_str()) {
        _ if kind.ends_with("_output") => importer.result(&call_id, blocks, false),
        ("message" | "", "system" | "developer") => importer.system(blocks),
        ("message" | "", role) if role != "user" => {
            return fault(format_args!("unknown role {role:?}"));
        }
        _ => importer.user(blocks),
    }
    Ok(())
}

fn block(part: Object, importer: &Importer<'_>) -> Block {
    let media_type = match part.text("type").as_str() {
        "input_text" | "output_text" | "text" => return Block::text(part.text("text")),
        "input_image" => "image/*",
        "input_audio" => "audio/*",
        "input_file" => "application/pdf",
        _ => return Block::provider(API, &part),
    };
    let url = ["image_url", "audio_url", "file_url", "file_data"]
        .iter()
        .find_map(|name| part.get::<String>(name));
    let medium = match (url, part.get::<String>("file_id")) {
        (Some(url), _) => linked(&url, media_type),
        (_, Some(id)) => importer.file(media_type, &id),
        _ => return Block::provider(API, &part),
    };
    let medium = named(medium, part.get("filename"));
    part.only(&["detail", "format"]).attach(API, medium)
}
